// Ends jest after the first file with a failure. Its own `--bail` would end it before it writes the report.
"use strict";
const fs = require("fs");

const report = process.env.CI_EVAL_REPORT;

module.exports = class {
  onTestResult(_, { testFilePath, testResults, failureMessage }) {
    if (!testResults.some((test) => test.status === "failed")) return;
    const assertionResults = testResults.map(({ ancestorTitles, title, status, failureMessages }) => ({
      ancestorTitles,
      title,
      status,
      failureMessages,
    }));
    fs.writeFileSync(report, JSON.stringify({ testResults: [{ name: testFilePath, assertionResults }] }));
    fs.writeSync(2, failureMessage || "");
    process.exit(1);
  }
};
