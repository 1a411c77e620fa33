// Draws frames on canvases. Times are microseconds from the start of the trace.

/**
 * @typedef {object} Frame
 * @property {Track} track
 * @property {number} time When it was presented or, if dropped, posted.
 * @property {number} id Zero unless it is janky.
 * @property {number | null} missed
 * @property {number} flags
 * @property {number | null} interval
 * @property {number | null} allowed The height of its deadline.
 * @property {number | null} margin
 * @property {number | null} input
 * @property {number[] | null} phases
 * @property {number} overdue How long after its deadline it began.
 * @property {number} height
 *
 * @typedef {{title: string, subtitle: string, isDisplay: boolean, periodUs: number | null}} TrackData
 * @typedef {TrackData & {frames: Frame[], janky: number, usual: number, canvas: HTMLCanvasElement}} Track
 * @typedef {{start: number, end: number}} View
 * @typedef {[seconds: number, durationMs: number, label: string]} Gap
 * @typedef {{view: View, selected: Frame | null, gaps: Gap[], colour: (name: string) => string}} Scene
 */

export const GUTTER = 44;
export const DROPPED = 1;
export const SCROLL_JANK = 32;
const TOP = 12;
const AXIS = 16;

/**
 * The index of the first frame at or after a time.
 * @param {Frame[]} frames
 * @param {number} time
 * @returns {number}
 */
export function firstFrom(frames, time) {
  let [low, high] = [0, frames.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (frames[middle].time < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The smallest of 1, 2 or 5 times a power of ten that is at least `least`.
 * @param {number} least
 * @returns {number}
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
}

/**
 * Clears a canvas, at the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 * @returns {CanvasRenderingContext2D}
 */
function begin(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return pen;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 * @returns {(time: number) => number}
 */
function horizontal(canvas, view) {
  const scale = (canvas.clientWidth - GUTTER) / (view.end - view.start);
  return (time) => GUTTER + (time - view.start) * scale;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Scene} scene
 * @returns {void}
 */
function drawTimeAxis(pen, view, scene) {
  const { clientWidth: width, clientHeight: height } = pen.canvas;
  const x = horizontal(pen.canvas, view);
  const step = roundStep(((view.end - view.start) * 90) / Math.max(90, width - GUTTER));
  const decimals = Math.max(0, 6 - Math.floor(Math.log10(step)));
  pen.fillStyle = scene.colour("muted");
  pen.textAlign = "center";
  for (let time = Math.ceil(view.start / step) * step; x(time) < width - 24; time += step) {
    pen.fillRect(Math.round(x(time)), height - AXIS, 1, 3);
    pen.fillText(`${(time / 1e6).toFixed(decimals)} s`, x(time), height - 2);
  }
}

/**
 * The frames in view. Where several share a pixel, the worst stands for them all.
 * @param {Track} track
 * @param {View} view
 * @returns {Frame[]}
 */
export function framesShown(track, view) {
  const x = horizontal(track.canvas, view);
  const { frames } = track;
  const end = firstFrom(frames, view.end + (track.periodUs ?? 0));
  /** @type {(frame: Frame) => number} */
  const rank = (frame) => frame.height + 1e9 * (frame.missed ?? 0) + 1e8 * (frame.flags & DROPPED);
  /** @type {Frame[]} */
  const shown = [];
  let column = Number.NaN;
  for (let index = firstFrom(frames, view.start); index < end; index++) {
    const frame = frames[index];
    const at = Math.floor(x(frame.time));
    if (at !== column) shown.push(frame);
    else if (rank(frame) > rank(shown[shown.length - 1])) shown[shown.length - 1] = frame;
    column = at;
  }
  return shown;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number} ceiling
 * @param {(duration: number) => number} y
 * @param {Scene} scene
 * @returns {void}
 */
function drawGrid(pen, ceiling, y, scene) {
  const step = roundStep((ceiling * 22) / (y(0) - TOP));
  pen.textAlign = "right";
  for (let level = 0; level <= ceiling; level += step) {
    pen.fillStyle = scene.colour("line");
    pen.fillRect(GUTTER, Math.round(y(level)), pen.canvas.clientWidth, 1);
    pen.fillStyle = scene.colour("muted");
    pen.fillText(level ? `${level / 1000}` : "0 ms", GUTTER - 6, y(level) + 4);
  }
}

/**
 * Shades stalls and lost events.
 * @param {CanvasRenderingContext2D} pen
 * @param {(time: number) => number} x
 * @param {Scene} scene
 * @returns {void}
 */
function drawGaps(pen, x, scene) {
  pen.textAlign = "left";
  for (const [seconds, durationMs, label] of scene.gaps) {
    const left = Math.max(x(seconds * 1e6), GUTTER - 1);
    const width = x(seconds * 1e6 + durationMs * 1e3) - left;
    if (width < 0) continue;
    pen.fillStyle = scene.colour(label === "stall" ? "bad" : "unknown");
    pen.globalAlpha = 0.16;
    pen.fillRect(left, 0, Math.max(1, width), pen.canvas.clientHeight - AXIS);
    pen.globalAlpha = 1;
    if (width > 80) pen.fillText(label, left + 6, 14);
  }
}

/**
 * A stacked bar for each frame, ending at its present time, against the line of its deadline.
 * @param {Track} track
 * @param {Scene} scene
 * @returns {void}
 */
export function drawTrack(track, scene) {
  const pen = begin(track.canvas);
  const { clientWidth: width, clientHeight: height } = track.canvas;
  const x = horizontal(track.canvas, scene.view);
  const shown = framesShown(track, scene.view);
  // One freeze must not flatten every other bar.
  const tallest = shown.reduce((most, frame) => Math.max(most, frame.height, frame.allowed ?? 0), 0);
  const ceiling = Math.min(Math.max(tallest, 1.5 * track.usual), 8 * track.usual);
  /** @type {(duration: number) => number} */
  const y = (duration) => height - AXIS - (height - AXIS - TOP) * Math.min(1, duration / ceiling);
  drawGrid(pen, ceiling, y, scene);
  drawTimeAxis(pen, scene.view, scene);
  pen.beginPath();
  pen.rect(GUTTER, 0, width, height);
  pen.clip();
  drawGaps(pen, x, scene);

  const deadline = new Path2D();
  let lineEnd = Number.NEGATIVE_INFINITY;
  for (const frame of shown) {
    const period = track.periodUs ?? track.usual;
    const right = Math.floor(x(frame.time)) + 1;
    const left = Math.min(right - 1, Math.floor(x(frame.time - Math.min(period, frame.interval ?? period))) + 1);
    const thickness = right - left > 3 ? right - left - 1 : right - left;
    const middle = left + thickness / 2;
    if (frame === scene.selected) {
      pen.fillStyle = scene.colour("accent");
      pen.globalAlpha = 0.2;
      pen.fillRect(left - 3, 0, thickness + 6, height - AXIS);
    }
    pen.globalAlpha = frame.missed || frame === scene.selected ? 1 : 0.72;
    let base = frame.overdue;
    pen.fillStyle = scene.colour("overdue");
    pen.fillRect(left, y(base), thickness, y(0) - y(base));
    for (const [phase, duration] of (frame.phases ?? [frame.height]).entries()) {
      if (duration === 0) continue;
      pen.fillStyle = scene.colour(frame.phases ? `phase-${phase}` : frame.missed ? "bad" : "phase-4");
      pen.fillRect(left, y(base + duration), thickness, y(base) - y(base + duration));
      base += duration;
    }
    pen.globalAlpha = 1;
    if (frame.missed || frame.flags & SCROLL_JANK) {
      pen.fillStyle = scene.colour(frame.missed ? "bad" : "unknown");
      pen.fill(new Path2D(`M${middle} ${y(base) - 2} l-4 -7 h8 z`));
    } else if (frame.flags & DROPPED) {
      pen.fillStyle = scene.colour("muted");
      pen.fillRect(Math.floor(middle), height - AXIS - 5, 1, 5);
    }
    if (frame.allowed !== null) {
      const level = y(Math.max(0, frame.allowed));
      // The line runs on through a film's holds and a short hitch, but not through a pause.
      if (left - lineEnd > 2 + 8 * (right - left)) deadline.moveTo(left, level);
      else deadline.lineTo(lineEnd, level);
      deadline.lineTo(right, level);
      lineEnd = right;
    }
  }
  pen.strokeStyle = scene.colour("good");
  pen.lineWidth = 1.5;
  pen.stroke(deadline);
}

/**
 * The whole trace, with a mark for each hitch and a frame around what is in view.
 * @param {HTMLCanvasElement} canvas
 * @param {View} whole
 * @param {{seconds: number, missed: number}[]} hitches
 * @param {Scene} scene
 * @returns {void}
 */
export function drawOverview(canvas, whole, hitches, scene) {
  const pen = begin(canvas);
  const x = horizontal(canvas, whole);
  const floor = canvas.clientHeight - AXIS;
  pen.fillStyle = scene.colour("page");
  pen.fillRect(GUTTER, 0, canvas.clientWidth, floor);
  drawTimeAxis(pen, whole, scene);
  drawGaps(pen, x, scene);
  pen.fillStyle = scene.colour("bad");
  for (const hitch of hitches) {
    const height = Math.min(floor, 4 + 3 * hitch.missed);
    pen.fillRect(Math.floor(x(hitch.seconds * 1e6)), floor - height, 2, height);
  }
  const left = Math.floor(x(scene.view.start)) + 0.5;
  const width = Math.max(2, Math.floor(x(scene.view.end) - left));
  pen.strokeStyle = pen.fillStyle = scene.colour("accent");
  pen.strokeRect(left, 0.5, width, floor - 1);
  pen.globalAlpha = 0.1;
  pen.fillRect(left, 0.5, width, floor - 1);
}
