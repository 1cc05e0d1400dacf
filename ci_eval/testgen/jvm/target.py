"""A Maven project as a target of the optimizer."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib.resources import files
from typing import TYPE_CHECKING

from ci_eval.cache import digest
from ci_eval.config.tree import File
from ci_eval.context import RunContext
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.pool import Pool
from ci_eval.sources import Snapshot
from ci_eval.testgen.jvm.classes import JavaClass, find_classes
from ci_eval.testgen.jvm.machine import Machine
from ci_eval.testgen.jvm.session import JavaSession
from ci_eval.testgen.jvm.syntax import JavaSyntax
from ci_eval.toolchains.maven import DEFAULT_IMAGE
from ci_eval.worker.testgen.jvm.layout import CLASSPATH_FILE, TOOLS

if TYPE_CHECKING:
    from ci_eval.testgen.options import TargetOptions

_MAVEN = ("mvn", "--batch-mode", "--no-transfer-progress")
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
        self._recipe = make_recipe(snapshot, repository)
        self._machines = Pool(lambda: Machine(context.sandbox.start(context.sandbox.prepare(self._recipe))))

    @cached_property
    def identity(self) -> str:
        return digest(self._context.sandbox.identify(self._recipe), self._snapshot.src_path)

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
        with self._machines.lease() as machine:
            yield JavaSession(machine, self._classes[module], tests)

    def close(self) -> None:
        self._machines.close()

    @cached_property
    def _classes(self) -> dict[str, JavaClass]:
        return find_classes(self._snapshot.files)


def make_recipe(snapshot: Snapshot, repository: TargetOptions) -> Recipe:
    home = files("ci_eval.worker.testgen.jvm")
    sources = {f"{TOOLS}/cieval/{each.name}": each for each in home.joinpath("cieval").iterdir()}
    tools = {f"{TOOLS}/pom.xml": home.joinpath("pom.xml"), **dict(sorted(sources.items()))}
    variables = {name: value for name, _, value in (entry.partition("=") for entry in repository.env)}
    # Each of these JVMs lives for seconds, in which the optimising compiler costs more than it saves.
    options = f"-Duser.home=${{HOME}} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC {variables.get('MAVEN_OPTS', '')}"
    javac = f"javac -J-XX:TieredStopAtLevel=1 --release 17 -proc:none -cp '{TOOLS}/lib/*' -d {TOOLS}/classes"
    return Recipe(
        name=snapshot.name,
        files=(*snapshot.files, *(File(path, each.read_bytes()) for path, each in tools.items())),
        commands=(
            *((program, *arguments) for program, arguments in repository.setup_commands or ()),
            (
                *_MAVEN,
                *_SKIPPED,
                "test-compile",
                f"{_DEPENDENCY}:build-classpath",
                f"-Dmdep.outputFile={CLASSPATH_FILE}",
            ),
            (*_MAVEN, "--file", f"{TOOLS}/pom.xml", f"{_DEPENDENCY}:copy-dependencies", "-DoutputDirectory=lib"),
            (*shlex.split(javac), *sorted(sources)),
        ),
        env=variables | {"MAVEN_OPTS": options},
        image=repository.image,
        default_image=DEFAULT_IMAGE,
    )


def open_target(snapshot: Snapshot, repository: TargetOptions, context: RunContext) -> JavaTarget:
    return JavaTarget(snapshot, repository, context)
