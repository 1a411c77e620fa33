// What the tests share: opening the pages of `pages.rs`, and reading what a person would see of them.

const assert = require("node:assert/strict");
const { after, test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { pathToFileURL } = require("node:url");
const { drawn, launch } = require("./browser.cjs");

/**
 * @typedef {import("playwright-core").Page} Page
 * @typedef {import("playwright-core").Locator} Locator
 * @typedef {{display: string, culprit: string, startSeconds: number, seconds: number, missed: number,
 *   framesMissed: number[]}} Truth
 */

const DESKTOP = { viewport: { width: 1400, height: 900 } };
const PHONE = { viewport: { width: 390, height: 750 }, hasTouch: true, isMobile: true };
/** The width of a chart's scale. */
const GUTTER = 44;
/** Only a failing test waits this long. */
const PATIENCE_MS = 120_000;

/** @type {Truth[]} What the long trace's script did, display by display. */
const truth = require(`${process.env.PAGES}/long.json`);
/** @type {{name: string, start: number, end: number | null}[]} What was injected into the real browser, in seconds. */
const faults = require(`${process.env.PAGES}/browser.json`);
const browser = launch();
after(async () => (await browser).close());

/**
 * A test on one page, which must also log nothing and make no request.
 * @param {string} title
 * @param {string} address Such as `long.html#hitch=3`.
 * @param {(page: Page) => Promise<void>} use
 * @param {import("playwright-core").BrowserContextOptions} [device]
 * @returns {void}
 */
function onPage(title, address, use, device = DESKTOP) {
  test(title, async () => {
    const page = await (await browser).newPage(device);
    page.setDefaultTimeout(PATIENCE_MS);
    const url = new URL(address, pathToFileURL(`${process.env.PAGES}/`));
    /** @type {string[]} */
    const problems = [];
    page.on("console", (message) => problems.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => problems.push(`error: ${error.stack}`));
    page.on("dialog", (dialog) => problems.push("dialog") && dialog.dismiss());
    page.on("request", (request) => request.url().includes(url.pathname) || problems.push(request.url()));
    await page.addInitScript(keepCanvasText);
    try {
      await page.goto(url.href);
      await drawn(page);
      await use(page);
    } finally {
      await page.close();
      assert.deepEqual(problems, []);
    }
  });
}

/**
 * Runs in the page: keeps each canvas's text, from when it was last cleared, in its `written`, and where each
 * piece lies in its `boxes`.
 * @returns {void}
 */
function keepCanvasText() {
  const { fillText, scale } = CanvasRenderingContext2D.prototype;
  Object.assign(CanvasRenderingContext2D.prototype, {
    scale(...factors) {
      Object.assign(this.canvas, { written: [], boxes: [] });
      scale.apply(this, factors);
    },
    fillText(text, x, y) {
      const size = this.measureText(text);
      const [left, right] = [x - size.actualBoundingBoxLeft, x + size.actualBoundingBoxRight];
      const [top, bottom] = [y - size.actualBoundingBoxAscent, y + size.actualBoundingBoxDescent];
      this.canvas.written?.push(text);
      this.canvas.boxes?.push({ text, left, right, top, bottom });
      fillText.call(this, text, x, y);
    },
  });
}

/**
 * Repeats a check until it passes. A key or a click has had its effect when the call returns, but the
 * browser takes its own time over a tap, the wheel, a reload's scrolling and a change of theme.
 * @param {() => Promise<void>} check
 * @returns {Promise<void>}
 */
async function eventually(check) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(50);
  }
}

/**
 * Waits until the address has caught up. The page puts a write off by a timer of under a second, and timers fire in
 * order however slow the machine is. What the address holds proves nothing: a later change may still be due.
 * @param {Page} page
 * @returns {Promise<void>}
 */
const addressed = (page) => page.evaluate(() => new Promise((done) => setTimeout(done, 1000)));

/** @type {(page: Page, title: string) => Locator} */
const chart = (page, title) => page.locator(`.track canvas[aria-label^="${title}:"]`);

/** @type {(page: Page) => Promise<{from: number, to: number, length: number}>} */
async function range(page) {
  const [from, , to] = (await page.innerText("#range")).split(" ").map(Number);
  return { from, to, length: to - from };
}

/**
 * Clicks the last pixel of the bar that ends at a time.
 * @param {Page} page
 * @param {Locator} canvas
 * @param {number} seconds
 * @returns {Promise<void>}
 */
async function clickAt(page, canvas, seconds) {
  await canvas.evaluate((element) => element.scrollIntoView({ block: "nearest" }));
  const [{ from, length }, box] = [await range(page), await canvas.boundingBox()];
  await page.mouse.click(box.x + Math.floor(GUTTER + ((seconds - from) / length) * (box.width - GUTTER)), box.y + 20);
}

/** @type {(count: number) => string} */
const missed = (count) => `${count} missed vsync${count === 1 ? "" : "s"}`;

/** @type {(page: Page, hitch: Truth) => Promise<void>} */
async function assertChosen(page, hitch) {
  const text = await page.innerText("#detail");
  assert.equal(text.split("\n")[0], `${hitch.culprit}: ${missed(hitch.missed)}`, text);
  assert.match(text, new RegExp(`\\+${hitch.startSeconds.toFixed(3)} s, [^\\n]* on ${hitch.display}\\n`));
}

/** @type {(page: Page, typed: string | number) => Promise<void>} */
async function goTo(page, typed) {
  await page.fill("#time", `${typed}`);
  await page.keyboard.press("Enter");
  await drawn(page);
}

/** @type {(locator: Locator) => Promise<boolean>} Whether it is on screen from top to bottom, with nothing over it. */
const isSeen = (locator) =>
  locator.evaluate((element) => {
    const { top, bottom, left, width } = element.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
  });

module.exports = {
  addressed,
  assertChosen,
  chart,
  clickAt,
  DESKTOP,
  drawn,
  eventually,
  faults,
  GUTTER,
  goTo,
  isSeen,
  missed,
  onPage,
  PHONE,
  range,
  truth,
};
