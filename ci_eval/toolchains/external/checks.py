"""What a Node.js project runs besides its test runner that can tell a wrong answer, such as a check of types."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from ci_eval.toolchains.declared import table
from ci_eval.toolchains.external.scripts import Package, tested_packages
from ci_eval.toolchains.external.workspace import Workspace

_START = r"(?:(?:npx|yarn|pnpm|pnpm exec|cross-env|\w+=\S+) +)*"
_COMPILER = re.compile(
    rf"{_START}(?:tsc|vue-tsc|tsgo|svelte-check|flow check)(?= |$)(?!.* (?:-w|--watch|--clean|--init)\b)"
)
_TEST_OF_TYPES = re.compile(rf"{_START}(?:tsd|tstyche)(?= |$)")
_VITEST_TYPES = re.compile(r"\bvitest\b.* (?:--)?typecheck\b")
_VITEST_CHECK = "vitest run --typecheck.only"
_CHECKING_SCRIPT = re.compile(r"type|check|lint|tsc|test")


def checks_of(workspace: Workspace, runner: str) -> list[tuple[Package, str]]:
    """Each is a command for a shell in its package's folder."""
    root = workspace.root
    tested = {each.folder for each in tested_packages(root.files)}
    has_root_compiler = bool(_compilers(root))
    found = []
    for package in (root, *workspace.members):
        commands = _compilers(package)
        is_covered = has_root_compiler or (package is root and workspace.members)
        if not commands and not is_covered and _has_typescript(package, root):
            commands = ["tsc --noEmit"]
        steps = _steps(package, filter(_CHECKING_SCRIPT.search, package.scripts))
        commands += filter(_TEST_OF_TYPES.match, steps)
        commands += [_VITEST_CHECK] * any(map(_VITEST_TYPES.search, steps))
        if package.folder in tested:
            commands += package.steps_after_runner()
            commands = [each for each in commands if each not in package.kept_steps(runner)]
        found += [(package, each) for each in dict.fromkeys(commands)]
    return found


def kind_of(check: str) -> str:
    """The program, if the check does no more than have tsc look for errors."""
    return "vitest" if check == _VITEST_CHECK else "tsc" if re.fullmatch(r"tsc( [\w./=-]+)*", check) else ""


def _compilers(package: Package) -> list[str]:
    """Those of the first kind of script that has any, as a build often compiles the same files several times."""
    kinds = (["test"], filter(_CHECKING_SCRIPT.search, package.scripts), ["build"])
    return next(filter(None, ([*filter(_COMPILER.match, _steps(package, names))] for names in kinds)), [])


def _steps(package: Package, scripts: Iterable[str]) -> list[str]:
    return [step for name in scripts for _, step in package.steps(name)]


def _has_typescript(package: Package, root: Package) -> bool:
    declared = (table(each.manifest, kind) for each in (package, root) for kind in ("dependencies", "devDependencies"))
    return posixpath.join(package.folder, "tsconfig.json") in package.files and any(
        "typescript" in each for each in declared
    )
