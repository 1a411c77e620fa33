// Keeps the state in the address, so that a link or a reload returns to it.

import { allFrames, data, whole } from "./data.js";
import { byId } from "./dom.js";
import { choiceOf, FILTER_KEYS, follow, hitchesPassing, NO_FILTER, state, update, viewFrom, viewOf } from "./state.js";

/** Browsers refuse more than about three changes of address a second. */
const ADDRESS_INTERVAL_MS = 350;

let addressTimer = 0;
let isAddressStale = false;

/** @returns {void} */
function writeAddress() {
  isAddressStale = addressTimer !== 0;
  if (isAddressStale) return;
  const fields = new URLSearchParams();
  if (state.hitch) fields.set("hitch", `${state.hitch.number}`);
  if (state.frame && state.frame.row !== state.hitch?.rows[0]) fields.set("frame", `${state.frame.row}`);
  fields.set("from", `${Math.round(state.view.start) / 1e6}`);
  fields.set("to", `${Math.round(state.view.end) / 1e6}`);
  for (const key of FILTER_KEYS) if (state.filter[key]) fields.set(key, state.filter[key]);
  history.replaceState(null, "", Object.assign(new URL(location.href), { hash: `${fields}` }));
  addressTimer = setTimeout(() => {
    addressTimer = 0;
    if (isAddressStale) writeAddress();
  }, ADDRESS_INTERVAL_MS);
}

/** @returns {void} */
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @type {(key: string) => number} */
  const number = (key) => Number.parseFloat(fields.get(key) ?? "");
  const filter = { ...NO_FILTER };
  /** @type {string[]} */
  const strays = [];
  for (const key of FILTER_KEYS) {
    const [value, { options }] = [fields.get(key) ?? "", /** @type {HTMLSelectElement} */ (byId(key))];
    if ([...options].some((option) => option.value === value)) filter[key] = value;
    else strays.push(key);
  }
  const listed = hitchesPassing(filter);
  const [hitch, frame] = [data.hitches[number("hitch") - 1], allFrames[number("frame")]];
  if (fields.has("hitch") && !hitch) strays.push("hitch");
  if (fields.has("frame") && !frame) strays.push("frame");
  const [start, end] = [number("from") * 1e6, number("to") * 1e6];
  const range = Number.isFinite(end - start) && start < end ? viewFrom(start, end - start) : null;
  const choice = frame
    ? { frame, hitch: frame.hitch, lifted: frame.track }
    : choiceOf(hitch ?? (range ? undefined : listed[0]));
  update({ ...choice, filter, listed, view: range ?? (hitch ? viewOf(hitch) : whole) });
  const notices = strays.map((key) => `This report has no ${key} “${fields.get(key)}”.`);
  byId("notice").textContent = notices.join(" ");
}

/** @returns {void} */
export function connectAddress() {
  const arrive = () => {
    readAddress();
    if (location.hash) byId("explorer").scrollIntoView();
  };
  arrive();
  addEventListener("hashchange", arrive);
  follow(["view", "frame", "filter"], writeAddress);
}
