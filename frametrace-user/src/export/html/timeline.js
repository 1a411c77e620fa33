// Reads the page's data and answers the mouse and the keyboard. Text from the trace only ever
// becomes a text node.

import { DROPPED, drawOverview, drawTrack, firstFrom, framesShown, GUTTER, SCROLL_JANK } from "./chart.js";

/**
 * @import { Frame, Gap, Scene, Track, TrackData, View } from "./chart.js"
 * @typedef {number | null} Maybe
 * @typedef {[number, number, number, Maybe, number, Maybe, Maybe, Maybe, Maybe, number[] | null]} Row
 * @typedef {{seconds: number, durationMs: number, frame: number, missed: number, cause: string,
 *   who: string, why: string, phase: string | null, victims: string, check: string}} Hitch
 * @typedef {{fromSeconds: number, durationSeconds: number, phases: string[], tracks: TrackData[],
 *   hitches: Hitch[], gaps: Gap[]}} Data
 */

const TRACKS_AT_FIRST = 8;
const HITCHES_AT_A_TIME = 200;
const NARROWEST_VIEW = 20_000;
const LOWER_BOUND = 16;
/** @type {[number, string][]} */
const REMARKS = [
  [DROPPED, "dropped"],
  [2, "stuffed"],
  [4, "direct scan-out"],
  [8, "tearing"],
  [SCROLL_JANK, "scroll jank"],
];

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
const element = (tag, className, ...children) => {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
};

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
/** @type {Map<number, Frame>} */
const jankyFrames = new Map();
const tracks = readTracks();
/** @type {View} */
const whole = { start: data.fromSeconds * 1e6, end: (data.fromSeconds + data.durationSeconds) * 1e6 };
whole.end = Math.max(whole.start + NARROWEST_VIEW, whole.end, ...tracks.map((track) => track.frames.at(-1)?.time ?? 0));
const overview = /** @type {HTMLCanvasElement} */ (byId("overview"));
const order = /** @type {HTMLSelectElement} */ (byId("order"));
/** @type {Map<string, string>} */
const colours = new Map();
/** @type {Scene} */
const scene = { view: whole, selected: null, gaps: data.gaps, colour };
/** @type {Hitch | undefined} */
let selectedHitch;
/** @type {Map<Hitch, HTMLElement>} */
const hitchButtons = new Map();
let isDrawPending = false;

/** @returns {Track[]} Displays first, then the apps that suffered most. */
function readTracks() {
  /** @type {Track[]} */
  const all = data.tracks.map((track) => ({
    ...track,
    frames: [],
    janky: 0,
    usual: 0,
    canvas: document.createElement("canvas"),
  }));
  /** @type {Row[]} */
  const rows = JSON.parse(byId("frames").textContent ?? "");
  for (const [index, time, id, missed, flags, interval, allowed, margin, input, phases] of rows) {
    const track = all[index];
    const overdue = Math.max(0, -(allowed ?? 0));
    const height = overdue + (phases?.reduce((sum, duration) => sum + duration) ?? interval ?? 0);
    const frame = { track, time, id, missed, flags, interval, allowed, margin, input, phases, overdue, height };
    track.frames.push(frame);
    if (missed) {
      track.janky++;
      jankyFrames.set(id, frame);
    }
  }
  for (const track of all) {
    track.frames.sort((one, other) => one.time - other.time);
    const heights = Float64Array.from(track.frames, (frame) => frame.height).sort();
    track.usual = Math.max(heights[heights.length >> 1] ?? 0, track.periodUs ?? 0, 1000);
  }
  return all.sort((a, b) => +b.isDisplay - +a.isDisplay || b.janky - a.janky || b.frames.length - a.frames.length);
}

/**
 * A colour of the style sheet, as the current theme resolves it.
 * @param {string} name
 * @returns {string}
 */
function colour(name) {
  if (!colours.has(name)) {
    overview.style.color = `var(--${name})`;
    colours.set(name, getComputedStyle(overview).color);
  }
  return colours.get(name) ?? "";
}

/** @returns {void} */
function redraw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    drawOverview(overview, whole, data.hitches, scene);
    for (const track of tracks) if (track.canvas.isConnected) drawTrack(track, scene);
  });
}

/**
 * @param {number} start
 * @param {number} span
 * @returns {void}
 */
function setView(start, span) {
  const length = Math.min(Math.max(span, NARROWEST_VIEW), whole.end - whole.start);
  const from = Math.min(Math.max(start, whole.start), whole.end - length);
  scene.view = { start: from, end: from + length };
  byId("range").textContent = `${(from / 1e6).toFixed(3)} to ${((from + length) / 1e6).toFixed(3)} s`;
  redraw();
}

/** @returns {number} */
function viewSpan() {
  return scene.view.end - scene.view.start;
}

/**
 * Keeps `anchor` where it is: by default the selected frame, or else the middle.
 * @param {number} factor
 * @param {number} [anchor]
 * @returns {void}
 */
function zoom(factor, anchor) {
  const { start, end } = scene.view;
  const selected = scene.selected?.time ?? -1;
  const fixed = anchor ?? (selected >= start && selected <= end ? selected : (start + end) / 2);
  const span = Math.max(viewSpan() * factor, NARROWEST_VIEW);
  setView(fixed - ((fixed - start) * span) / viewSpan(), span);
}

/** @type {(name: string) => HTMLElement} */
const swatch = (name) => {
  const made = element("i", "swatch");
  made.style.background = `var(--${name})`;
  return made;
};

/** @type {(className: string, rows: [Node | string, string | null][]) => HTMLElement} */
const facts = (className, rows) =>
  element(
    "dl",
    className,
    ...rows.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])),
  );

/** @type {(duration: Maybe) => string | null} */
const inMs = (duration) => (duration === null ? null : `${(duration / 1000).toFixed(2)} ms`);

/**
 * @param {Frame} frame
 * @returns {HTMLElement}
 */
function frameFacts(frame) {
  /** @type {[Node | string, string | null][]} */
  const phases = (frame.phases ?? []).map((duration, phase) => [
    element("span", "", swatch(`phase-${phase}`), data.phases[phase]),
    inMs(duration || null),
  ]);
  const remarks = REMARKS.filter(([flag]) => frame.flags & flag).map(([, remark]) => remark);
  return facts("times", [
    [element("span", "", swatch("overdue"), "overdue when it began"), inMs(frame.overdue || null)],
    ...phases,
    ["since the frame before", inMs(frame.interval)],
    ["deadline margin", inMs(frame.margin)],
    [frame.flags & LOWER_BOUND ? "input latency, at least" : "input latency", inMs(frame.input)],
    ["also", remarks.join(", ")],
  ]);
}

/**
 * Says who, why and what to check, and where the frame's time went.
 * @param {Frame | null} frame
 * @param {Hitch | undefined} hitch
 * @returns {void}
 */
function select(frame, hitch) {
  if (selectedHitch) hitchButtons.get(selectedHitch)?.removeAttribute("aria-current");
  if (hitch) hitchButtons.get(hitch)?.setAttribute("aria-current", "true");
  [scene.selected, selectedHitch] = [frame, hitch];
  const missed = hitch?.missed ?? frame?.missed;
  const calm = missed === 0 ? "On time" : frame && frame.flags & DROPPED ? "Dropped" : "Not judged";
  const verdict = missed ? `${missed} missed ${missed === 1 ? "vsync" : "vsyncs"}` : calm;
  const seconds = frame ? frame.time / 1e6 : (hitch?.seconds ?? 0);
  const place = `+${seconds.toFixed(3)} s${frame ? `, ${frame.track.title}` : ""}`;
  byId("detail").replaceChildren(element("h2", "", verdict, element("small", "", place)));
  if (hitch) {
    /** @type {[string, string | null][]} */
    const rows = [
      ["Why", hitch.why],
      ["Longest", hitch.phase],
      ["Victims", hitch.victims],
      ["Check", hitch.check.replaceAll("`", "")],
    ];
    byId("detail").append(facts("", rows));
  }
  if (frame) byId("detail").append(frameFacts(frame));
  redraw();
}

/**
 * @param {Frame} frame
 * @returns {void}
 */
function selectFrame(frame) {
  /** @type {(hitch: Hitch) => boolean} */
  const covers = (hitch) => {
    const after = frame.time - hitch.seconds * 1e6;
    return after >= -1 && after <= hitch.durationMs * 1e3;
  };
  const own = data.hitches.find((hitch) => hitch.frame === frame.id);
  select(frame, frame.missed ? (own ?? data.hitches.findLast(covers)) : undefined);
  if (frame.time < scene.view.start || frame.time > scene.view.end) setView(frame.time - viewSpan() / 2, viewSpan());
}

/**
 * @param {Hitch | undefined} hitch
 * @returns {void}
 */
function showHitch(hitch) {
  if (!hitch) return;
  const frame = jankyFrames.get(hitch.frame) ?? null;
  if (frame) addTrack(frame.track);
  const span = Math.max(60 * (frame?.track.periodUs ?? 16_667), 3 * hitch.durationMs * 1e3);
  setView(hitch.seconds * 1e6 - span / 2, span);
  select(frame, hitch);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {MouseEvent} event
 * @param {View} view
 * @returns {number}
 */
function timeAt(canvas, event, view) {
  const share = (event.clientX - canvas.getBoundingClientRect().left - GUTTER) / (canvas.clientWidth - GUTTER);
  return view.start + share * (view.end - view.start);
}

/**
 * Selects the bar under the pointer or, if one is within a few pixels, a janky one.
 * @param {Track} track
 * @param {number} time
 * @returns {void}
 */
function pick(track, time) {
  const shown = framesShown(track, scene.view);
  const reach = (5 * viewSpan()) / track.canvas.clientWidth;
  const janky = shown.find((frame) => frame.missed && Math.abs(frame.time - time) < reach);
  const frame = janky ?? shown[firstFrom(shown, time)] ?? shown.at(-1);
  if (frame) selectFrame(frame);
}

/**
 * @param {Track} track
 * @returns {void}
 */
function addTrack(track) {
  const { canvas } = track;
  if (canvas.isConnected) return;
  const counts = `${track.frames.length} frames${track.janky ? `, ${track.janky} janky` : ""}`;
  const heading = element("h3", "", track.title, element("small", "", `${track.subtitle} · ${counts}`));
  canvas.tabIndex = 0;
  canvas.role = "application";
  canvas.ariaLabel = `${track.title}: ${counts}. The arrow keys select a frame.`;
  byId("tracks").append(element("div", "track", heading, canvas));

  let [grabbed, downAt, hasDragged] = [0, 0, false];
  canvas.onpointerdown = (event) => {
    [grabbed, downAt, hasDragged] = [timeAt(canvas, event, scene.view), event.clientX, false];
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    hasDragged ||= Math.abs(event.clientX - downAt) > 3;
    if (hasDragged) setView(scene.view.start + grabbed - timeAt(canvas, event, scene.view), viewSpan());
  };
  canvas.onpointerup = () => hasDragged || pick(track, grabbed);
  canvas.onwheel = (event) => {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    // With nothing left to zoom out of, the wheel scrolls the page.
    if (!isSideways && event.deltaY > 0 && viewSpan() >= whole.end - whole.start) return;
    event.preventDefault();
    if (isSideways) setView(scene.view.start + (event.deltaX * viewSpan()) / canvas.clientWidth, viewSpan());
    else zoom(Math.exp(event.deltaY / 300), timeAt(canvas, event, scene.view));
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    if (event.shiftKey) return setView(scene.view.start + (step * viewSpan()) / 4, viewSpan());
    const current = scene.selected?.track === track ? track.frames.indexOf(scene.selected) : -1;
    const next = current < 0 ? firstFrom(track.frames, scene.selected?.time ?? scene.view.start) : current + step;
    if (track.frames[next]) selectFrame(track.frames[next]);
  };
}

/**
 * @param {number} count
 * @returns {void}
 */
function listHitches(count) {
  const sorted = order.value === "worst" ? data.hitches.toSorted((a, b) => b.missed - a.missed) : data.hitches;
  hitchButtons.clear();
  byId("hitches").replaceChildren();
  for (const hitch of sorted.slice(0, count)) {
    const button = element(
      "button",
      "",
      element("span", "missed", `${hitch.missed}`),
      element("span", "who", hitch.who),
      element("span", "muted", hitch.cause),
      element("span", "muted", `+${hitch.seconds.toFixed(3)} s`),
    );
    button.title = `${hitch.missed} missed: ${hitch.why}`;
    button.ariaCurrent = hitch === selectedHitch ? "true" : null;
    button.onclick = () => showHitch(hitch);
    hitchButtons.set(hitch, button);
    byId("hitches").append(element("li", "", button));
  }
  if (sorted.length === 0) byId("hitches").append(element("li", "muted", "None."));
  const more = byId("more-hitches");
  more.hidden = count >= sorted.length;
  more.textContent = `${sorted.length - count} more`;
  more.onclick = () => listHitches(count + HITCHES_AT_A_TIME);
}

/** @returns {void} */
function addLegend() {
  /** @type {(test: (frame: Frame) => unknown) => boolean} */
  const any = (test) => tracks.some((track) => track.frames.some(test));
  /** @type {(symbol: string, name: string) => HTMLElement} */
  const mark = (symbol, name) => {
    const made = element("b", "", `${symbol} `);
    made.style.color = `var(--${name})`;
    return made;
  };
  /** @type {[HTMLElement, string, boolean][]} */
  const phases = data.phases.map((name, phase) => [swatch(`phase-${phase}`), name, any((f) => f.phases?.[phase])]);
  /** @type {typeof phases} */
  const others = [
    [swatch("overdue"), "overdue when it began", any((frame) => frame.overdue)],
    [swatch("phase-4"), "time since the flip before", !any((frame) => frame.phases)],
    [mark("━", "good"), "deadline", any((frame) => frame.allowed)],
    [mark("▼", "bad"), "janky", jankyFrames.size > 0],
    [mark("▼", "unknown"), "scroll jank", any((frame) => frame.flags & SCROLL_JANK && !frame.missed)],
    [mark("╹", "muted"), "dropped", any((frame) => frame.flags & DROPPED)],
  ];
  for (const [symbol, name, isUsed] of [...phases, ...others]) {
    if (isUsed) byId("legend").append(element("li", "", symbol, name));
  }
}

/**
 * The hitch after or before what is selected.
 * @param {1 | -1} step
 * @returns {Hitch | undefined}
 */
function neighbour(step) {
  if (selectedHitch) return data.hitches[data.hitches.indexOf(selectedHitch) + step];
  const seconds = (scene.selected?.time ?? (step > 0 ? scene.view.start : scene.view.end)) / 1e6;
  return step > 0 ? data.hitches.find((h) => h.seconds >= seconds) : data.hitches.findLast((h) => h.seconds <= seconds);
}

/** @returns {void} */
function connectControls() {
  const showAll = () => setView(whole.start, Number.POSITIVE_INFINITY);
  const [zoomIn, zoomOut] = [() => zoom(0.5), () => zoom(2)];
  /** @type {Record<string, () => void>} */
  const keys = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: showAll };
  Object.assign(keys, { n: () => showHitch(neighbour(1)), p: () => showHitch(neighbour(-1)) });
  document.onkeydown = (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey) keys[event.key]?.();
  };
  byId("zoom-in").onclick = zoomIn;
  byId("zoom-out").onclick = zoomOut;
  byId("zoom-all").onclick = showAll;
  order.onchange = () => listHitches(HITCHES_AT_A_TIME);
  overview.onpointerdown = overview.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const span = Math.min(viewSpan(), (whole.end - whole.start) / 4);
    setView(timeAt(overview, event, whole) - span / 2, span);
  };

  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const recolour = () => {
    colours.clear();
    redraw();
  };
  prefersDark.onchange = recolour;
  byId("theme").onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
    style.colorScheme = isDark ? "light" : "dark";
    recolour();
  };

  const more = byId("more-tracks");
  more.hidden = tracks.length <= TRACKS_AT_FIRST;
  more.textContent = `Show all ${tracks.length} tracks`;
  more.onclick = () => {
    tracks.forEach(addTrack);
    more.hidden = true;
  };
  new ResizeObserver(redraw).observe(byId("tracks"));
  showAll();
}

tracks.slice(0, TRACKS_AT_FIRST).forEach(addTrack);
addLegend();
listHitches(HITCHES_AT_A_TIME);
connectControls();
if (data.hitches.length > 0) {
  const worst = data.hitches.reduce((one, other) => (other.missed > one.missed ? other : one));
  select(jankyFrames.get(worst.frame) ?? null, worst);
}
