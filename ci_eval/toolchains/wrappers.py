"""Toolchains around another, for the options that are the same whatever the runner."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ci_eval.config.tree import File
from ci_eval.languages.layout import MANIFESTS, is_under
from ci_eval.sandbox.base import OWN_FOLDER, Channel, Command, Completed, Dependencies, Job, Recipe, wrapped
from ci_eval.toolchains.base import FileEdit, IntactRun, Judgement, Project, Session, Toolchain
from ci_eval.toolchains.declared import is_listed, table
from ci_eval.toolchains.external.scripts import Package
from ci_eval.toolchains.pytest.manifest import Manifest
from ci_eval.toolchains.services import equip
from ci_eval.worker.core.changes import FileChanges
from ci_eval.worker.toolchains.runtimes.install import FAILURE_FILE

INSTALLED = "CI_EVAL_INSTALLED"  # the folder that set-up ran in, if that is not the root
_READ_IN_ROOT = tuple(f"{OWN_FOLDER}/{name}" for name in ("notes.txt", "warnings.txt", FAILURE_FILE))
# The folder has links to those files, and a broken link stops a runner that searches the tree for tests.
_ENTER = (
    f'mkdir -p {OWN_FOLDER} && touch {" ".join(_READ_IN_ROOT)} && cd "./$0" && '
    'export CI_EVAL_TOP="$CI_EVAL_ROOT" CI_EVAL_ROOT="$PWD" && exec "$@"'
)
# Versions of runtimes are often declared once for a whole repository.
_INHERITED = re.compile(r"\.[\w.-]*versions?|\.nvmrc|\.sdkmanrc|\.?mise\.toml|\.github/workflows/[^/]+")
_PROJECT_FILES = (*MANIFESTS, "requirements.txt", "Pipfile")
_STEERING = re.compile(r"package\.json|pnpm-workspace\.yaml|\.npmrc|\.yarnrc.*|pyproject\.toml|uv\.toml")


@dataclass(frozen=True)
class _Wrapper:
    inner: Toolchain

    @property
    def runner(self) -> str:
        return self.inner.runner

    @property
    def language(self) -> str:
        return self.inner.language

    def detect(self, project: Project) -> bool:
        return self.inner.detect(project.in_workdir)


class Equipped(_Wrapper):
    """With the project's system packages and services."""

    def recipe(self, project: Project) -> Recipe:
        return equip(self.inner.recipe(project), project.options)

    def decide(self, project: Project, intact: IntactRun, edit: FileEdit, *, fail_fast: bool) -> Judgement | None:
        return self.inner.decide(project, intact, edit, fail_fast=fail_fast)

    def open(self, job: Job, project: Project) -> Session:
        return self.inner.open(job, project)


class InWorkdir(_Wrapper):
    """The other sees `workdir` as the root. The rest of the repository lies around it, as in a checkout."""

    def recipe(self, project: Project) -> Recipe:
        return recipe_in_workdir(self.inner.recipe, project, self.language)

    def decide(self, project: Project, intact: IntactRun, edit: FileEdit, *, fail_fast: bool) -> Judgement | None:
        path = _from_workdir(edit.path, project)
        if path.startswith("../"):
            return None
        return self.inner.decide(project.in_workdir, intact, replace(edit, path=path), fail_fast=fail_fast)

    def open(self, job: Job, project: Project) -> Session:
        moved = job_in_workdir(job, project, self.language)
        return _SessionInWorkdir(self.inner.open(moved, project.in_workdir), project)


def recipe_in_workdir(make: Callable[[Project], Recipe], project: Project, language: str) -> Recipe:
    """`make` is given the folder that the project is installed from."""
    if project.in_workdir is project or _is_installed_from_root(project, language):
        return make(project)
    own, folder = project.in_workdir, str(project.options.workdir)
    inherited = [file for file in project.files if _INHERITED.fullmatch(file.path) and file.path not in own.contents]
    recipe = make(replace(own, files=(*own.files, *inherited)))
    inside = [replace(file, path=f"{folder}/{file.path}") for file in recipe.files if file not in inherited]
    links = [
        File(f"{folder}/{path}", f"../{_from_workdir(path, project)}".encode(), is_link=True) for path in _READ_IN_ROOT
    ]
    moved = f"${{CI_EVAL_ROOT}}/{folder}"

    def entered(command: Command) -> Command:
        return wrapped(command, "sh", "-c", _ENTER, folder)

    if lower := recipe.dependencies:
        paths = {f"{folder}/{path}" for path in lower.paths} | {file.path for file in links}
        # An installer also looks for its settings, and for a workspace, in the folders above.
        above = (path for path in project.contents if is_under(posixpath.dirname(folder), posixpath.dirname(path)))
        is_steered = any(_STEERING.fullmatch(posixpath.basename(path)) for path in above)
        lower = None if is_steered else Dependencies(frozenset(paths), entered(lower.last_command))
    return replace(
        recipe,
        dependencies=lower,
        files=(*(file for file in project.files if not file.path.startswith(f"{folder}/")), *inside, *links),
        commands=tuple(map(entered, recipe.commands)),
        env={name: value.replace("${CI_EVAL_ROOT}", moved) for name, value in recipe.env.items()} | {INSTALLED: folder},
    )


def job_in_workdir(job: Job, project: Project, language: str) -> Job:
    """One of a `recipe_in_workdir`, with that folder as its root."""
    if project.in_workdir is project:
        return job
    return _JobInWorkdir(job, str(project.options.workdir), _is_installed_from_root(project, language))


def _is_installed_from_root(project: Project, language: str) -> bool:
    """A workspace has its lock file and its other members there. Go and Cargo look upwards by themselves."""
    folder, files = str(project.options.workdir), project.contents
    if project.options.setup is not None or language not in ("python", "typescript"):
        return False
    if not any(f"{folder}/{name}" in files for name in _PROJECT_FILES):
        return any(name in files for name in _PROJECT_FILES)
    if language == "python":
        return is_listed(folder, table(Manifest(files).pyproject, "tool", "uv", "workspace").get("members"))
    return any(each.folder == folder for each in Package(files).members())


def _from_workdir(path: str, project: Project) -> str:
    return posixpath.relpath(f"/{path}", f"/{project.options.workdir}")


@dataclass(frozen=True)
class _SessionInWorkdir:
    inner: Session
    project: Project

    def run_intact(self, on_progress: Callable[[str], None]) -> IntactRun:
        intact, top = self.inner.run_intact(on_progress), self.project.options.workdir
        folders = tuple(posixpath.normpath(f"{top}/{each}") for each in intact.folders or [""])
        return intact.model_copy(update={"folders": folders})

    def judge(self, intact: IntactRun, changes: FileChanges, *, exhaustive: bool = False, **manner: bool) -> Judgement:
        moved = {_from_workdir(path, self.project): data for path, data in changes.items()}
        is_unseen = any(path.startswith("../") for path in moved)  # the shortcuts know only the folder's own files
        return self.inner.judge(intact, moved, exhaustive=exhaustive or is_unseen, **manner)

    def close(self) -> None:
        self.inner.close()


class _JobInWorkdir:
    def __init__(self, job: Job, folder: str, is_installed_from_root: bool) -> None:
        self.root, self.scratch, self.tools = f"{job.root}/{folder}", job.scratch, job.tools
        self._job = job
        self._installed = job.root if is_installed_from_root else self.root
        self._env = {
            "CI_EVAL_ROOT": self.root,
            "CI_EVAL_TOP": job.root,
            "PATH": f"${{PATH}}:{job.root}/node_modules/.bin",
        }

    def put(self, files: Mapping[str, bytes], *, executable: bool = False) -> None:
        self._job.put({posixpath.join(self.root, path): data for path, data in files.items()}, executable=executable)

    def get(self, path: str, **limits: Any) -> bytes | None:
        return self._job.get(posixpath.join(self.root, path), **limits)

    def run(self, command: Sequence[str], *, env: Mapping[str, str] | None = None, **manner: Any) -> Completed:
        return self._job.run(command, env={**self._env, **(env or {})}, **manner)

    def spawn(self, module: str, *, python: str = "python3", env: Mapping[str, str] | None = None) -> Channel:
        python = posixpath.join(self._installed, python) if "/" in python else python
        return self._job.spawn(module, python=python, env={**self._env, **(env or {})})

    def close(self) -> None:
        self._job.close()
