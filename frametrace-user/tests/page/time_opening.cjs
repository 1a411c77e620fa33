// Prints the seconds from asking for a page until its hitches are listed and its charts are drawn.

const { pathToFileURL } = require("node:url");
const { drawn, launch } = require("./browser.cjs");

/** @returns {Promise<void>} */
async function main() {
  const browser = await launch();
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
    page.setDefaultTimeout(120_000);
    const started = performance.now();
    await page.goto(pathToFileURL(process.argv[2]).href);
    await page.waitForSelector("#hitches [aria-current]");
    await drawn(page);
    console.log((performance.now() - started) / 1000);
  } finally {
    await browser.close();
  }
}

main();
