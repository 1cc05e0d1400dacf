"""Java, with Maven and JUnit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ci_eval.sandbox.base import Command, Recipe, titled
from ci_eval.toolchains.base import FileEdit, IntactRun, Project, ProjectOptions
from ci_eval.toolchains.external.syntax import differs_only_in_bodies
from ci_eval.toolchains.external.toolchain import WORKERS, ExternalToolchain, Shortcuts
from ci_eval.toolchains.jdk import build_text, choose_jdk, find_in_build_files, image_line, with_jdk
from ci_eval.toolchains.runtimes import with_runtime
from ci_eval.toolchains.versions import Declaration, Force, Runtime, VersionChoice, choose_version

MAVEN = Runtime(name="maven", title="Maven", package="maven", probe=("mvn", "--version"), usual=(3, 9), oldest=(3, 5))
_LEVEL = r"<(?:java\.version|(?:maven\.compiler\.)?(?:release|source|target))>\s*"
# With failures ignored, every module is tested, and a failing status means that the build itself failed.
_TEST = ("test", "-Dmaven.test.failure.ignore=true")
_FAILSAFE = "failsafe:integration-test"
_INTEGRATION_TEST = re.compile(r"src/test/.*/(IT\w*|\w*IT|\w*ITCase)\.java$")
# A check of style, licences, dependencies or coverage must not decide a hole.
_CHECKS = (
    "checkstyle",
    "spotless.check",
    "spotless.apply",
    "pmd",
    "cpd",
    "spotbugs",
    "rat",
    "license",
    "fmt",
    "formatter",
    "impsort",
    "spring-javaformat",
    "jacoco",
    "cyclonedx",
    "maven.gitcommitid",
)
_NO_CHECKS = tuple(f"-D{name}.skip=true" for name in _CHECKS)
# Java does not read HOME, and Maven's own JVM ends before the optimising compiler pays off.
# Without that compiler, javac needs more stack for a long expression.
_MAVEN_OPTS = "-Duser.home=${HOME} -XX:TieredStopAtLevel=1 -Xss16m"


def maven_command(options: ProjectOptions, *arguments: str) -> Command:
    """Add `--offline` in a job."""
    return (options.runner_command or "mvn", "--batch-mode", *_NO_CHECKS, *arguments, *options.runner_extra_args)


def maven_recipe(
    project: Project, commands: Sequence[Command], workers: tuple[str, ...], limits: Sequence[Declaration] = ()
) -> Recipe:
    """`commands` follow even the user's own. `limits` are those of the workers on the JDK."""
    jdk = _choose_jdk(project, limits)
    recipe = TOOLCHAIN.make_recipe(project, commands, {}, f"maven:3-eclipse-temurin-{image_line(jdk)}")
    if not project.options.runner_command:
        recipe = with_runtime(recipe, choose_version(MAVEN, _enforced(project, "Maven")))
    recipe = with_jdk(recipe, jdk)
    options = f"{_MAVEN_OPTS} {recipe.env.get('MAVEN_OPTS', '')}".strip()
    return replace(recipe, env={**recipe.env, "MAVEN_OPTS": options}, workers=workers)


def _choose_jdk(project: Project, limits: Sequence[Declaration]) -> VersionChoice:
    # Spring Boot's property, which is the JDK that an application is developed on.
    spring = max(find_in_build_files(project, ("pom.xml",), r"<java\.version>\s*"), default=None)
    hint = [Declaration(str(max(spring[0], 11)), spring[1], Force.HINT)] if spring else []
    return choose_jdk(
        project, find_in_build_files(project, ("pom.xml",), _LEVEL), [*_enforced(project, "Java"), *limits, *hint]
    )


def _enforced(project: Project, tool: str) -> list[Declaration]:
    """The lowest version that the Enforcer plugin accepts."""
    pattern = rf"<require{tool}Version>(?:(?!</require).)*?<version>\s*\[?(?:1\.(?=[5-9]))?(\d+(?:\.\d+)*)"
    found = re.findall(pattern, build_text(project, "pom.xml"), re.DOTALL)
    return [Declaration(f">={each}", "pom.xml", Force.LIMIT) for each in found]


class Maven(ExternalToolchain):
    runner = "maven"
    language = "java"

    def detect(self, project: Project) -> bool:
        return "pom.xml" in project.contents

    def recipe(self, project: Project) -> Recipe:
        options = project.options
        # Surefire fetches its JUnit provider only when it is about to run tests, so the second lets it try,
        # with a JVM that ends at once: no test runs while there is a network.
        build = titled(
            "building it with Maven", *maven_command(options, "--no-transfer-progress", "test", "-DskipTests")
        )
        fetches: list[Command] = [("test", "-Dmaven.surefire.debug=-version")]
        if _has_integration_tests(project):
            fetches.append(("test-compile", _FAILSAFE, "-Dmaven.failsafe.debug=-version"))
        fetch = [maven_command(options, "--no-transfer-progress", "--fail-never", *each) for each in fetches]
        fetch = [titled("fetching the test runner", *each) for each in fetch]
        return maven_recipe(project, (build, *fetch), (*WORKERS, "toolchains.maven"))

    def settings(self, project: Project) -> dict[str, Any]:
        goals = (*_TEST, _FAILSAFE) if _has_integration_tests(project) else _TEST
        return {"module": "maven", "command": maven_command(project.options, "--offline", *goals), "env": {}}

    def sources(self, project: Project) -> Sequence[str]:
        """Main classes first, as the first one is what the shortcuts are tried on."""
        return sorted(super().sources(project), key=lambda path: ("src/main/" not in path, path.endswith("-info.java")))

    def shortcuts_to_verify(self, project: Project, learned: Any) -> Mapping[str, Any]:
        return {"learned": learned, "bodies_only": True}

    def shortcuts(self, project: Project, intact: IntactRun, edit: FileEdit) -> Shortcuts:
        bodies_only = differs_only_in_bodies(edit.path, edit.before, edit.after)
        return Shortcuts({"learned": intact.data["learned"], "bodies_only": bodies_only})


def _has_integration_tests(project: Project) -> bool:
    poms = (data for path, data in project.contents.items() if path.endswith("pom.xml"))
    return any(b"maven-failsafe-plugin" in each for each in poms) and any(
        map(_INTEGRATION_TEST.search, project.contents)
    )


TOOLCHAIN = Maven()
