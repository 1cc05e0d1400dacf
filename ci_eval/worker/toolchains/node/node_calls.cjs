// Loaded into every Node.js process of a check of the intact code, to note how that process was started.
"use strict";
const fs = require("fs");

const [, given, ...args] = process.argv;
const script = given && fs.existsSync(given) ? fs.realpathSync(given) : "";
fs.appendFileSync(process.env.CI_EVAL_CALLS, JSON.stringify({ script, cwd: process.cwd(), args }) + "\n");
