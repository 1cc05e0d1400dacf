"""A repository's task as a folder in Harbor's layout, and back.

The Dockerfile and the scripts let any harness run it. While they are as written, ci-eval instead puts the intact
project together again, so that all tasks of one repository share one set-up and the project's own judge.
"""

from __future__ import annotations

import json
import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import replace

from ci_eval.cache import unordered_digest
from ci_eval.config.section import Options, Section
from ci_eval.config.tree import File
from ci_eval.sandbox.containers import DEFAULT_IMAGE
from ci_eval.sandbox.services import beside_services
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.repository_task import JudgedProject, RepositoryTask, split_tests
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.pytest.arguments import pytest_arguments
from ci_eval.toolchains.pytest.recipe import python_of
from ci_eval.toolchains.wrappers import INSTALLED

_KEY = "ci-eval"
_SCRIPTS = ("environment/Dockerfile", "tests/", "solution/solve.sh", "solution/files/")
_COMMANDS = {
    "cargo": "cargo test --offline",
    "vitest": "npx vitest run",
    "jest": "npx jest",
    "mocha": "npx mocha",
    "node:test": "node --test",
    "maven": "mvn --offline test",
    "gradle": "gradle --offline test",
    "go": "go test ./...",
}
_ADD_PACKAGE = 'add_package() { apt-get update && apt-get install -y --no-install-recommends "$@"; }; '
_TEST_SCRIPT = """#!/bin/bash
if [ -d /tests/files ]; then cp -R /tests/files/. .; fi
if [ -d /tests/append ]; then
  (cd /tests/append && find . -type f) | while read -r path; do cat "/tests/append/$path" >> "$path"; done
fi
mkdir -p /logs/verifier
if {command}; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt
"""


class TaskOrigin(Options):
    """`[metadata.ci-eval]` of a task.toml."""

    scripts: str  # a hash
    repository: str
    kind: str
    src_path: str
    options: str  # JSON, as TOML has no null
    broken: tuple[str, ...]
    hidden: tuple[str, ...]


def files_of(task: RepositoryTask) -> list[File]:
    source, edits, solution = task.source, task.assignment.edits, task.solution()
    removals = "".join(f"rm -f -- {shlex.quote(path)}\n" for path, file in solution.items() if not file)
    among_code = [path for path in task.hidden if not source.is_test(path)]
    solve = f"#!/bin/bash\n{'cp -R /solution/files/. .' if any(solution.values()) else ''}\n{removals}"
    files = [
        File("instruction.md", task.instruction.encode()),
        File("environment/Dockerfile", _dockerfile(source).encode()),
        *_under("environment/project", {**source.files, **edits}.values()),
        *_under("environment/setup", (file for file in source.recipe.files if file != source.files.get(file.path))),
        File("solution/solve.sh", solve.encode(), executable=True),
        *_under("solution/files", solution.values()),
        *_under("solution/intact", map(source.files.get, edits)),
        File("tests/test.sh", _TEST_SCRIPT.format(command=_test_command(task)).encode(), executable=True),
        *_under("tests/files", (source.files[path] for path in task.hidden if path not in among_code)),
        *_under("tests/append", (File(path, split_tests(path, source.files[path].data)[1]) for path in among_code)),
    ]
    origin = TaskOrigin(
        scripts=_scripts_digest(files),
        repository=source.project.name,
        kind=task.kind,
        src_path=source.project.src_path,
        options=source.project.options.model_dump_json(exclude_defaults=True),
        broken=tuple(task.fault),
        hidden=task.hidden,
    )
    table = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in origin.model_dump().items())
    settings = f'schema_version = "1.4"\n\n[metadata]\ncategory = "{task.kind}"\n\n[metadata.{_KEY}]\n{table}'
    return [*files, File("task.toml", settings.encode())]


def origin_of(folder: TaskFolder) -> TaskOrigin | None:
    """None unless ci-eval wrote it, and neither its scripts nor how it runs were edited."""
    if folder.settings.model_fields_set - {"metadata", "checks"}:
        return None
    given = folder.settings.metadata.get(_KEY)
    if not isinstance(given, dict) or given.get("scripts") != _scripts_digest(folder.files.values()):
        return None
    return Section.from_value(given, f"{folder.path}/task.toml").parse(TaskOrigin)


def intact_project(folder: TaskFolder, origin: TaskOrigin) -> Project:
    files = {file.path: file for file in folder.below("environment/project") if file.path not in origin.broken}
    files |= {file.path: file for file in folder.below("solution/intact")}
    place = f"{folder.path}/task.toml"
    options = Section.from_yaml(origin.options.encode(), place).parse(ProjectOptions)
    if missing := [path for path in origin.hidden if path not in files]:
        raise Section.from_value(None, place).error(f"solution/intact/{missing[0]} is missing; generate the task again")
    ordered = tuple(file for _, file in sorted(files.items()))
    return Project(name=origin.repository, files=ordered, options=options, src_path=origin.src_path)


def task_of(folder: TaskFolder, origin: TaskOrigin, source: JudgedProject) -> RepositoryTask:
    shown = {file.path: file.data for file in folder.below("environment/project")}
    return RepositoryTask(
        id=folder.path,
        kind=origin.kind,
        instruction=folder.instruction,
        source=source,
        fault={path: shown.get(path) for path in origin.broken},
        hidden=origin.hidden,
        visible_tests={path: shown[path] for path in origin.hidden if path in shown and source.is_test(path)},
    )


def _under(folder: str, files: Iterable[File | None]) -> list[File]:
    return [replace(file, path=f"{folder}/{file.path}") for file in files if file]


def _scripts_digest(files: Iterable[File]) -> str:
    scripts = (file for file in files if file.path.startswith(_SCRIPTS) and "__pycache__" not in file.path)
    return unordered_digest({file.path: file.data for file in scripts})[:32]


def _dockerfile(source: JudgedProject) -> str:
    recipe = source.recipe
    env = {"CI_EVAL_ROOT": "/app", "CI_EVAL_SCRATCH": "/tmp", "HOME": "/home/task", **recipe.env}
    has_more = any(file != source.files.get(file.path) for file in recipe.files)
    lines = [
        f"FROM {recipe.image or recipe.default_image or DEFAULT_IMAGE}",
        *(f"ENV {name}={json.dumps(value, ensure_ascii=False)}" for name, value in env.items()),
        'RUN mkdir -p "$HOME"',
        *(f"RUN {json.dumps(('sh', '-c', _ADD_PACKAGE + each.script))}" for each in recipe.system_packages),
        "WORKDIR /app",
        "COPY project/ ./",
        *["COPY setup/ ./"] * has_more,
        *(f"RUN {json.dumps(command)}" for command in (*recipe.commands, *recipe.offline_commands)),
        'RUN chmod -R a+rwX "$HOME"',  # tools keep their caches there, and the tests may run as another user
    ]
    return "\n".join(lines) + "\n"


def _test_command(task: RepositoryTask) -> str:
    options, command = task.source.project.options, _runner_command(task)
    if options.workdir:
        command = shlex.join(("sh", "-c", f"cd ./{shlex.quote(options.workdir)} && {command}"))
    return f"{shlex.join(beside_services((), keep=False))} {command}" if options.services else command


def _runner_command(task: RepositoryTask) -> str:
    project, intact = task.source.project.in_workdir, task.source.judge.intact
    options = project.options
    runner = task.source.toolchain.runner
    if runner == "pytest":
        left_out = [f"--deselect={test}" for test in (*intact.failing, *intact.flaky)]
        left_out += [f"--ignore={path}" for path in intact.unloaded]
        python = python_of(options)
        if options.workdir and "/" in python:
            python = posixpath.join("/app", task.source.recipe.env.get(INSTALLED, ""), python)
        return shlex.join((python, "-m", "pytest", *pytest_arguments(project), *left_out))
    if options.runner_command and options.runner_args is not None:
        return shlex.join((options.runner_command, *options.runner_args, *options.runner_extra_args))
    return f"{_COMMANDS.get(runner, options.runner_command)} {shlex.join(options.runner_extra_args)}".strip()
