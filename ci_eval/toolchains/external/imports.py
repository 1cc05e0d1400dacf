"""Which test files of a JavaScript or TypeScript project can load which other files.

It errs towards more: a file whose imports cannot all be followed is taken to reach every file.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from ci_eval.languages import suffixes_of
from ci_eval.toolchains.declared import read_json, table

SUFFIXES = suffixes_of("typescript")
_ANYTHING = "*"
_LOADER = r"(?:import|require|require\.resolve|(?:jest|vi)\.(?:\w*[mM]ock\w*|\w+Actual|\w+FromModule))"
_SPECIFIER = re.compile(
    rf"""(?:\b(?:from|import)\s*|\b{_LOADER}\s*(?:<.*?>)?\(\s*|<reference path=)["']([^"'\n]+)["']"""
)
_UNFOLLOWABLE = re.compile(
    rf"""\b{_LOADER}\s*\((?!\s*["'][^"'\n]+["']\s*[,)])|import\.meta\.glob|require\.context|\beval\(|\bnew Worker\("""
    r"|(?<![\w.])require\s*[,;)]"
)
_GLOBAL_TYPES = re.compile(r"\bdeclare\s+(global|module)\b")
_EXPORTS = re.compile(r"\b(import|export|exports)\b")
_CONFIG = re.compile(r"(^|/)[^/]*(jest|vite)[^/]*\.(json|[cm]?[jt]s)$")
_STRING = re.compile(r"""["'`]([^"'`\n]+)["'`]""")
# The rest of Node.js's own modules can read or run any file.
_HARMLESS = frozenset(
    {
        *("assert", "buffer", "crypto", "events", "os", "path", "perf_hooks", "querystring", "stream"),
        *("string_decoder", "timers", "url", "util", "zlib", "@jest/globals", "vitest"),
    }
)
_FILE_TOOLS = re.compile(r"fs|glob|exec|spawn|shell|^zx$|jiti|ts-node|^tsx$|^typescript$|esbuild|webpack|rollup|^vite$")


class ImportGraph:
    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self._contents = contents
        self._by_stem: defaultdict[str, set[str]] = defaultdict(set)
        for path in contents:
            self._by_stem[_stem(path)].add(path)
        manifests = [read_json(data) for path, data in contents.items() if posixpath.basename(path) == "package.json"]
        self._packages = {
            name
            for manifest in manifests
            for kind in ("dependencies", "devDependencies", "peerDependencies")
            for name, version in table(manifest, kind).items()
            if re.match(r"[\^~<>=\d]|latest", str(version)) and not _FILE_TOOLS.search(name)
        } - {str(manifest.get("name")) for manifest in manifests}
        configs = {path: self._text(path) for path in contents if _CONFIG.search(path)}
        configs["package.json"] = json.dumps([[each.get("jest"), _test_scripts(each)] for each in manifests])
        self._shares_state = any("isolate" in text for text in configs.values())
        # Set-up files, reporters, targets of aliases and mocks can be loaded for any test.
        self._for_all = {path for path in contents if "__mocks__/" in path}
        for path, text in configs.items():
            for word in (word for string in _STRING.findall(text) for word in string.split()):
                name = word.replace("<rootDir>", ".")
                self._for_all |= self._resolve("", name) | self._resolve(posixpath.dirname(path), name)
        self._for_all -= configs.keys()
        self._imports: dict[str, set[str]] = {}
        self._reaches: dict[str, set[str]] = {}

    def related(self, tests: Collection[str], path: str, changed: bytes) -> list[str] | None:
        """The test files that a change to `path` can affect, or None if that may be all."""
        texts = (self._text(path), changed.decode(errors="replace"))
        if self._shares_state or any(_GLOBAL_TYPES.search(text) or not _EXPORTS.search(text) for text in texts):
            return None
        if not any(path in self._reach(test) for test in tests):
            return None  # it may be loaded in a way that is not known here
        return sorted(test for test in tests if {path, _ANYTHING} & self._reach(test))

    def followed(self, tests: Collection[str]) -> list[str]:
        """The test files whose imports can all be followed."""
        return [] if self._shares_state else [test for test in tests if _ANYTHING not in self._reach(test)]

    def _reach(self, test: str) -> set[str]:
        if test not in self._reaches:
            self._reaches[test] = self._closure([test, *self._for_all])
        return self._reaches[test]

    def _closure(self, start: Iterable[str]) -> set[str]:
        found, pending = set(), list(start)
        while pending:
            if (path := pending.pop()) not in found:
                found.add(path)
                if path not in self._imports:
                    self._imports[path] = self._read_imports(path)
                pending += self._imports[path]
        return found

    def _read_imports(self, path: str) -> set[str]:
        if path.endswith((".json", ".css")):
            return set()
        if not path.endswith(SUFFIXES) or path not in self._contents or _UNFOLLOWABLE.search(self._text(path)):
            return {_ANYTHING}
        found = set()
        # The examples in doc comments often import the package by its own name.
        for specifier in _SPECIFIER.findall(re.sub(r"(?m)^\s*\* (?!as\b).*$", "", self._text(path))):
            package = "/".join(specifier.removeprefix("node:").split("/")[: 2 if specifier.startswith("@") else 1])
            if specifier.startswith("."):
                found |= self._resolve(posixpath.dirname(path), specifier) or {_ANYTHING}
            elif package not in self._packages and package not in _HARMLESS:
                found.add(_ANYTHING)
        return found

    def _resolve(self, folder: str, specifier: str) -> set[str]:
        path = posixpath.normpath(posixpath.join(folder, specifier))
        stems = (path, _stem(path), posixpath.normpath(f"{path}/index"))
        return {each for stem in stems for each in self._by_stem.get(stem, ())}

    def _text(self, path: str) -> str:
        return self._contents[path].decode(errors="replace")


def _stem(path: str) -> str:
    return re.sub(r"(\.d)?\.([cm]?[jt]sx?|json)$", "", path)


def _test_scripts(manifest: Mapping[str, object]) -> list[object]:
    return [script for script in table(manifest, "scripts").values() if re.search("jest|vitest", str(script))]
