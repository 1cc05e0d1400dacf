// Checks and compiles TypeScript, keeping the libraries' declarations parsed from one request to the next.
"use strict";
const path = require("node:path");
const readline = require("node:readline");
const ts = require(path.resolve("node_modules/typescript"));

const FILE = path.resolve("solution.ts");
const parsed = new Map();

function describe({ code, messageText, file, start }) {
  const line = file ? ` (line ${file.getLineAndCharacterOfPosition(start).line + 1})` : "";
  return `TS${code}: ${ts.flattenDiagnosticMessageText(messageText, " ").slice(0, 400)}${line}`;
}

function compile({ source, options: given }) {
  const { options, errors } = ts.convertCompilerOptionsFromJson(given, process.cwd());
  const host = ts.createCompilerHost(options);
  const read = host.getSourceFile;
  host.getSourceFile = (name, version) => {
    if (name === FILE) return ts.createSourceFile(name, source, version);
    if (!parsed.has(name)) parsed.set(name, read(name, version));
    return parsed.get(name);
  };
  const program = ts.createProgram([FILE], options, host);
  const [fault] = [...errors, ...program.getOptionsDiagnostics()];
  if (fault) return { error: "`compiler_options` are not valid: " + describe(fault) };
  const file = program.getSourceFile(FILE);
  const mistake = program.getSyntacticDiagnostics(file)[0] ?? program.getSemanticDiagnostics(file)[0];
  if (mistake) return { error: `it does not compile: ${describe(mistake)}` };
  let code = "";
  program.emit(file, (name, text) => name.endsWith(".js") && (code = text));
  return { value: JSON.stringify(code) };
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  let reply;
  try {
    reply = compile(JSON.parse(line));
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    reply = { error: "it does not compile: it is nested too deeply" };
  }
  process.stdout.write(JSON.stringify(reply) + "\n");
});
