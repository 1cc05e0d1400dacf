// Calls one function of a generated script, CommonJS or a module, and writes the report to the fd in argv.
// With no function named, the script ends in its own tests, and passes once it has nothing left to do.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");

// Taken now, as the code may replace them.
const { stringify } = JSON;
const { writeSync } = fs;
const exit = process.exit.bind(process);

const encode = require("./values.cjs")();
const results = Number(process.argv[2]);
const request = JSON.parse(fs.readFileSync(0, "utf8"));

function finish(report) {
  const ascii = stringify(report).replace(/[^ -~]/g, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
  const data = Buffer.from(ascii + "\n");
  for (let sent = 0; sent < data.length; ) sent += writeSync(results, data, sent);
  exit(0);
}

function fail(error) {
  console.error(error);
  finish({ error: String(error).slice(0, 500) });
}

function isScript(code) {
  try {
    vm.compileFunction(code, ["require", "module", "exports"]);
    return true;
  } catch {
    return false;
  }
}

async function load(name) {
  const code = fs.readFileSync("solution.js", "utf8");
  const file = path.resolve(isScript(code) ? "solution.cjs" : "solution.mjs");
  // A function that is declared but not exported counts too.
  fs.writeFileSync(file, `${code}\n;globalThis.__declared = typeof ${name} === "function" ? ${name} : undefined;`);
  const exported = file.endsWith(".cjs") ? require(file) : await import(pathToFileURL(file));
  return [globalThis.__declared, exported?.[name], exported, exported?.default].find((x) => typeof x === "function");
}

async function main() {
  const found = await load(request.function ?? "undefined");
  if (!request.function) {
    const problem = () => (process.exitCode ? `it set the exit status ${process.exitCode}` : null);
    // After the listeners that the script added, as node:test sets the status in one.
    return process.once("beforeExit", () => setImmediate(() => finish({ value: stringify({ test: problem() }) })));
  }
  if (!found) finish({ error: `it defines no function \`${request.function}\`` });
  const value = await found(...request.arguments);
  try {
    finish({ value: encode(value) });
  } catch (error) {
    finish({ error: `what it returned is not serialisable: ${error.message}` });
  }
}

process.on("uncaughtException", fail);
main().catch(fail);
