// A reporter for node:test that writes what jest's JSON report holds.
"use strict";
const fs = require("fs");
const path = require("path");

const write = fs.writeFileSync;
const { folder, stopEarly } = JSON.parse(fs.readFileSync(process.env.CI_EVAL_PLAN, "utf8"));

module.exports = async function* (events) {
  const files = new Map();
  const titles = [];
  let errors = "";
  let isStopped = false;
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, titles.length, data.name);
    if (type === "test:stderr") errors = (errors + data.message).slice(-4000);
    if ((type !== "test:pass" && type !== "test:fail") || data.details.type === "suite") continue;
    // A file counts as a test of its own if it has none, or if it ends badly.
    const isFile = !data.nesting && /\.[cm]?[jt]sx?$/.test(data.name) && fs.existsSync(data.name);
    const name = path.resolve(isFile ? data.name : (data.file || "").replace(/^file:\/\//, ""));
    if (!files.has(name)) files.set(name, { name, assertionResults: [] });
    const { error } = data.details;
    if (isFile && error) files.get(name).message = (errors.match(/^\w*Error\b.*/m) || [`${error}`])[0];
    if (isFile) errors = "";
    else {
      files.get(name).assertionResults.push({
        ancestorTitles: titles.slice(0, data.nesting),
        title: data.name,
        status: data.skip || data.todo ? "skipped" : error ? "failed" : "passed",
        failureMessages: error ? [`${error.cause || error}`] : [],
      });
      isStopped = stopEarly && Boolean(error) && !data.skip && !data.todo;
      if (isStopped) break;
    }
  }
  write(path.join(folder, `report-${Date.now()}-${process.pid}.json`), JSON.stringify({ testResults: [...files.values()] }));
  if (isStopped) process.exit(1);
};
