"""What the worker found in the intact project, and whether changes can be judged against that."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ci_eval.errors import SetupError
from ci_eval.toolchains.base import IntactRun, Project


@dataclass(frozen=True)
class Survey:
    problem: str = ""  # why there is nothing else but a log
    log: str = ""
    passing: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    uncollected: tuple[str, ...] = ()
    seconds: float = 0.0
    loaded: tuple[str, ...] = ()
    copies: dict[str, str] = field(default_factory=dict)  # files that were imported from elsewhere, and from where
    unmapped: str = ""  # why the shortcuts are off
    data: dict[str, Any] = field(default_factory=dict)

    def as_intact_run(self, project: Project, import_path: list[str]) -> IntactRun:
        if self.problem:
            kind = WrongImports if "ModuleNotFoundError" in self.log else SetupError
            advice = "see the log, and give `setup_commands` or `runner_extra_args` under which its tests pass"
            raise kind(f"{project.name} cannot be tested intact: {self.problem}; {advice}", self.log)
        _check_imports(project, self)
        notes = []
        if self.uncollected:
            notes.append(f"pytest cannot collect {', '.join(self.uncollected[:3])} even in the intact project.")
        if self.unmapped:
            notes.append(f"The whole suite runs for each answer, which is slow, because {self.unmapped}.")
        return IntactRun(
            passing=self.passing,
            failing=self.failing,
            flaky=self.flaky,
            seconds=self.seconds,
            notes=tuple(notes),
            data={**self.data, "import_path": import_path},
        )


class WrongImports(SetupError):
    """Another path for imports may mend this."""


def _check_imports(project: Project, found: Survey) -> None:
    """Every hole would pass if the tests used another copy of the source."""
    prefix = project.src_path.strip("/").removeprefix(".")
    loaded = [path for path in found.loaded if path.startswith(prefix)]
    for path, copy in found.copies.items():
        if path.startswith(prefix) and path not in loaded:
            raise WrongImports(
                f"the tests of {project.name} import {copy} in place of {path}, so they would not see a hole; "
                "install the project with `pip install -e .`"
            )
    test_map = found.data["map"]
    if not loaded and test_map and test_map["anywhere"] == "0":
        raise WrongImports(
            f"the tests of {project.name} import nothing from {project.src_path or 'it'}, so they would not see a "
            "hole; check `src_path`, and install the project with `pip install -e .`"
        )
    if not found.passing:
        raise SetupError(f"no test of {project.name} passes in every run; mend or deselect its flaky tests")
