"""What the worker found in the intact project, and whether changes can be judged against that."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ci_eval.errors import SetupError
from ci_eval.languages.layout import describe_folders, is_under, source_folders
from ci_eval.toolchains.advice import check_most_tests_run, likely_fix
from ci_eval.toolchains.base import IntactRun, Project
from ci_eval.worker.toolchains.pytest.tables import Reach

_TEST = re.compile(rb"(?m)^\s*(?:async )?def test")
_LEFT_OUT_OF_ARCHIVE = (
    "its source distribution may leave out files that the tests need, so use a `github` or `git` source"
)
_LACKS_OWN_FILE = re.compile(r"(named|from) '(test|conftest)|FileNotFoundError|no known parent package")


@dataclass(frozen=True)
class Survey:
    problem: str = ""  # why there is nothing else but a log
    log: str = ""
    passing: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    uncollected: tuple[str, ...] = ()
    reasons: dict[str, str] = field(default_factory=dict)
    error: str = ""  # the first of a file that does not load, or else the commonest of the tests that fail
    seconds: float = 0.0
    loaded: tuple[str, ...] = ()
    copies: dict[str, str] = field(default_factory=dict)  # files that were imported from elsewhere, and from where
    unmapped: str = ""  # why the shortcuts are off
    data: dict[str, Any] = field(default_factory=dict)

    def as_intact_run(self, project: Project, import_path: list[str]) -> IntactRun:
        fix = _fix_for(project, self.error, self.log)
        if self.problem and not any(map(_TEST.search, project.contents.values())):
            fix = "give the folder that holds both the code and its tests as the source"
            if "PKG-INFO" in project.contents:
                fix = "its source distribution leaves them out, so use a `github` or `git` source"
            elif b"export-ignore" in project.contents.get(".gitattributes", b""):
                fix = "its archive may leave them out, so use a `git` source"
            raise SetupError(f"{project.name} has no tests ({self.problem}); {fix}", self.log)
        if self.problem:
            kind = WrongImports if "ModuleNotFoundError" in self.log else SetupError
            cause = f"{self.problem} ({self.error:.400})" if self.error else self.problem
            raise kind(f"{project.name} cannot be tested intact: {cause}; {fix}", self.log)
        _check_imports(project, self)
        lost = [path for path in project.contents if any(is_under(path, each) for each in self.uncollected)]
        unloaded = sum(len(_TEST.findall(project.contents[path])) for path in lost)
        counts = {"passing": len(self.passing), "failing": len(self.failing), "unloaded": unloaded}
        check_most_tests_run(project.name, **counts, error=self.error, fix=fix, log=self.log)
        notes = []
        if self.uncollected:
            hint = f"; {_LEFT_OUT_OF_ARCHIVE}" if fix == _LEFT_OUT_OF_ARCHIVE else ""
            notes.append(f"{project.name}: the files that do not load hold about {unloaded} tests{hint}.")
        if self.unmapped:
            notes.append(f"The whole suite runs for each answer, which is slow, because {self.unmapped}.")
        elif not self.data["map"]["is_watched"] and not project.options.services:
            notes.append(
                "Its modules hold too many objects to watch, so the whole suite runs for each answer that it reaches."
            )
        folders = source_folders(project.contents, "python")
        return IntactRun(
            passing=self.passing,
            failing=self.failing,
            flaky=self.flaky,
            unloaded=self.uncollected,
            reasons=self.reasons,
            folders=tuple(each for each in folders if any(is_under(path, each) for path in self.loaded)),
            has_shortcuts=not self.unmapped,
            seconds=self.seconds,
            notes=tuple(notes),
            data={**self.data, "import_path": import_path},
        )


class WrongImports(SetupError):
    """Another path for imports may fix this."""


def _fix_for(project: Project, error: str, log: str) -> str:
    if "PKG-INFO" in project.contents and _LACKS_OWN_FILE.search(error):
        return _LEFT_OUT_OF_ARCHIVE
    return likely_fix(error, log, project=project)


def _check_imports(project: Project, found: Survey) -> None:
    """Every hole would pass if the tests used another copy of the source."""
    folders = [project.src_path] if project.src_path else source_folders(project.contents, "python") or [""]

    def is_source(path: str) -> bool:
        return any(is_under(path, folder) for folder in folders)

    loaded = list(filter(is_source, found.loaded))
    for path, copy in found.copies.items():
        if is_source(path) and path not in loaded:
            raise WrongImports(
                f"the tests of {project.name} import {copy} in place of {path}, so they would not see a hole; "
                "install the project with `pip install -e .`"
            )
    test_map = found.data["map"]
    if not loaded and test_map and not Reach.from_json(test_map["reach"]).anywhere:
        raise WrongImports(
            f"the tests of {project.name} import nothing from {describe_folders(folders)}, so they would not see a "
            "hole; check `src_path`, and install the project with `pip install -e .`"
        )
    if not found.passing:
        raise SetupError(f"no test of {project.name} passes in every run; fix or deselect its flaky tests")
