// Runs Perfetto's trace_processor, as built for the browser: `node processor.cjs FOLDER REQUESTS REPLIES`.

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const [folder, requests, replies] = process.argv.slice(2);
const wasm = fs.readFileSync(path.join(folder, "trace_processor.wasm"));

// It expects to be a web worker.
globalThis.self = globalThis;
globalThis.location = { href: "" };
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
  response = wasm;
  open() {}
  send() {}
};
vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));

// The worker does not say when it is ready, but by then nothing else is left to do.
process.once("beforeExit", () => {
  const port = { postMessage: (/** @type {Uint8Array} */ reply) => fs.appendFileSync(replies, reply) };
  self.onmessage({ data: port });
  port.onmessage({ data: fs.readFileSync(requests) });
});
