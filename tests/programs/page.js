// A canvas that animates through long tasks, then in bursts beside a busy worker.
// sessions.sh explains the log.

const LEAD_IN_MS = 5000;
const RECOVERY_MS = 600;
const query = new URLSearchParams(location.search);
const canvas = document.querySelector("canvas").getContext("2d");
let frames = 0;

/** @param {number} milliseconds */
function spin(milliseconds) {
  const end = Date.now() + milliseconds;
  let sum = 0;
  // Reading the clock costs the emulator far more than counting does.
  while (Date.now() < end) {
    for (let count = 0; count < 20000; count++) sum = (sum + count) | 0;
  }
  return sum;
}

/** @param {number} milliseconds */
function rest(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** @param {number} milliseconds */
async function animate(milliseconds) {
  const end = Date.now() + milliseconds;
  while (Date.now() < end) {
    await new Promise(requestAnimationFrame);
    canvas.fillStyle = `hsl(${frames++ * 7} 80% 50%)`;
    canvas.fillRect(0, 0, 32, 32);
  }
}

/** @param {number[]} lengths */
async function stall(lengths) {
  const total = lengths.reduce((sum, it) => sum + it + RECOVERY_MS, LEAD_IN_MS);
  console.log(`lab: act stalls ${Math.ceil(total / 1000)}`);
  const begun = Date.now();
  await animate(LEAD_IN_MS);
  for (const length of lengths) {
    const start = Date.now();
    spin(length);
    console.log(`lab: cpu ${start} ${Date.now()}`);
    await animate(RECOVERY_MS);
  }
  console.log(`lab: wanted ${begun} ${Date.now()}`);
  console.log("lab: done stalls");
  await animate(3000);
}

/** @param {number} seconds */
async function idle(seconds) {
  console.log(`lab: act idle ${seconds + LEAD_IN_MS / 1000}`);
  await rest(LEAD_IN_MS);
  const end = Date.now() + seconds * 1000;
  const source = new Blob([`(${spin})(${seconds * 1000})`]);
  new Worker(URL.createObjectURL(source));
  for (let turn = 0; Date.now() < end; turn++) {
    await rest(150 + ((turn * 677) % 1500));
    const start = Date.now();
    await animate(250);
    console.log(`lab: wanted ${start} ${Date.now()}`);
  }
  console.log("lab: done idle");
}

async function play() {
  await animate(Number(query.get("settle")) * 1000);
  // Compiling the loop would otherwise lengthen the first stall.
  spin(100);
  await stall(query.get("stalls").split(",").map(Number));
  if (query.has("idle")) await idle(Number(query.get("idle")));
}

play();
