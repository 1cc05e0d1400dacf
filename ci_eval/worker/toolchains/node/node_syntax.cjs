// Each line of input has a TypeScript file's path and intact text, as JSON. The reply is its first error, or "".
// The parser is the project's own, and is believed only if it accepts the intact text.
"use strict";
const fs = require("fs");
const path = require("path");
const readline = require("readline");
const { createRequire } = require("module");

// Each gives the first error, or nothing.
const PARSERS = [
  (load, file, text) => {
    const ts = load("typescript");
    const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest);
    const [error] = source.parseDiagnostics;
    const line = error && source.getLineAndCharacterOfPosition(error.start).line + 1;
    return error && `${line}: error: ${ts.flattenDiagnosticMessageText(error.messageText, " ")}`;
  },
  (load, file, text) => {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
    try {
      load("esbuild").transformSync(text, { loader: file.endsWith("x") ? "tsx" : "ts", tsconfigRaw });
    } catch ({ errors: [error] }) {
      return `${error.location.line}: error: ${error.text}`;
    }
  },
];

function firstError(file, intact) {
  const load = createRequire(path.resolve(file));
  for (const parse of PARSERS) {
    try {
      if (parse(load, file, intact)) continue;
      const error = parse(load, file, fs.readFileSync(file, "utf8"));
      return error ? `${file}:${error}` : "";
    } catch {
      continue; // the project does not have this parser
    }
  }
  return "";
}

readline.createInterface(process.stdin).on("line", (line) => {
  console.log(JSON.stringify(firstError(...JSON.parse(line))));
});
