// Calls one function of a generated script, CommonJS or a module, and writes the report to the fd in argv.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");

// Taken now, as the code may replace them.
const { stringify } = JSON;
const { writeSync } = fs;
const exit = process.exit.bind(process);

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

function strictly(key, value) {
  const isLost = ["function", "symbol"].includes(typeof value) || value instanceof Map || value instanceof Set;
  if (isLost || (typeof value === "number" && !Number.isFinite(value))) throw new TypeError(String(value).slice(0, 80));
  return value;
}

async function main() {
  const found = await load(request.function);
  if (!found) finish({ error: `it defines no function \`${request.function}\`` });
  const value = await found(...request.arguments);
  try {
    finish({ value: stringify(value ?? null, strictly) });
  } catch (error) {
    finish({ error: `what it returned is not serialisable: ${error.message}` });
  }
}

process.on("uncaughtException", fail);
main().catch(fail);
