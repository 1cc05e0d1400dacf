// Loaded into every Node.js process of the test command. When that process is the runner, however many scripts lead
// to it, this rewrites its arguments so that it writes a JSON report and runs once.
"use strict";
const fs = require("fs");
const path = require("path");

const RUNNERS = {
  jest: {
    script: /\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/,
    switches: /^(--(json|ci|coverage|collectCoverage|watch|watchAll|forceExit|passWithNoTests|bail|no-coverage)|-b)(=|$)/,
    withValue: /^--outputFile(=|$)/,
    add: (plan, report, given) => [
      // Jobs already share the cores, and one process loads the transformers once.
      ...(given.some((each) => /^(-i$|-w|--runInBand|--maxWorkers)/.test(each)) ? [] : ["--runInBand"]),
      ...(plan.cache && !given.some((each) => /cache/.test(each)) ? [`--cacheDirectory=${plan.cache}`] : []),
      ...(plan.stopEarly ? ["--reporters=default", `--reporters=${path.join(__dirname, "jest_stop_reporter.cjs")}`] : []),
      ...["--json", "--ci", "--forceExit", "--passWithNoTests", "--coverage=false", "--bail=0", `--outputFile=${report}`],
      ...plan.files.map((file) => `^${file.replace(/[^\w/]/g, "\\$&")}$`),
    ],
  },
  vitest: {
    script: /\/vitest\/(vitest\.mjs|dist\/cli(-wrapper)?\.js)$/,
    switches: /^(--(watch|coverage|typecheck|run|passWithNoTests)([=.]|$)|-w$|watch$|dev$)/,
    withValue: /^--(reporter|outputFile(\.\w+)?|bail)(=|$)/,
    add: (plan, report) => [
      ...["--run", "--passWithNoTests", "--reporter=json", `--outputFile=${report}`],
      // The config may turn these on too. Versions before 1 refuse the flags.
      ...(/^[1-9]/.test(versionOfRunner()) ? ["--coverage.enabled=false", "--typecheck.enabled=false"] : []),
      ...(plan.stopEarly && /^[1-9]/.test(versionOfRunner()) ? ["--bail=1"] : []),
      ...plan.files.map((file) => path.relative(".", file)),
    ],
  },
  mocha: {
    script: /\/mocha\/(bin\/_?mocha(\.c?js)?|lib\/cli\/cli\.c?js)$/,
    switches: /^(--(watch|bail|parallel)(=|$)|-[wbp]$)/,
    withValue: /^(--reporter(-options?)?|-[RO])(=|$)/,
    add: (plan) => ["--reporter", path.join(__dirname, "mocha_reporter.cjs"), ...(plan.stopEarly ? ["--bail"] : [])],
  },
};

function realPath(file) {
  try {
    return fs.realpathSync(file);
  } catch {
    return file;
  }
}

function versionOfRunner() {
  const manifest = path.join(path.dirname(realPath(process.argv[1])).replace(/\/dist$/, ""), "package.json");
  return fs.existsSync(manifest) ? require(manifest).version : "";
}

if (process.env.CI_EVAL_PLAN && process.argv[1]) {
  const plan = JSON.parse(fs.readFileSync(process.env.CI_EVAL_PLAN, "utf8"));
  // Any of them, as the members of a workspace may each have another.
  const runner = Object.values(RUNNERS).find((each) => each.script.test(realPath(process.argv[1])));
  if (runner) {
    delete process.env.CI_EVAL_PLAN; // a runner that the tests start is left alone
    const given = [];
    const pending = [...process.argv.splice(2), ...(runner === RUNNERS[plan.runner] ? plan.extra : [])];
    while (pending.length) {
      const each = pending.shift();
      if (runner.withValue.test(each)) {
        if (!each.includes("=")) pending.shift();
      } else if (runner.switches.test(each)) {
        if (each.startsWith("-") && /^(\d+|true|false)$/.test(pending[0])) pending.shift();
      } else if (each !== "--") {
        given.push(each);
      }
    }
    const report = path.join(plan.folder, `report-${Date.now()}-${process.pid}.json`);
    process.env.CI_EVAL_REPORT = report;
    process.argv.push(...given, ...runner.add(plan, report, given));
  }
}
