// Calls functions that need nothing of Node's, each in a context of its own that holds no object of this one.
// It answers only for a call that succeeds. Anything else gets null, and is then run in a process of its own.
"use strict";
const readline = require("node:readline");
const vm = require("node:vm");
const makeEncoder = require("./values.cjs");

const MILLISECONDS = 500;
const inAnyContext = new Set(vm.runInNewContext("Object.getOwnPropertyNames(globalThis)"));
const ofNode = Object.getOwnPropertyNames(globalThis).filter((name) => !inAnyContext.has(name));
// The names that a context lacks, and the ways to reach a name without writing it.
const UNAVAILABLE = new Set([
  ...ofNode,
  ...["require", "import", "__dirname", "__filename", "globalThis", "eval", "Function", "Atomics", "WebAssembly"],
]);

function call(load, name, given, encode) {
  const state = { log: "" };
  const write = (...items) => {
    if (state.log.length < 16384) state.log += items.map((x) => (x instanceof Object ? show(x) : String(x))).join(" ") + "\n";
  };
  const show = (x) => {
    try {
      return encode(x);
    } catch {
      return "[object]";
    }
  };
  Object.assign(console, { log: write, info: write, warn: write, error: write, debug: write });
  const module = { exports: {} };
  const list = JSON.parse(given);
  const declared = load.call(module.exports, module.exports, module);
  const exported = module.exports;
  const found = [declared, exported?.[name], exported, exported?.default].find((x) => typeof x === "function");
  (async () => (state.value = encode(await found(...list))))().catch(() => {});
  return state;
}

const CALL = new vm.Script(`(load, name, given) => (${call})(load, name, given, (${makeEncoder})())`);

function answer({ code, function: name, arguments: list }) {
  if (/\\u|\.constructor|\.stack\b/.test(code) || code.match(/[\w$]+/g)?.some((word) => UNAVAILABLE.has(word))) return null;
  const context = vm.createContext(Object.create(null), { microtaskMode: "afterEvaluate" });
  const source = `${code}\n;return typeof ${name} === "function" ? ${name} : undefined;`;
  context.__call = CALL.runInContext(context);
  context.__load = vm.compileFunction(source, ["exports", "module"], { parsingContext: context });
  const start = `__call(__load, ${JSON.stringify(name)}, ${JSON.stringify(JSON.stringify(list))})`;
  const { value, log } = vm.runInContext(start, context, { timeout: MILLISECONDS });
  return typeof value === "string" ? { value, log } : null;
}

process.on("unhandledRejection", () => {});
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  let reply = null;
  try {
    reply = answer(JSON.parse(line));
  } catch {}
  process.stdout.write(JSON.stringify(reply) + "\n");
});
