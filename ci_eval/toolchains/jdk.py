"""The JDK for a project of Maven or Gradle."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from ci_eval.languages.layout import is_aside
from ci_eval.sandbox.base import Recipe
from ci_eval.toolchains.base import Project
from ci_eval.toolchains.declared import file_text
from ci_eval.toolchains.runtimes import RUNTIMES, version_check, with_runtime
from ci_eval.toolchains.version_files import hints, pins
from ci_eval.toolchains.versions import Declaration, Force, Runtime, VersionChoice, choose_version

JDK = Runtime(
    name="java",
    title="JDK",
    package="openjdk",
    probe=("javac", "-version"),
    usual=(21,),
    oldest=(11,),
    long_lived=(11, 17, 21, 25),
)
_HOME = f"{RUNTIMES}/{JDK.name}"
_PROPERTY_DEPTH = 2  # one property often names another
# The last JDK that compiles for each of the oldest levels.
_LAST_FOR_LEVEL = {5: 8, 6: 11, 7: 19}
# Maven and Gradle follow JAVA_HOME, so that is a link: to the image's JDK, until another is installed.
_LINK = f"""home=${{CI_EVAL_JAVA_HOME:-$(java -XshowSettings:properties -version 2>&1 | sed -n 's/.*java.home = //p')}}
mkdir -p "{RUNTIMES}" && [ -z "$home" ] || ln -sfn "${{home%/jre}}" "{_HOME}" """


def build_text(project: Project, path: str) -> str:
    """Without comments and Maven's profiles, and with the values of a POM's properties in the place of their names."""
    text, own = _read_build_file(file_text(project.contents, path))
    properties = _read_build_file(file_text(project.contents, "pom.xml"))[1] | own
    for _ in range(_PROPERTY_DEPTH):
        text = re.sub(r"\$\{([\w.-]+)\}", lambda match: properties.get(match[1], match[0]), text)
    return text


@lru_cache(maxsize=2)  # the root's POM is wanted beside each other file
def _read_build_file(text: str) -> tuple[str, dict[str, str]]:
    text = re.sub(r"(?s)<!--.*?(-->|$)|<profiles>.*?(</profiles>|$)|(?<!\S)//[^\n]*", "", text)
    return text, dict(re.findall(r"<([\w.-]+)>\s*([^<\s]{1,60})\s*</", text))


def find_in_build_files(project: Project, names: tuple[str, ...], pattern: str) -> Iterator[tuple[int, str]]:
    """Each version of Java that `pattern` captures, and its file."""
    for path in project.contents:
        if path.endswith(names) and not is_aside(path.rpartition("/")[0]):
            text = build_text(project, path)
            yield from ((int(each), path) for each in re.findall(rf"{pattern}(?:1[._])?(\d\d?)(?!\d)", text))


def choose_jdk(project: Project, levels: Iterable[tuple[int, str]], more: Iterable[Declaration]) -> VersionChoice:
    """`levels` are the versions that it is compiled for. A later JDK can do that too, but the nearest is safest."""
    level, path = max(levels, default=(0, ""))
    last = f" <={_LAST_FOR_LEVEL[level]}" if level in _LAST_FOR_LEVEL else ""
    limits = [Declaration(f">={level}{last}", path, Force.LIMIT)] if level else []
    # A library that still supports Java 8 is seldom built on anything so old.
    nearest = None if not level else (level if level > 8 else 17,)
    return choose_version(JDK, [*limits, *more, *pins(project, JDK), *hints(project, JDK)], nearest)


def image_line(choice: VersionChoice) -> int:
    """Only the long-lived lines keep their images. Set-up installs any other."""
    return choice.line[0] if choice.line[0] in JDK.long_lived else JDK.usual[0]


def with_jdk(recipe: Recipe, choice: VersionChoice) -> Recipe:
    recipe = replace(recipe, env={"CI_EVAL_JAVA_HOME": "${JAVA_HOME}", "JAVA_HOME": _HOME, **recipe.env})
    if recipe.env["JAVA_HOME"] != _HOME:  # the user has chosen one
        return recipe
    return with_runtime(recipe, choice, version_check(choice, _LINK))
