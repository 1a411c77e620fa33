// Says in words what is chosen: a hitch under its culprit's name, and then a frame under its own.

import { DIRECT_SCANOUT, DROPPED, data, LOWER_BOUND, SCROLL_JANK, STUFFED, TEARING } from "./data.js";
import { asOffset, byId, counted, element, inMs, swatch } from "./dom.js";
import { follow, state } from "./state.js";

/**
 * @import { Frame, Hitch } from "./data.js"
 * @typedef {[name: Node | string, value: string | null]} Fact
 */

/** @type {[number, string][]} */
const REMARKS = [
  [DROPPED, "dropped"],
  [STUFFED, "stuffed"],
  [DIRECT_SCANOUT, "direct scan-out"],
  [TEARING, "tearing"],
  [SCROLL_JANK, "scroll jank"],
];

/** @type {(className: string, rows: Fact[]) => HTMLElement} */
const facts = (className, rows) =>
  element(
    "dl",
    className,
    ...rows.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])),
  );

/**
 * @param {number} time
 * @returns {string}
 */
function moment(time) {
  if (data.startedUnixMs === null) return asOffset(time);
  return `${asOffset(time)}, ${new Date(data.startedUnixMs + time / 1000).toISOString().slice(11, 23)} UTC`;
}

/**
 * @param {Hitch} hitch
 * @returns {HTMLElement}
 */
function describeHitch(hitch) {
  const heading = element("h2", "", `${hitch.culprit}: ${counted(hitch.missed, "missed vsync")}`);
  const place = element("p", "muted", `${moment(hitch.time)}, on ${hitch.display}`);
  /** @type {Fact[]} */
  const rows = [
    ["Why", hitch.why],
    ["Root cause", hitch.rootCause],
    ["Longest", hitch.phase],
    ["Victims", hitch.victims],
    ["Check", hitch.check.replaceAll("`", "")],
  ];
  return element("section", "hitch", heading, place, facts("", rows));
}

/**
 * @param {Frame} frame
 * @returns {Fact}
 */
function marginFact({ margin, missed }) {
  if (margin === null) return ["", null];
  if (margin < 0) return ["after the deadline by", inMs(-margin)];
  return [missed ? "held up by others; its own work had to spare" : "time to spare", inMs(margin)];
}

/**
 * @param {Frame} frame
 * @returns {HTMLElement}
 */
function describeFrame(frame) {
  const calm = frame.missed === 0 ? "on time" : frame.flags & DROPPED ? "dropped" : "not judged";
  const verdict = frame.missed ? counted(frame.missed, "missed vsync") : calm;
  const heading = element(frame.hitch ? "h3" : "h2", "", `Frame of ${frame.track.title}: ${verdict}`);
  const place = element(
    "p",
    "muted",
    `${frame.hitch ? asOffset(frame.time) : moment(frame.time)}, ${frame.track.subtitle}`,
  );
  /** @type {(colour: string, name: string, duration: number) => Fact} */
  const part = (colour, name, duration) => [
    element("span", "", swatch(colour), name),
    duration ? inMs(duration) : null,
  ];
  const remarks = REMARKS.filter(([flag]) => frame.flags & flag).map(([, remark]) => remark);
  const times = facts("times", [
    part("overdue", "overdue when it began", frame.overdue),
    ...(frame.phases ?? []).map((duration, phase) => part(`phase-${phase}`, data.phases[phase], duration)),
    ["since the frame before", frame.interval === null ? null : inMs(frame.interval)],
    marginFact(frame),
    [`input latency${frame.flags & LOWER_BOUND ? ", at least" : ""}`, frame.input === null ? null : inMs(frame.input)],
  ]);
  return element("section", "frame", heading, place, times, element("p", "muted", remarks.join(", ")));
}

/** @returns {void} */
export function connectDetail() {
  follow(["frame", "hitch"], () => {
    const { hitch, frame } = state;
    const parts = [...(hitch ? [describeHitch(hitch)] : []), ...(frame ? [describeFrame(frame)] : [])];
    if (parts.length === 0) parts.push(element("p", "muted", "Click a frame to see where its time went."));
    byId("detail").replaceChildren(...parts);
    byId("detail").scrollTop = 0;
  });
}
