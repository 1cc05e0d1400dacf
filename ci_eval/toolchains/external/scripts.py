"""Reads a Node.js project's `test` script, and keeps of it what leads to test results.

A linter or a coverage threshold would otherwise fail an answer that works. checks.py takes up the checks of types.
"""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ci_eval.languages import is_test_file, suffixes_of
from ci_eval.languages.layout import is_aside
from ci_eval.toolchains.declared import is_listed, read_json, table, texts

_WORD = r"(?<![\w:.@-])(?:%s)(?![\w:/-]|\.\w*\.)"
_RUNNERS = {
    "vitest": re.compile(_WORD % r"vitest|vitest/dist/cli(?:-wrapper)?\.js"),
    "jest": re.compile(_WORD % "jest|(?:react-scripts|craco) test"),
    "mocha": re.compile(_WORD % "(?:_|ts-)?mocha"),
    "node:test": re.compile(_WORD % r"(?:node|tsx)\b.* --test|borp"),
}
_CHECK = re.compile(
    r"lint|prettier|format|check|audit|\b(fmt|standard|semistandard|xo|tsd|tstyche|biome|dprint|flow|jshint|jscs|attw"
    r"|knip|cspell|size-limit|types?|typings|typescript|coveralls|codecov)\b|--noEmit"
)
_CALL = re.compile(
    r"(?:npm|pnpm|yarn|bun|node --run)(?: -s| --silent)?(?: run(?:-script)?)?(?: -s| --silent)? (\S+)(.*)"
)
_COVERAGE = re.compile(r"^(c8|nyc) (.*? )??(?=(npm|pnpm|yarn|node|tsx|mocha|ts-mocha|borp)( |$))")
_IN_MEMBERS = re.compile(r"\b(turbo|lerna|nx|workspaces?|recursive)\b|\s(-r|-ws|--filter|-F)\b")
_STEP = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\([^)]*\)|>&|\|(?!\|)|[^;&|"'\\(])+(?:\|\|[^;&]*)?""")
_RELATIVE = re.compile(rb"""(?:from|require\()\s*["'](\.[^"']*)["']""")
_OUTPUT = re.compile(r"(^|/)(dist|build|lib|out|distribution|cjs|esm)(/|$)")
_NODE_REPORTING = re.compile(r" --test-reporter(-destination)?[= ]\S+| --experimental-test-coverage| --watch\b")
_REPORTING = re.compile(r"\b(c8|nyc|istanbul|echo)\b|cover|bench|docs?\b|size")
_MAX_DEPTH = 8


@dataclass(frozen=True)
class Package:
    files: Mapping[str, bytes]
    folder: str = ""

    @property
    def manifest(self) -> dict[str, Any]:
        return read_json(self.files.get(posixpath.join(self.folder, "package.json"), b""))

    @property
    def scripts(self) -> dict[str, str]:
        return {name: str(script) for name, script in table(self.manifest, "scripts").items()}

    def members(self) -> list[Package]:
        declared = self.manifest.get("workspaces")
        patterns = table(declared).get("packages", declared)
        listing = re.search(
            r"(?m)^packages:(.*(\n[\s#-].*)*)", self.files.get("pnpm-workspace.yaml", b"").decode(errors="replace")
        )
        if listing:
            patterns = re.findall(r"[!\w.*@][\w.*@/-]*", re.sub(r"#.*", "", listing[1]))
        excluded = [posixpath.normpath(each[1:]) for each in texts(patterns) if each.startswith("!")]
        folders = (posixpath.dirname(path) for path in self.files if path.endswith("/package.json"))
        members = (each for each in folders if is_listed(each, patterns))
        return [Package(self.files, each) for each in members if not any(fnmatchcase(each, glob) for glob in excluded)]

    def steps(self, name: str, arguments: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
        """Each command that a script comes to run, with the name of the script that holds it."""
        scripts = self.scripts
        if name not in scripts or depth > _MAX_DEPTH:
            return
        yield from self.steps(f"pre{name}", "", depth + 1)
        for written in filter(None, map(str.strip, _STEP.findall(scripts[name] + arguments))):
            step = written if self._coverage_loads_code(written) else _COVERAGE.sub("", written)
            if (call := _CALL.fullmatch(step)) and call[1] in scripts and not _IN_MEMBERS.search(step):
                yield from self.steps(call[1], re.sub(r"^ --(?= |$)", "", call[2]), depth + 1)
            elif called := _called_by_pattern(step, scripts):
                for each in called:
                    yield from self.steps(each, "", depth + 1)
            else:
                yield name, step

    def runners(self) -> list[str]:
        """Those that its `test` script names, or else those that it depends on."""
        steps = [step for _, step in self.steps("test")]
        if named := [*dict.fromkeys(filter(None, map(_runner_of, steps)))]:
            return named
        packages = {*table(self.manifest, "dependencies"), *table(self.manifest, "devDependencies")}
        if any(re.search(rb"""["']node:test["']""", data) for _, data in self._tests()):
            return ["node:test"]
        wrapped = ["vitest"] if any(each.startswith("@vitest/") for each in packages) else []
        return [name for name in _RUNNERS if name in packages] or wrapped

    def kept_steps(self, runner: str) -> list[str]:
        steps = list(self.steps("test"))
        kept = [step for name, step in steps[: _end_of_runners(steps)] if _runner_of(step) or not _is_check(name, step)]
        if not kept or "no test specified" in kept[0]:
            kept = ["node --test" if runner == "node:test" else runner]
        if self._tests_need_build() and not any(re.search("build|compile|pretest", name) for name, _ in steps):
            kept[:0] = [step for name, step in self.steps("build") if not _is_check(name, step)]
        return kept

    def steps_after_runner(self) -> list[str]:
        """Those that may be tests of another kind."""
        steps = list(self.steps("test"))
        later = (step for name, step in steps[_end_of_runners(steps) :] if not _is_check(name, step))
        return [step for step in later if not _REPORTING.search(step)]

    def test_script(self, runner: str, extra: Sequence[str]) -> str:
        """For a shell in its folder."""
        kept = self.kept_steps(runner)
        if runner == "node:test":  # Node.js has read its own arguments before any hook could rewrite them
            kept = [_NODE_REPORTING.sub("", step) for step in kept]
            kept = [re.sub(r" --test(?= |$)", lambda _: f" --test {shlex.join(extra)}", step) for step in kept]
        # A runner's status says only that some test failed, which must not keep the next one from running.
        return " && ".join(f"{{ {step}; true; }}" if _runner_of(step) and kept[1:] else step for step in kept)

    def is_output(self, path: str) -> bool:
        """Whether it lies in a folder that a build fills. Output may be committed, and `lib` may be the source."""
        if not (output := _OUTPUT.search(path, len(self.folder))):
            return False
        folders = (path[: output.end(2)], posixpath.join(self.folder, "src"))
        is_there, has_source = (any(each.startswith(f"{folder}/") for each in self.files) for folder in folders)
        return not is_there or (has_source and not path.startswith(f"{folders[1]}/"))

    def _coverage_loads_code(self, step: str) -> bool:
        """nyc may be what registers a compiler."""
        configs = (data for path, data in self.files.items() if re.search(r"(^|/)(\.nycrc|nyc\.config)", path))
        return "nyc" in step and bool(re.search(r"require|nyc.* -i ", f"{step}{self.manifest.get('nyc')}{[*configs]}"))

    def _tests(self) -> Iterator[tuple[str, bytes]]:
        top = f"{self.folder}/".lstrip("/")
        for path, data in self.files.items():
            if path.startswith(top) and path.endswith(suffixes_of("typescript")) and is_test_file(path):
                yield path, data

    def _tests_need_build(self) -> bool:
        main = posixpath.normpath(posixpath.join(self.folder, str(self.manifest.get("main", "."))))
        # A package can import itself by its name, through `exports`. A workspace's members are built before that.
        exported = re.findall(r'"\./([^"]*)"(?!:)', json.dumps(self.manifest.get("exports")))
        is_exported_built = not self.folder and any(map(self.is_output, exported))
        own_name = re.compile(rf"""["']{re.escape(str(self.manifest.get("name")))}["'/]""".encode(errors="replace"))
        for path, data in self._tests():
            if is_exported_built and own_name.search(data):
                return True
            for specifier in _RELATIVE.findall(data):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier.decode(errors="replace")))
                if self.is_output(main if target == (self.folder or ".") else target):
                    return True
        return False


def tested_packages(files: Mapping[str, bytes]) -> list[Package]:
    """The root, if its own script starts a runner; or else the members of its workspace that have tests."""
    root = Package(files)
    if any(_runner_of(step) and not _IN_MEMBERS.search(step) for _, step in root.steps("test")):
        return [root]
    members = (each for each in root.members() if "test" in each.scripts and not is_aside(each.folder))
    return [each for each in members if each.runners() or root.runners()] or [root]


def test_command(files: Mapping[str, bytes], runner: str, extra: Sequence[str]) -> str:
    """For a shell in the root."""
    return "; ".join(in_folder(each, each.test_script(runner, extra)) for each in tested_packages(files))


def in_folder(package: Package, script: str) -> str:
    path = 'PATH="$PWD/node_modules/.bin:$CI_EVAL_ROOT/node_modules/.bin:$PATH"'
    return f"(cd {shlex.quote(f'./{package.folder}')} && export {path} && {script})"


def _end_of_runners(steps: Sequence[tuple[str, str]]) -> int:
    return max((index + 1 for index, (_, step) in enumerate(steps) if _runner_of(step)), default=len(steps))


def _called_by_pattern(step: str, names: Collection[str]) -> list[str]:
    if globs := re.fullmatch(r"(?:run-[sp]|npm-run-all2?) (.*)", step):
        return [name for glob in globs[1].split() for name in names if fnmatchcase(name, glob.strip("'\""))]
    # pnpm takes a regular expression. Only the plain kind is followed, as another could take any time to match.
    if plain := re.fullmatch(r"""pnpm (?:run )?["']?/(\^?[\w:-]+)(?:\.[*+])?/["']?""", step):
        return [name for name in names if re.search(plain[1], name)]
    return []


def _runner_of(step: str) -> str | None:
    is_about_it = re.match(r"(echo|rm|rimraf|eslint|standard|prettier|tsc|cp)\b|.*--typecheck\.only", step)
    return None if is_about_it else next((name for name, word in _RUNNERS.items() if word.search(step)), None)


def _is_check(script: str, step: str) -> bool:
    return bool(_CHECK.search(script) or (_CHECK.search(step) and not re.search("build|compile", script)))
