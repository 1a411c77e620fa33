// Finding the hitches and hangs of a real browser, by what was injected into it.

const assert = require("node:assert/strict");
const {
  addressed,
  chart,
  clickAt,
  drawn,
  eventually,
  faults,
  GUTTER,
  goTo,
  isSeen,
  onPage,
  PHONE,
  range,
} = require("./reader.cjs");

/** @typedef {import("playwright-core").Page} Page */

/** Three refreshes: in an animation, the delay starts only when the next frame is due. */
const TOLERANCE_SECONDS = 0.05;
const FUNCTIONS = { spin: "injected_spin", call: "injected_lookup", deadlock: "injected_deadlock" };

const ended = faults.filter((fault) => fault.end !== null);
const longestFirst = ended.toSorted((one, other) => other.end - other.start - (one.end - one.start));
/** The page was being scrolled then, so this one is a hitch. */
const spinInAScroll = faults[2];

/** @type {(page: Page) => Promise<number>} */
const chosenStart = async (page) => Number(/\+([\d.]+) s, /.exec(await page.innerText("#detail"))?.[1]);

/** @type {(page: Page) => Promise<number[]>} */
const listedStarts = async (page) =>
  (await page.locator("#hitches button > :last-child").allInnerTexts()).map(Number.parseFloat);

/** @type {(seconds: number, fault: {start: number}) => void} */
const assertStartOf = (seconds, { start }) =>
  assert.ok(Math.abs(seconds - start) < TOLERANCE_SECONDS, `${seconds}, not ${start}`);

/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const box = (page, name) => page.locator("#flames").getByText(name, { exact: true });

/**
 * Whether the browser's chart is tinted red at a time, high above its usual bars.
 * @param {Page} page
 * @param {number} seconds
 * @returns {Promise<boolean>}
 */
async function isShaded(page, seconds) {
  const { from, length } = await range(page);
  return chart(page, "MiniBrowser (253)").evaluate(
    (canvas, [share, gutter]) => {
      const x = gutter + share * (canvas.width - gutter);
      // Reading the page's own canvas again and again would log a warning.
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(canvas, -Math.floor(x), -50);
      const [red, green, , alpha] = copy.getImageData(0, 0, 1, 1).data;
      return alpha > 0 && red > 2 * green;
    },
    [(seconds - from) / length, GUTTER],
  );
}

onPage("a hitch is shaded over its length, and a click in the shade chooses it", "browser.html", async (page) => {
  const { start, end } = spinInAScroll;
  await page.evaluate((hash) => location.assign(hash), `#from=${start - 0.3}&to=${end + 0.3}`);
  await eventually(async () => assert.match(await page.innerText("#detail"), /^Click a frame/));
  await drawn(page);
  const shades = [];
  for (const seconds of [start - 0.1, start + 0.06, end - 0.06, end + 0.1]) shades.push(await isShaded(page, seconds));
  assert.deepEqual(shades, [false, true, true, false]);
  await clickAt(page, chart(page, "MiniBrowser (253)"), start + 0.06);
  assertStartOf(await chosenStart(page), spinInAScroll);
  assert.match(await page.innerText("#detail h2"), /missed vsyncs/);
});

onPage("a time anywhere inside a hitch or a hang chooses it, and shows all of it", "browser.html", async (page) => {
  // Those long enough that the browser was sure to owe something meanwhile.
  for (const fault of ended.filter(({ start, end }) => end - start > 0.24)) {
    for (const seconds of [fault.start + TOLERANCE_SECONDS, (fault.start + fault.end) / 2]) {
      await goTo(page, seconds);
      assertStartOf(await chosenStart(page), fault);
      const { from, to } = await range(page);
      assert.ok(from < fault.start && fault.end < to, `${from} to ${to}`);
    }
    assert.ok((await page.innerText("#detail")).includes(FUNCTIONS[fault.name] ?? ""));
  }
});

onPage("a hang is chosen from its link and from its shade, and outlives a reload", "browser.html", async (page) => {
  await page.click("#hangs a");
  await eventually(async () => assertStartOf(await chosenStart(page), faults.at(-1)));
  assert.match(await page.innerText("#lanes"), /injected_deadlock/);
  await page.keyboard.press("0");
  await clickAt(page, chart(page, "MiniBrowser (253)"), longestFirst[0].start + 2);
  assertStartOf(await chosenStart(page), longestFirst[0]);
  await addressed(page);
  await page.reload();
  assertStartOf(await chosenStart(page), longestFirst[0]);
});

onPage("an app that shows no frame at all still has its hang and its stack", "frozen.html", async (page) => {
  assert.match(await page.innerText("#lanes"), /injected_spin/);
  await page.fill("#search", "spin");
  assert.match(await page.innerText("#found"), /injected_spin: \d+ ms, 100.0%, in 1 hang/);
});

onPage("it opens zoomed to the worst", "browser.html", async (page) => {
  const [worst, { from, to }] = [longestFirst[0], await range(page)];
  assertStartOf(await chosenStart(page), worst);
  assert.ok(from < worst.start && worst.end < to && to - from < 3.1 * (worst.end - worst.start));
});

for (const order of ["", "time"]) {
  onPage(
    `n and p visit every row, whatever frames are stepped to (${order})`,
    `browser.html#order=${order}`,
    async (page) => {
      const starts = await listedStarts(page);
      assert.ok(starts.length >= ended.length);
      for (const [key, rows] of [
        ["n", starts.slice(1)],
        ["p", starts.toReversed().slice(1)],
      ]) {
        for (const [index, start] of rows.entries()) {
          await page.keyboard.press(index % 2 ? "ArrowLeft" : "ArrowRight");
          await page.keyboard.press(key);
          assert.equal(await chosenStart(page), start);
        }
      }
    },
  );
}

onPage("a second g replaces the time, and Escape leaves the box", "browser.html", async (page) => {
  for (const fault of [ended[1], ended[5]]) {
    await page.keyboard.type(`g${(fault.start + 0.1).toFixed(1)}\n`);
    assertStartOf(await chosenStart(page), fault);
  }
  await page.keyboard.type("g7");
  await page.keyboard.press("Escape");
  await page.keyboard.press("0");
  assert.deepEqual([await page.inputValue("#time"), (await range(page)).from], ["7", 0]);
});

onPage("a function is found, with its cost, and leads to its hitches and hangs", "browser.html", async (page) => {
  for (const name of ["spin", "call"]) {
    const wanted = ended.filter((fault) => fault.name === name);
    const injectedMs = wanted.reduce((sum, fault) => sum + 1000 * (fault.end - fault.start), 0);
    await page.fill("#search", FUNCTIONS[name].slice(3).toUpperCase());
    assert.deepEqual(await page.locator("#flames .match").allTextContents(), [FUNCTIONS[name]]);
    const foundMs = Number(/: (\d+) ms/.exec(await page.innerText("#found li"))[1]);
    assert.ok(Math.abs(foundMs - injectedMs) < 0.02 * injectedMs, `${foundMs}, not ${injectedMs}`);
    await page.click("#found a");
    await eventually(async () => assert.ok((await page.innerText("#function")).includes(FUNCTIONS[name])));
    const starts = (await listedStarts(page)).sort((one, other) => one - other);
    assert.equal(starts.length, wanted.length);
    for (const [index, fault] of wanted.entries()) assertStartOf(starts[index], fault);
    assert.ok(await isSeen(page.locator("#hitches [aria-current]")));
  }
  await page.click("#function");
  assert.ok((await listedStarts(page)).length >= ended.length && (await page.isHidden("#function")));
  await page.fill("#search", "no such thing");
  assert.equal(await page.innerText("#found"), "No name has that.");
});

onPage("a root cause that has only hangs leads to them", "browser.html", async (page) => {
  await page.locator("#ranking a", { hasText: "injected_lookup" }).click();
  const calls = ended.filter((fault) => fault.name === "call");
  await eventually(async () => assert.equal((await listedStarts(page)).length, calls.length));
});

onPage(
  "a tap gives a box's whole name, its cost and its episodes",
  "browser.html",
  async (page) => {
    const deadlock = box(page, "injected_deadlock");
    assert.ok(await deadlock.evaluate((it) => it.scrollWidth > it.clientWidth), "its name should be cut");
    await deadlock.tap();
    await eventually(async () => assert.match(await page.innerText("#box"), /^injected_deadlock: \d+ ms, [\d.]+%/));
    assert.ok(await isSeen(page.locator("#box")));
    await page.tap("#box a");
    await eventually(async () => assertStartOf(await chosenStart(page), faults.at(-1)));
  },
  PHONE,
);
