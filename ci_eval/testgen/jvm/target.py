"""A Maven project as a target of the optimizer."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.resources import files
from typing import TYPE_CHECKING

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.context import RunContext
from ci_eval.sandbox.base import Job, Recipe
from ci_eval.sandbox.identity import judging_identity
from ci_eval.sources import Snapshot
from ci_eval.testgen.jvm.classes import JavaClass, find_classes
from ci_eval.testgen.jvm.client import JvmClient
from ci_eval.testgen.jvm.documents import documented_texts
from ci_eval.testgen.jvm.session import JavaSession
from ci_eval.testgen.jvm.syntax import JavaSyntax
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.maven import maven_command, maven_recipe
from ci_eval.toolchains.services import equip
from ci_eval.toolchains.versions import Declaration, Force
from ci_eval.toolchains.wrappers import job_in_workdir, recipe_in_workdir
from ci_eval.worker.testgen.jvm.layout import CLASSPATH_FILE, TOOLS

if TYPE_CHECKING:
    from ci_eval.testgen.options import TargetOptions

_NEEDED_JDK = Declaration(">=17", "the optimizer", Force.LIMIT)
_DEPENDENCY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
# Checks of licences and style would trip over our files, and say nothing about behaviour.
_SKIPPED = tuple(f"-D{name}.skip" for name in ("rat", "checkstyle", "license", "spotless.check", "enforcer"))


class JavaTarget:
    language = "java"
    framework = "JUnit 5"
    syntax = JavaSyntax()

    def __init__(self, snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> None:
        self._snapshot = snapshot
        self._context = context
        self._project = project = repository.project(snapshot)
        self._recipe = equip(recipe_in_workdir(_make_recipe, project, self.language), project.options)
        self.notes = project.notes

    @cached_property
    def identity(self) -> str:
        return digest(judging_identity(self._context.sandbox, self._recipe), self._snapshot.src_path)

    @cached_property
    def modules(self) -> Mapping[str, str]:
        return {
            name: each.path
            for name, each in self._classes.items()
            if each.functions and not each.is_test and self._snapshot.includes(each.path)
        }

    @contextmanager
    def session(self, module: str) -> Iterator[JavaSession]:
        tests = [each for each in self._classes.values() if each.is_test]
        with self._context.pool.lease(self._recipe, self._start) as jvm:
            yield JavaSession(jvm, self._classes[module], tests, self._documented)

    def _start(self, job: Job) -> JvmClient:
        return JvmClient(job_in_workdir(job, self._project, self.language))

    @cached_property
    def _documented(self) -> list[str]:
        return documented_texts(self._snapshot.files)

    @cached_property
    def _classes(self) -> dict[str, JavaClass]:
        inside = self._project.in_workdir
        folder = "" if inside is self._project else f"{inside.options.workdir}/"
        return {name: replace(each, path=folder + each.path) for name, each in find_classes(inside.files).items()}


def _make_recipe(project: Project) -> Recipe:
    home = files("ci_eval.worker.testgen.jvm")
    sources = {f"{TOOLS}/cieval/{each.name}": each for each in home.joinpath("cieval").iterdir()}
    tools = {f"{TOOLS}/pom.xml": home.joinpath("pom.xml"), **dict(sorted(sources.items()))}
    project = replace(project, files=(*project.files, *(File(path, each.read_bytes()) for path, each in tools.items())))
    maven = maven_command(project.options, "--no-transfer-progress")
    javac = f"javac -J-XX:TieredStopAtLevel=1 --release 17 -proc:none -cp '{TOOLS}/lib/*' -d {TOOLS}/classes"
    commands = (
        *filter(None, [project.options.build]),
        (*maven, *_SKIPPED, "test-compile", f"{_DEPENDENCY}:build-classpath", f"-Dmdep.outputFile={CLASSPATH_FILE}"),
        (*maven, "--file", f"{TOOLS}/pom.xml", f"{_DEPENDENCY}:copy-dependencies", "-DoutputDirectory=lib"),
        (*shlex.split(javac), *sorted(sources)),
    )
    return maven_recipe(project, commands, ("testgen.jvm", "services"), [_NEEDED_JDK])


def open_target(snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> JavaTarget:
    return JavaTarget(snapshot, repository, context)
