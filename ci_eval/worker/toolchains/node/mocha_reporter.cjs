// A reporter for mocha that writes what jest's JSON report holds.
"use strict";
const fs = require("fs");
const path = require("path");

module.exports = function (runner) {
  const [write, exit, report] = [fs.writeFileSync, process.exit.bind(process), process.env.CI_EVAL_REPORT];
  const files = new Map();
  const record = (status) => (test, error) => {
    const ancestorTitles = [];
    for (let suite = test.parent; suite; suite = suite.parent) ancestorTitles.unshift(suite.title);
    const name = path.resolve(test.file || (test.parent && test.parent.file) || "");
    if (!files.has(name)) files.set(name, new Map());
    // By the test itself, as one that has passed can still fail, by calling `done` again.
    files.get(name).set(test, { ancestorTitles, title: test.title, status, failureMessages: error ? [`${error}`] : [] });
  };
  (function overrideBail(suite) {
    suite.bail(process.argv.includes("--bail")); // which is there only if ci-eval has added it
    suite.suites.forEach(overrideBail);
  })(runner.suite);
  runner.on("pass", record("passed"));
  runner.on("fail", record("failed"));
  runner.on("end", () => {
    const testResults = [...files].map(([name, tests]) => ({ name, assertionResults: [...tests.values()] }));
    write(report, JSON.stringify({ testResults }));
    exit(0); // a test may have left a server open
  });
};
