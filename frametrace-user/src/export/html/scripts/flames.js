// Zooms the flame graph to the box that is clicked.

/** @type {(box: HTMLElement, name: string) => number} */
const figureOf = (box, name) => Number(box.style.getPropertyValue(`--${name}`));

/** @returns {void} */
export function connectFlames() {
  const graph = document.getElementById("flames");
  const boxes = [...(graph?.querySelectorAll("button") ?? [])];
  for (const chosen of boxes) {
    chosen.onclick = () => {
      const [start, share] = [figureOf(chosen, "start"), figureOf(chosen, "share")];
      graph?.style.setProperty("--shown-start", `${start}`);
      graph?.style.setProperty("--shown-share", `${share}`);
      for (const box of boxes) {
        const [left, width] = [figureOf(box, "start"), figureOf(box, "share")];
        // Neighbours touch, and rounding may make them overlap a little.
        box.hidden = Math.min(left + width, start + share) - Math.max(left, start) < 1e-4;
      }
    };
  }
}
