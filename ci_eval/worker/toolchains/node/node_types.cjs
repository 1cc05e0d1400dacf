// Each line of input has calls of tsc, and the intact texts of the changed files, as JSON. The reply lists the errors
// that those calls would report, or is null if only they can tell.
// Every answer is checked against the state of the intact code, so no answer depends on an earlier one.
"use strict";
const crypto = require("crypto");
const path = require("path");
const readline = require("readline");

// They alter how tsc prints and what it keeps, so two calls that differ only in these share their work.
const NO_EFFECT = ["pretty", "incremental", "tsBuildInfoFile", "project"];

class Checker {
  constructor(ts) {
    this.ts = ts;
    this.parsed = new Map();
  }

  errors(config, intactTexts) {
    if (!this.intact) this.intact = this.check(this.load(config, intactTexts));
    // tsc found none, so it saw other files, such as those that the tests generate.
    if (this.intact.errors.length) return null;
    const program = this.load(config, {});
    const [now, before] = [program, this.last?.program].map((each) => each?.getSourceFiles() ?? []);
    if (now.length !== before.length || now.some((file, index) => file !== before[index])) {
      this.last = this.check(program, this.intact.builder);
    }
    return this.last.errors;
  }

  load({ fileNames, options, projectReferences, errors }, texts) {
    const host = this.ts.createCompilerHost(options);
    host.trace = () => {}; // it would print among the replies
    host.getSourceFile = (name, language) => {
      const text = texts[name] ?? host.readFile(name);
      if (text === undefined) return undefined;
      if (this.parsed.get(name)?.text !== text) {
        const version = crypto.createHash("sha256").update(text).digest("hex");
        this.parsed.set(name, Object.assign(this.ts.createSourceFile(name, text, language), { version }));
      }
      return this.parsed.get(name);
    };
    const given = { rootNames: fileNames, options, projectReferences, configFileParsingDiagnostics: errors };
    return this.ts.createProgram({ ...given, host });
  }

  check(program, earlier) {
    const host = { useCaseSensitiveFileNames: () => true };
    const builder = this.ts.createSemanticDiagnosticsBuilderProgram(program, host, earlier);
    const kinds = ["ConfigFileParsing", "Syntactic", "Options", "Global", "Semantic"];
    const errors = kinds.flatMap((kind) => builder[`get${kind}Diagnostics`]());
    // Only some versions of tsc report these when they write nothing.
    const { declaration, composite } = program.getCompilerOptions();
    const mayDiffer = earlier && !errors.length && (declaration || composite);
    return { program, builder, errors: mayDiffer && program.getDeclarationDiagnostics().length ? null : errors };
  }
}

const checkers = new Map();

function errorsOf({ script, cwd, args }, intactTexts) {
  const ts = require(path.join(script, "../../lib/typescript.js"));
  const given = ts.parseCommandLine(args);
  if (given.errors.length || given.fileNames.length || given.options.build) return null;
  const named = path.resolve(cwd, given.options.project ?? ts.findConfigFile(cwd, ts.sys.fileExists));
  const file = ts.sys.directoryExists(named) ? path.join(named, "tsconfig.json") : named;
  const options = Object.fromEntries(Object.entries(given.options).filter(([name]) => !NO_EFFECT.includes(name)));
  // Any other may be a path, or make tsc do something else.
  if (Object.keys(options).some((name) => !/^(no[A-Z]|strict|skipLibCheck$|allowJs$|checkJs$)/.test(name))) return null;
  const config = ts.getParsedCommandLineOfConfigFile(file, options, ts.sys);
  if (!config.options.noEmit) return null; // a later check may read what it writes
  const key = JSON.stringify([script, config.options]);
  if (!checkers.has(key)) checkers.set(key, new Checker(ts));
  const shown = { getCurrentDirectory: () => cwd, getCanonicalFileName: (name) => name, getNewLine: () => "\n" };
  return checkers
    .get(key)
    .errors(config, intactTexts)
    ?.map((each) => ({ code: `${each.code}`, file: each.file?.fileName ?? "", text: ts.formatDiagnostic(each, shown) }));
}

function reply(calls, intactTexts) {
  try {
    const found = calls.map((call) => errorsOf(call, intactTexts));
    return found.every(Boolean) ? found.flat() : null;
  } catch {
    return null; // such as a version of TypeScript with another interface
  }
}

readline.createInterface(process.stdin).on("line", (line) => {
  console.log(JSON.stringify(reply(...JSON.parse(line))));
});
