// Reads a time as a person types it.

import { data, whole } from "./data.js";

const DAY_MS = 86_400_000;
/** @type {Record<string, number>} */
const UNIT_MICROSECONDS = { h: 3600e6, min: 60e6, m: 60e6, s: 1e6, sec: 1e6, "": 1e6, ms: 1e3 };

/**
 * What a text may mean: `12.4`, `+12.402 s`, `1m30s` or `1:30` from the start, or `22:15:03` by the clock.
 * @param {string} text
 * @returns {number[]}
 */
function meanings(text) {
  if (/^(\d+:){1,2}\d+(\.\d+)?(utc|z)?$/.test(text)) {
    const parts = text.split(":").map(Number.parseFloat);
    const offset = 1e6 * parts.reduce((sum, part) => 60 * sum + part);
    if (data.startedUnixMs === null) return [offset];
    const clockMs = (offset / 1000) * (parts.length === 2 ? 60 : 1);
    const byClock = 1000 * ((clockMs - (data.startedUnixMs % DAY_MS) + DAY_MS) % DAY_MS);
    return /[a-z]/.test(text) ? [byClock] : [offset, byClock];
  }
  const terms = [...text.matchAll(/(\d*\.?\d+)([a-z]+|$)/gy)];
  const sum = terms.reduce((total, [, count, unit]) => total + Number(count) * UNIT_MICROSECONDS[unit], 0);
  return text && terms.map(([term]) => term).join("") === text && !Number.isNaN(sum) ? [sum] : [];
}

/**
 * @param {string} typed
 * @returns {number | string} A time within the trace, or what is wrong.
 */
export function readTime(typed) {
  const times = meanings(typed.toLowerCase().replace(/^\s*\+|\s/g, ""));
  if (typed.includes(",")) return "Write the time with no comma, as in 12.4.";
  if (times.length === 0) return "Give a time after the start, such as 12.4, 500ms, 1m30s or 1:30.";
  const [start, end] = [whole.start, whole.end].map((time) => (time / 1e6).toFixed(3));
  return times.find((time) => time >= whole.start && time <= whole.end) ?? `The report covers ${start} to ${end} s.`;
}
