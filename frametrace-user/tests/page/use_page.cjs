// Uses pages in headless Chromium as a person would, and prints what it saw of each as JSON.

const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

/**
 * @param {Page} page
 * @returns {Promise<Record<string, unknown>>}
 */
async function explore(page) {
  /** @type {Record<string, unknown>} */
  const seen = {};
  const canvas = page.locator(".track canvas").nth(1);
  /** @type {(step: string) => Promise<void>} */
  const look = async (step) => {
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    const range = (await page.innerText("#range")).split(" ");
    seen[step] = {
      from: Number(range[0]),
      to: Number(range[2]),
      detail: await page.innerText("#detail"),
      picture: await canvas.evaluate((drawn) => drawn.toDataURL().length),
      background: await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
    };
  };

  await look("opened");
  await page.locator("#hitches button").nth(1).click();
  await look("clickedHitch");
  await canvas.scrollIntoViewIfNeeded();
  const box = await canvas.boundingBox();
  const [x, y] = [box.x + box.width / 4, box.y + box.height / 2];
  await page.mouse.click(x, y);
  await look("clickedFrame");
  await page.keyboard.press("ArrowRight");
  await look("steppedRight");
  await page.mouse.wheel(0, -300);
  await page.waitForFunction(
    (to) => !document.getElementById("range").innerText.endsWith(to),
    `${seen.steppedRight.to.toFixed(3)} s`,
  );
  await look("wheeled");
  await page.mouse.down();
  await page.mouse.move(x + 200, y, { steps: 4 });
  await page.mouse.up();
  await look("dragged");
  await page.keyboard.press("0");
  await look("reset");
  await page.keyboard.press("n");
  await look("nextHitch");
  await page.focus("#order");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await look("enteredHitch");
  await page.emulateMedia({ colorScheme: "dark" });
  await look("dark");
  return seen;
}

/** @returns {Promise<void>} */
async function main() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, timeout: 300_000 });
  const results = [];
  try {
    for (const path of process.argv.slice(2)) {
      const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
      page.setDefaultTimeout(120_000);
      const url = pathToFileURL(path).href;
      /** @type {string[]} */
      const problems = [];
      page.on("console", (message) => problems.push(`console: ${message.text()}`));
      page.on("pageerror", (error) => problems.push(`error: ${error.stack}`));
      page.on("dialog", (dialog) => problems.push("dialog") && dialog.dismiss());
      page.on("request", (request) => request.url() === url || problems.push(`request: ${request.url()}`));
      await page.goto(url);
      const text = await page.innerText("body");
      const images = await page.locator("img").count();
      const hasHitches = (await page.locator("#hitches button").count()) > 1;
      results.push({ text, images, problems, ...(hasHitches ? await explore(page) : {}) });
      await page.close();
    }
  } finally {
    await browser.close();
  }
  console.log(JSON.stringify(results));
}

main();
