"""A Python project as a target of the optimizer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.resources import files

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.sandbox.base import Job, Recipe, titled
from ci_eval.sandbox.identity import judging_identity
from ci_eval.sources import Snapshot
from ci_eval.testgen.options import TargetOptions
from ci_eval.testgen.python.session import TEST_FUNCTION, PythonSession
from ci_eval.testgen.python.syntax import PythonSyntax
from ci_eval.testgen.python.workers import ModuleWorkers, Scope
from ci_eval.testgen.target import Unusable
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.pytest.arguments import pytest_arguments
from ci_eval.toolchains.pytest.recipe import import_roots, python_of, python_recipe
from ci_eval.toolchains.services import equip
from ci_eval.toolchains.wrappers import job_in_workdir, recipe_in_workdir
from ci_eval.worker.testgen.python.mutmut_adapter import REQUIREMENT

_PACKAGES = ("pytest>=8", "coverage>=7.10,<8", "hypothesis>=6.100", "libcst>=1.9", "ruff>=0.4")
_NOT_LIBRARY = re.compile(r"(^|/)(tests?/|docs/|\.|test_[^/]*$|[^/]*_test\.py$|(conftest|setup|noxfile|__main__)\.py$)")
_UNITTESTS_NAMES = re.compile(r"(^|/)(test[^/]*|[^/]*_tests)\.py$")
# With the project's Python first on the path, as when a hole is judged.
_BUILD = (
    'export PATH="$(cd "$(dirname "$0")" && pwd):$PATH"; '
    + 'cd "${CI_EVAL_TOP:-$CI_EVAL_ROOT}/$1" && shift && exec "$@"'
)
_IMPORTS_FROM = re.compile(rb"^from (\w+\.[\w.]+) import ", re.MULTILINE)
_DEFINES = re.compile(rb"^[ \t]*(async[ \t]+)?def[ \t]", re.MULTILINE)


class PythonTarget:
    language = "python"
    framework = "pytest"
    syntax = PythonSyntax()

    def __init__(self, snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> None:
        self._whole = whole = repository.project(snapshot)
        self._project = whole.in_workdir
        self._folder = "" if self._project is whole else f"{whole.options.workdir}/"
        self._snapshot = snapshot
        self._context = context
        self._recipe = equip(recipe_in_workdir(_make_recipe, whole, self.language), whole.options)
        self._arguments = pytest_arguments(self._project)
        self._guessed = sorted(whole.options.variables.keys() - {*repository.variables, "DJANGO_SETTINGS_MODULE"})
        self.notes = whole.notes

    def _start(self, job: Job) -> ModuleWorkers:
        job, python = job_in_workdir(job, self._whole, self.language), python_of(self._project.options)
        return ModuleWorkers(job, python, self._arguments, self._folder, self._context.cache)

    @cached_property
    def identity(self) -> str:
        return digest(
            judging_identity(self._context.sandbox, self._recipe),
            self._snapshot.src_path,
            self._folder,
            self._arguments,
        )

    @cached_property
    def modules(self) -> Mapping[str, str]:
        paths = {name: self._folder + path for name, path in self._all_modules.items()}
        return {name: path for name, path in paths.items() if self._snapshot.includes(path)}

    @cached_property
    def _all_modules(self) -> Mapping[str, str]:
        """With paths from `workdir`."""
        roots = [f"{root}/".removeprefix("./") for root in _import_roots(self._project)]
        found = {}
        for path, data in self._project.contents.items():
            if path.endswith(".py") and _DEFINES.search(data):
                inner = path.removeprefix(next((root for root in roots if path.startswith(root)), ""))
                parts = inner.removesuffix(".py").removesuffix("/__init__").split("/")
                if (
                    all(map(str.isidentifier, parts))
                    and not _NOT_LIBRARY.search(inner)
                    and not _holds_tests(inner, data)
                ):
                    found[".".join(parts)] = path
        return found

    def session(self, module: str) -> AbstractContextManager[PythonSession]:
        return self._session(Scope({module: self._all_modules[module]}, {}))

    def package_session(self, modules: Sequence[str], *, reads_tests: bool) -> AbstractContextManager[PythonSession]:
        tops = {name.partition(".")[0] for name in modules}
        others = {name: path for name, path in self._all_modules.items() if name.partition(".")[0] in tops}
        measured = {name: others.pop(name) for name in modules}
        return self._session(Scope(measured, others, reads_tests))

    @contextmanager
    def _session(self, scope: Scope) -> Iterator[PythonSession]:
        maker = files("ci_eval.worker.testgen.python").joinpath("mutmut_adapter.py").read_bytes()
        keys = {name: digest(maker, name, self._project.contents[path]) for name, path in scope.modules.items()}
        with self._context.pool.lease(self._recipe, self._start) as workers:
            try:
                worker = workers.worker(scope, keys)
            except Unusable as error:
                refusal = error  # the job itself is sound, so it is kept
            else:
                yield PythonSession(worker, self._project, self._guessed, exhaustive=self._context.options.exhaustive)
                return
        raise refusal


def _make_recipe(project: Project) -> Recipe:
    options, python = project.options, python_of(project.options)
    # An interpreter that is used as it stands must already have the tools.
    is_given = options.runner_command and options.setup == ()
    recipe = python_recipe(project, () if is_given else _PACKAGES)
    commands = list(recipe.commands)
    if not is_given:  # making mutants takes only libcst; mutmut's terminal interface would only slow the set-up
        install = ("-m", "pip", "install", "--disable-pip-version-check", "--no-deps", REQUIREMENT)
        commands.append(titled("installing mutmut", python, *install))
    if options.build:
        commands.append(titled("building it", "sh", "-c", _BUILD, python, options.workdir or ".", *options.build))
    return replace(recipe, commands=tuple(commands), workers=("testgen.python", "toolchains.pytest", "services"))


def _import_roots(project: Project) -> list[str]:
    """Also a folder such as `apps`, which the project puts on the path itself, if its imports show that."""
    folder = project.src_path.strip("/")
    sources = [
        data for path, data in project.contents.items() if path.startswith(f"{folder}/") and path.endswith(".py")
    ]
    imported = {each.decode().replace(".", "/") for data in sources for each in _IMPORTS_FROM.findall(data)}
    own = folder.rpartition("/")[2] + "/"
    is_root = any(f"{folder}/{each}.py" in project.contents for each in imported)
    is_package = f"{folder}/__init__.py" in project.contents or any(each.startswith(own) for each in imported)
    return [folder] * (is_root and not is_package) + import_roots(project)


def _holds_tests(path: str, data: bytes) -> bool:
    """unittest and Django look for tests under these names, but a library may have such a module too."""
    return bool(_UNITTESTS_NAMES.search(path) and TEST_FUNCTION.search(data) and b"assert" in data)


def open_target(snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> PythonTarget:
    return PythonTarget(snapshot, repository, context)
