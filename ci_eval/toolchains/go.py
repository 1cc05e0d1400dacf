"""Go, with `go test`."""

from __future__ import annotations

import posixpath
import re
from typing import Any

from ci_eval.languages.layout import is_aside, is_under
from ci_eval.sandbox.base import OWN_FOLDER, Recipe, titled
from ci_eval.toolchains.base import IntactRun, Project
from ci_eval.toolchains.declared import file_text
from ci_eval.toolchains.external.builder import Builder
from ci_eval.toolchains.external.toolchain import ExternalToolchain
from ci_eval.toolchains.runtimes import with_runtime
from ci_eval.toolchains.version_files import pins
from ci_eval.toolchains.versions import (
    Declaration,
    Force,
    Runtime,
    Version,
    choose_version,
    dotted,
    parse_version,
)

# From 1.21 on, Go's releases are in its module proxy, and `go.mod` is a limit that it enforces.
GO = Runtime(name="go", title="Go", package="go", probe=("go", "version"), usual=(1, 25), oldest=(1, 21))
# The official image keeps these outside HOME, where nothing is put back after an answer.
_ENV = {"GOPATH": "${HOME}/go", "GOCACHE": "${HOME}/.cache/go-build", "GOFLAGS": "-modcacherw -buildvcs=false"}
# Builds the tests and starts none. A package that does not build is the reference run's to report.
# Before 1.16, Go completed go.mod and go.sum by itself, so a project of that time may never have committed all of them.
_PREPARE = f"""notes=$PWD/{OWN_FOLDER}/notes.txt
cd "$0" && go=$1 && shift && "$go" mod download || exit
if [ ! -d vendor ] && "$go" list -deps -test ./... 2>&1 | grep -q -e 'missing go.sum entry' -e 'go.mod needed'; then
  "$go" list -mod=mod -deps -test ./... >/dev/null && mkdir -p "${{notes%/*}}" &&
  echo 'its go.sum or go.mod is stale, so set-up completed a copy; commit what `go mod tidy` writes.' >> "$notes"
fi
"$go" test -exec=true "$@" ./... || true"""


class Go(ExternalToolchain):
    runner = "go"
    language = "go"

    def detect(self, project: Project) -> bool:
        return bool(_modules(project))

    def recipe(self, project: Project) -> Recipe:
        options = project.options
        go = (options.runner_command or "go", *options.runner_extra_args)
        prepare = [
            titled("building it with Go", "sh", "-c", _PREPARE, f"./{folder}", *go) for folder in _modules(project)
        ]
        least, path = _least_version(project)
        # Later versions build what earlier ones did, so a project that names a very old one gets the newest.
        line = least[:2] if least >= GO.oldest else None
        choice = choose_version(GO, [Declaration(f">={dotted(least)}", path, Force.LIMIT)], line)
        recipe = self.make_recipe(project, prepare, _ENV, f"golang:{dotted(line or (1,))}-bookworm")
        return recipe if options.runner_command else with_runtime(recipe, choice)

    def settings(self, project: Project) -> dict[str, Any]:
        return {
            "module": "go",
            "program": project.options.runner_command or "go",
            "extra": project.options.runner_extra_args,
            "modules": _modules(project),
            "env": {"GOPROXY": "off"},
        }

    def shortcuts_to_verify(self, project: Project, learned: Any) -> dict[str, Any]:
        return {"cached": True}

    def with_coverage(self, project: Project, intact: IntactRun, builder: Builder) -> IntactRun:
        """A test that fails may do so by a panic, after which its package reports no coverage."""
        failing, passing = (
            {test.partition(" > ")[2].partition("/")[0] for test in tests} for tests in (intact.failing, intact.passing)
        )
        skipped = sorted(filter(str.isidentifier, failing - passing))
        outcome = builder.run({}, shortcuts={"coverage": True, "skipped": skipped})
        lines = outcome.learned if outcome.learned and outcome.passed.issuperset(intact.passing) else {}
        return intact.model_copy(update={"unreached": {path: frozenset(each) for path, each in lines.items()}})


def _least_version(project: Project) -> tuple[Version, str]:
    """The highest that the project names, and the file that does."""
    paths = ("go.work", *(posixpath.join(folder, "go.mod") for folder in _modules(project)))
    pattern = r"(?m)^(?:go\s+|toolchain\s+go)(1\.\d{1,3}(?:\.\d{1,3})?)"
    named = [(each, path) for path in paths for each in re.findall(pattern, file_text(project.contents, path))]
    named += [(each.text.split()[0], each.path) for each in pins(project, GO)]
    return max(((parse_version(each), path) for each, path in named), default=((), ""))


def _modules(project: Project) -> dict[str, str]:
    """The path of each module to test, by its folder: those of a workspace, or the root's, or else all."""
    files = project.contents
    folders = [posixpath.dirname(path) for path in files if posixpath.basename(path) == "go.mod"]
    if "go.work" in files:
        words = re.sub(r"//.*", "", files["go.work"].decode(errors="replace")).split()
        folders = [each for each in folders if (each or ".") in map(posixpath.normpath, words)]
    elif holding := [each for each in folders if is_under(project.src_path, each)]:
        folders = [max(holding, key=len)]
    found = {}
    for folder in (each for each in folders if not is_aside(each) or is_under(project.src_path, each)):
        name = re.search(rb'(?m)^module\s+"?([^\s"]+)', files[posixpath.join(folder, "go.mod")])
        found[folder] = name[1].decode(errors="replace") if name else ""
    return found


TOOLCHAIN = Go()
