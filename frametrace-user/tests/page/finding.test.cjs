// Links, filters and times.

const assert = require("node:assert/strict");
const {
  addressed,
  assertChosen,
  chart,
  clickAt,
  eventually,
  goTo,
  isSeen,
  onPage,
  range,
  truth,
} = require("./reader.cjs");

/** @type {(page: import("playwright-core").Page) => Promise<string[]>} */
const sight = (page) => Promise.all(["#range", "#detail", "#frame", "#count"].map((part) => page.innerText(part)));

onPage("a reload or a link returns to the hitch, the frame, the zoom and the filter", "long.html", async (page) => {
  await page.selectOption("#display", "card0/DP-2");
  await goTo(page, truth[404].seconds);
  await page.keyboard.press("-");
  await addressed(page);
  const [link, seen] = [page.url(), await sight(page)];
  await page.reload();
  await assertChosen(page, truth[404]);
  assert.deepEqual(await sight(page), seen);
  await eventually(async () => assert.ok(await isSeen(page.locator("#hitches [aria-current]"))));

  await clickAt(page, chart(page, "editor (1202)"), truth[404].seconds + 0.3);
  await page.keyboard.press("+");
  await addressed(page);
  const onAFrame = await sight(page);
  await page.reload();
  assert.deepEqual(await sight(page), onAFrame);

  await page.goto(link);
  await page.waitForFunction((wanted) => document.getElementById("range").innerText === wanted, seen[0]);
  assert.deepEqual(await sight(page), seen);
});

onPage(
  "a link from another report says what is not here",
  "long.html#hitch=501&display=HDMI-1&from=x&to=5",
  async (page) => {
    assert.equal(
      await page.innerText("#notice"),
      "This report has no display “HDMI-1”. This report has no hitch “501”.",
    );
    assert.equal(await page.innerText("#count"), "500");
    await assertChosen(page, truth[100]);
  },
);

onPage("hitches are filtered by display and culprit", "long.html#order=time", async (page) => {
  await page.selectOption("#display", "card0/DP-2");
  assert.equal(await page.innerText("#count"), "250 of 500");
  assert.doesNotMatch(await page.innerText("#tracks"), /DP-1/);
  await page.selectOption("#culprit", "compositor (1100)");
  const wanted = truth.filter((hitch) => hitch.culprit === "compositor (1100)");
  const rows = await page.locator("#hitches button > :last-child").allInnerTexts();
  assert.deepEqual(
    rows,
    wanted.map((hitch) => `+${hitch.startSeconds.toFixed(3)} s`),
  );
  await assertChosen(page, wanted[0]);
  await page.focus("#culprit");
  await page.keyboard.press("n");
  await assertChosen(page, wanted[1]);
  await page.selectOption("#display", "card0/DP-1");
  assert.deepEqual([await page.innerText("#count"), await page.innerText("#hitches")], ["0 of 500", "None."]);
});

onPage("a time is taken as people type it", "long.html#from=0&to=600", async (page) => {
  const times = { 90.5: 90.5, " +92.402 s": 92.402, "1m30s": 90, "2 min 5 s": 125, "3:20.5": 200.5, "2500MS": 2.5 };
  // The trace began at 22:13:20.
  for (const [typed, seconds] of Object.entries({ ...times, "22:15:03": 103, "22:20 UTC": 400 })) {
    await goTo(page, typed);
    const { from, to, length } = await range(page);
    assert.ok(Math.abs((from + to) / 2 - seconds) < 0.002 && length < 2.01, `${typed}: ${from} to ${to}`);
  }
  const before = await range(page);
  for (const [typed, message] of [
    ["soon", /such as/],
    ["", /such as/],
    ["5 days", /such as/],
    ["1,500", /comma/],
    ["11m", /0\.000 to 600/],
  ]) {
    await goTo(page, typed);
    assert.match(await page.innerText("#notice"), message);
    assert.deepEqual(await range(page), before);
  }
  await page.locator("#time").blur();
  await page.keyboard.type("g");
  await page.keyboard.type("100\n");
  assert.deepEqual([(await range(page)).from, await page.innerText("#notice")], [99, ""]);
});
