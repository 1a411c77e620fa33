// The list of hitches, and its filters.

import { data } from "./data.js";
import { asOffset, byId, counted, element } from "./dom.js";
import { choiceOf, FILTER_KEYS, follow, hitchesPassing, showHitch, state, update, viewOf } from "./state.js";

/**
 * @import { Hitch } from "./data.js"
 */

const ROWS_AT_A_TIME = 200;

/** @type {Map<Hitch, HTMLElement>} */
const hitchButtons = new Map();
/** The part of the listed hitches that has rows. */
let [firstRow, endRow] = [0, 0];

/** @type {(id: string) => HTMLSelectElement} */
const selectById = (id) => /** @type {HTMLSelectElement} */ (byId(id));

/**
 * @param {Hitch} hitch
 * @returns {HTMLElement}
 */
function hitchRow(hitch) {
  const button = element(
    "button",
    "",
    element("span", "missed", `${hitch.missed}`),
    element("span", "who", hitch.culprit),
    element("span", "muted", hitch.cause),
    element("span", "muted", asOffset(hitch.time)),
  );
  button.title = `${counted(hitch.missed, "missed vsync")} on ${hitch.display}: ${hitch.why}`;
  button.tabIndex = -1;
  button.onclick = () => {
    showHitch(hitch);
    // Beside the charts, the list must not move under the pointer. Below them, it has to give way.
    const [timeline, list] = ["timeline", "list"].map((id) => byId(id).getBoundingClientRect());
    const isPinned = timeline.top < 0 && list.top > 0;
    if (isPinned || list.left < timeline.right) byId("explorer").scrollIntoView();
  };
  hitchButtons.set(hitch, button);
  return element("li", "", button);
}

/**
 * @param {number} first
 * @param {number} end
 * @returns {void}
 */
function showRows(first, end) {
  const { listed } = state;
  [firstRow, endRow] = [Math.max(0, first), Math.min(end, listed.length)];
  hitchButtons.clear();
  byId("hitches").replaceChildren(...listed.slice(firstRow, endRow).map(hitchRow));
  if (listed.length === 0) byId("hitches").append(element("li", "muted", "None."));
  Object.assign(byId("earlier-hitches"), { hidden: firstRow === 0, textContent: `${firstRow} more above` });
  const left = listed.length - endRow;
  Object.assign(byId("more-hitches"), { hidden: left === 0, textContent: `${left} more` });
}

/**
 * Marks the chosen hitch's row, and makes it the list's one stop for Tab.
 * @returns {HTMLElement | undefined}
 */
function markRow() {
  const chosen = state.hitch ? hitchButtons.get(state.hitch) : undefined;
  const stop = chosen ?? hitchButtons.values().next().value;
  for (const button of hitchButtons.values()) {
    button.ariaCurrent = button === chosen ? "true" : null;
    button.tabIndex = button === stop ? 0 : -1;
  }
  return chosen;
}

/**
 * Scrolls the list, and not the page, to the chosen hitch.
 * @returns {void}
 */
function revealRow() {
  const list = byId("hitch-list");
  const hadFocus = list.contains(document.activeElement);
  const index = state.hitch ? state.listed.indexOf(state.hitch) : -1;
  if (index >= 0 && (index < firstRow || index >= endRow)) {
    showRows(index - ROWS_AT_A_TIME / 2, index + ROWS_AT_A_TIME / 2);
  }
  const button = markRow();
  if (!button) return;
  if (hadFocus) button.focus({ preventScroll: true });
  if (button.matches(":hover:not(:focus-visible)")) return;
  const [row, box] = [button.getBoundingClientRect(), list.getBoundingClientRect()];
  list.scrollTop += Math.min(0, Math.floor(row.top - box.top)) + Math.max(0, Math.ceil(row.bottom - box.bottom));
}

/**
 * Offers each value that hitches have, the most common first.
 * @param {"display" | "culprit" | "root"} key
 * @param {(value: string) => string} label
 * @returns {void}
 */
function offerValues(key, label) {
  /** @type {Map<string, number>} */
  const counts = new Map(key === "display" ? data.tracks.map((track) => [track.display, 0]) : []);
  for (const hitch of data.hitches) counts.set(`${hitch[key]}`, (counts.get(`${hitch[key]}`) ?? 0) + 1);
  for (const [value, count] of [...counts].sort((one, other) => other[1] - one[1])) {
    selectById(key).add(new Option(`${label(value)} · ${count}`, value));
  }
}

/** @returns {void} */
function applyFilter() {
  const filter = { ...state.filter };
  for (const key of FILTER_KEYS) filter[key] = selectById(key).value;
  const listed = hitchesPassing(filter);
  if (state.hitch && listed.includes(state.hitch)) update({ filter, listed });
  else update({ filter, listed, ...choiceOf(listed[0]), view: listed[0] ? viewOf(listed[0]) : state.view });
}

/**
 * Adds rows, and moves the focus to the first that is new, since the button may go.
 * @param {1 | -1} step
 * @returns {void}
 */
function extendRows(step) {
  const next = state.listed[step > 0 ? endRow : firstRow - 1];
  showRows(firstRow - (step < 0 ? ROWS_AT_A_TIME : 0), endRow + (step > 0 ? ROWS_AT_A_TIME : 0));
  markRow();
  hitchButtons.get(next)?.focus();
}

/** @returns {void} */
export function connectList() {
  offerValues("display", String);
  offerValues("culprit", String);
  offerValues("root", (place) => data.roots[Number(place) - 1]);
  for (const key of FILTER_KEYS) selectById(key).onchange = applyFilter;
  byId("more-hitches").onclick = () => extendRows(1);
  byId("earlier-hitches").onclick = () => extendRows(-1);
  byId("hitches").onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const focused = [...hitchButtons].find(([, button]) => button === event.target);
    if (!step || !focused) return;
    event.preventDefault();
    const next = state.listed[state.listed.indexOf(focused[0]) + step];
    if (next) showHitch(next);
  };
  follow(["filter"], () => {
    for (const key of FILTER_KEYS) selectById(key).value = state.filter[key];
    const [listed, all] = [state.listed.length, data.hitches.length];
    byId("count").textContent = listed === all ? `${all}` : `${listed} of ${all}`;
    byId("hitch-list").scrollTop = 0;
    showRows(0, ROWS_AT_A_TIME);
  });
  follow(["filter", "hitch"], revealRow);
}
