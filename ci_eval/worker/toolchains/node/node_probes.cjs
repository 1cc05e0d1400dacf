// Loaded into every Node.js process of the run in which each function starts with a probe. It notes which file of tests
// came to which probe. The file is "" outside any, and the probe is "" where one global scope served two files.
"use strict";
const { openSync, writeSync } = require("fs");

const { stringify } = JSON;
const notes = openSync(process.env.CI_EVAL_PROBES, "a");
const scopes = new WeakMap();

// A test that reads a function's text depends on it as much as one that calls it.
function watchTexts(scope) {
  const { toString } = scope.Function.prototype;
  scope.Function.prototype.toString = function () {
    const text = toString.call(this);
    for (const [probe] of text.matchAll(/(?<=ciEvalProbe\(\w+, ["'`])\w+:\d+/g)) note(scope, probe);
    return text;
  };
}

function note(scope, probe) {
  const file = scope.__vitest_worker__?.filepath ?? scope[Symbol.for("$$jest-matchers-object")]?.state?.testPath ?? "";
  if (!scopes.has(scope)) {
    scopes.set(scope, { file, seen: new Set() });
    watchTexts(scope);
  }
  const known = scopes.get(scope);
  known.file ||= file;
  const noted = file && file !== known.file ? "" : probe;
  if (!known.seen.has(noted)) {
    known.seen.add(noted);
    writeSync(notes, stringify([file, noted]) + "\n");
  }
}

process.ciEvalProbe = note;
