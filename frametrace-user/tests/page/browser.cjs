// Starts headless Chromium.

const { execFileSync } = require("node:child_process");
const { chromium } = require("playwright-core");

/** @returns {Promise<import("playwright-core").Browser>} */
function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, timeout: 300_000 });
}

/**
 * Waits until what was asked for has been drawn.
 * @param {import("playwright-core").Page} page
 * @returns {Promise<void>}
 */
function drawn(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

module.exports = { drawn, launch };
