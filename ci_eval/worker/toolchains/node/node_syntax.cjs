// Exits with 3 if a TypeScript file no longer parses. Arguments: its path, and that of a copy of the intact text.
// The parser is the project's own, and is believed only if it accepts the intact text.
"use strict";
const fs = require("fs");
const path = require("path");
const { createRequire } = require("module");

const [file, intact] = process.argv.slice(2);
const load = createRequire(path.resolve(file));

// Each gives the first error, or nothing.
const PARSERS = [
  (text) => {
    const ts = load("typescript");
    const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest);
    const [error] = source.parseDiagnostics;
    const line = error && source.getLineAndCharacterOfPosition(error.start).line + 1;
    return error && `${line}: error: ${ts.flattenDiagnosticMessageText(error.messageText, " ")}`;
  },
  (text) => {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
    try {
      load("esbuild").transformSync(text, { loader: file.endsWith("x") ? "tsx" : "ts", tsconfigRaw });
    } catch ({ errors: [error] }) {
      return `${error.location.line}: error: ${error.text}`;
    }
  },
];

for (const parse of PARSERS) {
  let error;
  try {
    if (parse(fs.readFileSync(intact, "utf8"))) continue;
    error = parse(fs.readFileSync(file, "utf8"));
  } catch {
    continue; // the project does not have this parser
  }
  if (error) fs.writeSync(1, `${file}:${error}\n`);
  process.exit(error ? 3 : 0);
}
