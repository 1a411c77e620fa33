// What is in view, chosen and filtered. Every part of the page follows this, and none another part.

import { allFrames, data, least, NARROWEST_VIEW, whole } from "./data.js";

/**
 * @import { Frame, Hitch, Span, Track } from "./data.js"
 * @typedef {{display: string, culprit: string, root: string, order: string}} Filter Empty for "any" and "worst first".
 *
 * @typedef {object} State
 * @property {Span} view
 * @property {Frame | null} frame
 * @property {Hitch | null} hitch
 * @property {Track | null} lifted The track that is shown first, where a jump to a hitch finds it.
 * @property {Filter} filter
 * @property {Hitch[]} listed The hitches that pass the filter, in its order.
 */

const FRAMES_AROUND_A_HITCH = 60;
const USUAL_PERIOD = 16_667;

/** @type {Filter} */
export const NO_FILTER = { display: "", culprit: "", root: "", order: "" };
export const FILTER_KEYS = /** @type {(keyof Filter)[]} */ (Object.keys(NO_FILTER));

/** @type {State} */
export const state = { view: whole, frame: null, hitch: null, lifted: null, filter: NO_FILTER, listed: [] };

/** @type {[(keyof State)[], () => void][]} */
const followers = [];

/**
 * @param {(keyof State)[]} keys
 * @param {() => void} follower Called whenever one of the keys is set.
 * @returns {void}
 */
export function follow(keys, follower) {
  followers.push([keys, follower]);
}

/**
 * @param {Partial<State>} changes
 * @returns {void}
 */
export function update(changes) {
  Object.assign(state, changes);
  for (const [keys, follower] of followers) if (keys.some((key) => key in changes)) follower();
}

/** @type {(span: Span) => number} */
export const lengthOf = (span) => span.end - span.start;

/**
 * The nearest view that lies within the trace.
 * @param {number} start
 * @param {number} wantedLength
 * @returns {Span}
 */
export function viewFrom(start, wantedLength) {
  const length = Math.min(Math.max(wantedLength, NARROWEST_VIEW), lengthOf(whole));
  const from = Math.min(Math.max(start, whole.start), whole.end - length);
  return { start: from, end: from + length };
}

/** @type {(time: number, length: number) => Span} */
export const viewAround = (time, length) => viewFrom(time - length / 2, length);

/** @type {(distance: number) => void} */
export const pan = (distance) => update({ view: viewFrom(state.view.start + distance, lengthOf(state.view)) });

/** @type {(time: number) => boolean} */
export const isInView = (time) => time >= state.view.start && time <= state.view.end;

/**
 * Keeps `anchor` where it is: by default the chosen frame, or else the middle.
 * @param {number} factor
 * @param {number} [anchor]
 * @returns {void}
 */
export function zoom(factor, anchor) {
  const { start, end } = state.view;
  const fixed = anchor ?? (state.frame && isInView(state.frame.time) ? state.frame.time : (start + end) / 2);
  const length = Math.max((end - start) * factor, NARROWEST_VIEW);
  update({ view: viewFrom(fixed - ((fixed - start) * length) / (end - start), length) });
}

/**
 * @param {Frame} frame
 * @returns {void}
 */
export function chooseFrame(frame) {
  const view = isInView(frame.time) ? state.view : viewAround(frame.time, lengthOf(state.view));
  update({ frame, hitch: frame.hitch, view });
}

/**
 * @param {Hitch | undefined} hitch
 * @returns {Pick<State, "hitch" | "frame" | "lifted">}
 */
export function choiceOf(hitch) {
  const frame = allFrames[hitch?.rows[0] ?? -1] ?? null;
  return { hitch: hitch ?? null, frame, lifted: frame?.track ?? null };
}

/**
 * @param {Hitch} hitch
 * @returns {Span}
 */
export function viewOf(hitch) {
  const { frame } = choiceOf(hitch);
  const length = Math.max(FRAMES_AROUND_A_HITCH * (frame?.track.period ?? USUAL_PERIOD), 3 * hitch.duration);
  return viewAround(frame?.time ?? hitch.time, length);
}

/** @type {(hitch: Hitch) => void} */
export const showHitch = (hitch) => update({ ...choiceOf(hitch), view: viewOf(hitch) });

/**
 * @param {Filter} filter
 * @returns {Hitch[]}
 */
export function hitchesPassing(filter) {
  const keys = /** @type {const} */ (["display", "culprit", "root"]);
  const passing = data.hitches.filter((hitch) => keys.every((key) => ["", `${hitch[key]}`].includes(filter[key])));
  return filter.order === "time" ? passing : passing.sort((one, other) => other.missed - one.missed);
}

/**
 * The hitch below or above the chosen one in the list; if none is chosen there, the next in time.
 * @param {1 | -1} step
 * @returns {Hitch | undefined}
 */
export function neighbour(step) {
  const index = state.hitch ? state.listed.indexOf(state.hitch) : -1;
  if (index >= 0) return state.listed[index + step];
  const time = state.frame?.time ?? (step > 0 ? state.view.start : state.view.end);
  const ahead = state.listed.filter((hitch) => step * (hitch.time - time) >= 0);
  return least(ahead, (hitch) => Math.abs(hitch.time - time));
}
