// Answers the keyboard and the buttons, and starts the page.

import { connectAddress } from "./address.js";
import { firstFrom, least, whole } from "./data.js";
import { connectDetail } from "./detail.js";
import { byId } from "./dom.js";
import { connectFlames } from "./flames.js";
import { connectLanes } from "./lanes.js";
import { connectList } from "./list.js";
import {
  choiceOf,
  chooseFrame,
  follow,
  lengthOf,
  neighbour,
  pan,
  showHitch,
  state,
  update,
  viewAround,
  zoom,
} from "./state.js";
import { readTime } from "./time.js";
import { connectTimeline, currentTrack, recolour } from "./timeline.js";

const VIEW_AROUND_A_TIME = 2e6;

/**
 * @param {1 | -1} step
 * @returns {void}
 */
function stepFrame(step) {
  const track = currentTrack();
  if (!track) return;
  const { frames } = track;
  const next =
    state.frame?.track === track
      ? frames[frames.indexOf(state.frame) + step]
      : frames.at(Math.min(firstFrom(frames, state.frame?.time ?? state.view.start), frames.length - 1));
  if (next) chooseFrame(next);
}

/**
 * @param {1 | -1} step
 * @returns {void}
 */
function stepHitch(step) {
  const hitch = neighbour(step);
  if (!hitch) return;
  // The arrows go on from the hitch's frame, not in a chart that was clicked before.
  if (document.activeElement instanceof HTMLCanvasElement) document.activeElement.blur();
  showHitch(hitch);
}

/**
 * Goes to the typed time, and chooses the listed hitch nearest to it, if one is then in view.
 * @param {string} typed
 * @returns {void}
 */
function goTo(typed) {
  const time = readTime(typed);
  if (typeof time === "string") {
    byId("notice").textContent = time;
    return;
  }
  const view = viewAround(time, Math.min(lengthOf(state.view), VIEW_AROUND_A_TIME));
  const inView = state.listed.filter((hitch) => hitch.time >= view.start && hitch.time <= view.end);
  update({ view, ...choiceOf(least(inView, (hitch) => Math.abs(hitch.time - time))) });
  byId("timeline").focus({ preventScroll: true });
}

/** @returns {void} */
function connectButtonsAndKeys() {
  /** @type {(step: 1 | -1) => () => void} */
  const jump = (step) => () => {
    stepHitch(step);
    byId("explorer").scrollIntoView();
  };
  /** @type {[id: string, keys: string[], action: () => void][]} */
  const commands = [
    ["zoom-in", ["+", "="], () => zoom(0.5)],
    ["zoom-out", ["-"], () => zoom(2)],
    ["zoom-all", ["0"], () => update({ view: whole })],
    ["next-hitch", ["n"], jump(1)],
    ["previous-hitch", ["p"], jump(-1)],
  ];
  for (const [id, , action] of commands) byId(id).onclick = action;
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement) return;
    const step = /** @type {const} */ ({ ArrowLeft: -1, ArrowRight: 1 })[event.key];
    const command = commands.find(([, keys]) => keys.includes(event.key.toLowerCase()));
    if (command) command[2]();
    else if (event.key === "g") byId("time").focus();
    else if (!step) return;
    else if (event.shiftKey) pan((step * lengthOf(state.view)) / 4);
    else stepFrame(step);
    event.preventDefault();
  };
  byId("go").onsubmit = (event) => {
    event.preventDefault();
    goTo(/** @type {HTMLInputElement} */ (byId("time")).value);
  };
  follow(["view"], () => byId("notice").replaceChildren());
}

/** @returns {void} */
function connectTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = recolour;
  byId("theme").onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
    style.colorScheme = isDark ? "light" : "dark";
    recolour();
  };
}

connectDetail();
connectFlames();
connectLanes();
connectTimeline();
connectList();
connectButtonsAndKeys();
connectTheme();
connectAddress();
