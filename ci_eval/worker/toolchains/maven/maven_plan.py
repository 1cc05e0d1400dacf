"""Learns how Maven starts javac and the tests' JVM, by standing in for both programs during one run."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import time
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..external.build import write_script
from ..external.job_paths import for_any_job

# These plugins, or goals of plugins, neither judge a method's body nor alter a class,
# so the tests give the same without them.
_BYSTANDERS = frozenset(
    {
        *("resources", "compiler", "surefire", "enforcer", "build-helper", "buildnumber", "remote-resources"),
        *("jacoco", "apache-rat", "bundle", "git-commit-id", "properties", "flatten", "dependency", "clean"),
        # They write code or resources from files other than Java's.
        *("spring-boot:build-info", "native:add-reachability-metadata", "openapi-generator:generate", "antlr4:antlr4"),
        # Checks of style, and lists of dependencies, which the host tells Maven to skip.
        "cyclonedx",
        *("checkstyle", "spotless", "pmd", "spotbugs", "license", "fmt", "formatter", "impsort", "spring-javaformat"),
    }
)
_DRIVERS = {"JUnitPlatformProvider": "RunPlatform", "JUnit4Provider": "RunJUnit4", "JUnitCoreProvider": "RunJUnit4"}
_UNSUPPORTED_SETTINGS = ("configurationParameters", "listener", "groups", "excludegroups", "excludedGroups")
_PROCESSORS = "META-INF/services/javax.annotation.processing.Processor"
_SHELL_VARIABLES = re.compile(r"MAVEN_.*|_|PWD|OLDPWD|SHLVL|CLASSPATH")


def tool(name: str) -> str:
    home = os.environ.get("JAVA_HOME")
    return f"{home}/bin/{name}" if home else shutil.which(name) or name


def spy_flags(folder: str) -> list[str]:
    start = shlex.join([sys.executable, "-c", f"from {__name__} import spy; spy()", folder])
    # Surefire points JAVA_HOME at the folder of the `java` that it is given.
    home = os.environ.get("JAVA_HOME")
    undo = f"export JAVA_HOME={shlex.quote(home)}" if home else "unset JAVA_HOME"
    java, javac = (
        write_script(f"{folder}/bin/{name}", f'{undo}\nexec {start} {name} "$@"') for name in ("java", "javac")
    )
    return [f"-Djvm={java}", "-Dmaven.compiler.fork=true", f"-Dmaven.compiler.executable={javac}"]


def spy() -> None:
    """Note the call, whose temporary files will soon be gone, and then make it."""
    folder, name, *arguments = sys.argv[1:]
    try:
        call = _compilation(arguments) if name == "javac" else _fork(arguments)
    except (OSError, LookupError, ValueError, StopIteration):
        call = None
    if not {"-version", "--version"} & set(arguments):
        Path(folder, f"{name}-{time.time_ns()}.json").write_text(json.dumps(call))
    stack = ["-J-Xss16m"] if name == "javac" else []  # as it has inside Maven
    os.execvp(tool(name), [tool(name), *stack, *arguments])


def read(folder: str, goals: Collection[tuple[str, str]]) -> dict[str, Any]:
    """`forks` is empty if only Maven can run the tests. Paths are made independent of the job."""
    compilations, forks = (
        [json.loads(path.read_bytes()) for path in sorted(Path(folder).glob(f"{name}-*.json"))]
        for name in ("javac", "java")
    )
    are_harmless = all({plugin, f"{plugin}:{goal}"} & _BYSTANDERS for plugin, goal in goals)
    is_plain = ("surefire", "test") in goals and are_harmless and all(forks) and all(compilations)
    for fork in forks if is_plain else ():
        inherited = os.environ.items()
        fork["env"] = {name: value for name, value in fork["env"].items() if (name, value) not in inherited}
    return dict(for_any_job({"compilations": list(filter(None, compilations)), "forks": forks if is_plain else []}))


def _compilation(arguments: list[str]) -> dict[str, Any] | None:
    words = []
    for argument in arguments:
        words += shlex.split(Path(argument[1:]).read_text()) if argument.startswith("@") else [argument]
    sources = [word for word in words if word.endswith(".java")]
    options = [word for word in words if not word.endswith(".java") and not word.startswith("-J")]
    classpath = options[options.index("-classpath") + 1].split(":")
    # A module descriptor makes one file's classes depend on the others.
    if any(re.search(r"^--?(module-path|patch)|module-info", word) for word in words):
        return None
    is_named = any(word.startswith(("-processor", "--processor")) for word in options)
    has_processors = is_named or ("-proc:none" not in options and any(map(_has_processor, classpath)))
    return {"options": options, "sources": sources, "has_processors": has_processors}


def _has_processor(entry: str) -> bool:
    if not zipfile.is_zipfile(entry):
        return os.path.exists(f"{entry}/{_PROCESSORS}")
    with zipfile.ZipFile(entry) as jar:
        return _PROCESSORS in jar.namelist()


def _fork(arguments: list[str]) -> dict[str, Any] | None:
    """The call ends with a folder, the name of a dump file, and the names of two files of properties in that folder."""
    start = next(index for index, word in enumerate(arguments) if word == "-jar" or word.endswith(".ForkedBooter"))
    folder, _, *names = arguments[start + (2 if arguments[start] == "-jar" else 1) :]
    settings, properties = (_properties(Path(folder, name)) for name in names)
    if any(settings.get(key) for key in _UNSUPPORTED_SETTINGS) or settings.get("parallel", "none") != "none":
        return None

    def listed(prefix: str) -> list[str]:
        return [settings[f"{prefix}.{index}"] for index in range(sum(key.startswith(f"{prefix}.") for key in settings))]

    options = [word for word in arguments[:start] if not re.match(r"-javaagent:.*jacoco", word)]
    options += [f"-D{key}={value}" for key, value in properties.items() if not re.match(r"jvm$|maven\.", key)]
    return {
        "driver": _DRIVERS[settings["providerConfiguration"].rpartition(".")[2]],
        "options": [*(["-ea"] if settings.get("enableAssertions") == "true" else []), *options],
        "classpath": listed("classPathUrl") + listed("surefireClassPathUrl"),
        "classes": listed("tc"),
        "cwd": os.getcwd(),
        "env": {name: value for name, value in os.environ.items() if not _SHELL_VARIABLES.fullmatch(name)},
    }


def _properties(path: Path) -> dict[str, str]:
    def unescape(text: str) -> str:
        def one(match: re.Match[str]) -> str:
            return chr(int(match[1], 16)) if match[1] else {"n": "\n", "r": "\r", "t": "\t"}.get(match[2], match[2])

        return re.sub(r"\\(?:u(\w{4})|(.))", one, text)

    pairs = re.findall(r"(?m)^((?:[^#=\\\n]|\\.)+)=(.*)$", path.read_text("latin-1"))
    return {unescape(key): unescape(value) for key, value in pairs}
