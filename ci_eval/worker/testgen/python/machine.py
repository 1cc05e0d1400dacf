"""Keeps facts about the machine out of tests: the search writes none down, and reruns see other ones."""

from __future__ import annotations

import ast
import functools
import importlib.metadata
import os
import platform
import re
import socket
import sys
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from .effects import is_projects_doing

if TYPE_CHECKING:
    from .subject import CodeUnderTest

# A shorter name of a host or a folder is likely to be an ordinary word too.
_MIN_LENGTH = 6
_OTHER_VARIABLES = {
    **dict.fromkeys(("USER", "LOGNAME", "USERNAME"), "someone"),
    "HOSTNAME": "elsewhere",
    "COLUMNS": "131",
    "LINES": "47",
    # Settings often take their zone from it, and need a name. With no table of zones, only an offset has any effect.
    "TZ": "Asia/Kathmandu" if os.path.exists("/usr/share/zoneinfo/Asia/Kathmandu") else "XYZ-5:45",
}
_SIGNING_KEY = re.compile(r"SECRET(_KEY)?$|SALT$|SIGNING_KEY$")
_TEXTS = {
    platform: ("platform", "machine", "node", "release", "version", "processor", "python_compiler", "python_version"),
    socket: ("gethostname",),
}
_NUMBERS = {os: ("cpu_count", "process_cpu_count", "getppid")}


def job_folder(subject: CodeUnderTest) -> re.Pattern[str]:
    # In a container it is as short as /job, which /jobs/1 is not inside.
    return re.compile(re.escape(os.path.dirname(subject.top)) + r"(?![\w-])")


@functools.cache
def machine_facts(subject: CodeUnderTest) -> re.Pattern[str]:
    """Finds them in a text."""
    kernel, (major, minor, *_) = os.uname(), sys.version_info
    names = (kernel.release, kernel.version, kernel.nodename, kernel.machine, sys.executable, sys.base_prefix)
    nodes = [node for file in subject.files for node in ast.walk(file.tree)]
    imported = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    imported |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    libraries = (
        sys.modules.get(name) for name in {each.partition(".")[0] for each in imported} - sys.stdlib_module_names
    )
    versions = [vars(each).get("__version__") for each in libraries if each and each not in subject.project]
    texts = [name for name in names if len(name) >= _MIN_LENGTH and name != "localhost"]
    texts += [each for each in versions if isinstance(each, str) and "." in each]
    texts += [platform.python_version(), f"{major}.{minor}", f"({major}, {minor}"]
    return re.compile("|".join(rf"(?<![\d.]){re.escape(each)}(?!\d)" for each in sorted(texts)))


def other_variables(folder: str, fixed: Collection[str]) -> dict[str, str]:
    """The environment of another user in another place, but for the variables that the project has `fixed`."""
    other = _OTHER_VARIABLES | {"PATH": os.environ.get("PATH", "") + os.pathsep + folder}
    for name in {"HOME", "TMPDIR"} & os.environ.keys():  # by a link, as set-up may have left files there
        os.symlink(os.environ[name], link := os.path.join(folder, f".{name.lower()}"))
        other[name] = link
    # A workflow's key for signing is not the one on a developer's machine. Its length and alphabet may be checked.
    keys = {name: _other_secret(value) for name, value in os.environ.items() if _SIGNING_KEY.search(name)}
    return {**os.environ, **keys, **{name: value for name, value in other.items() if name not in fixed}}


def disguise_machine(package: tuple[str, ...]) -> None:
    """For good, and before the project is imported. A library that is being imported is still told the truth."""

    def alter(owner: Any, name: str, change: Callable[[Any], Any]) -> None:
        real: Any = getattr(owner, name, None)

        def disguised(*arguments: Any, **keywords: Any) -> Any:
            value = real(*arguments, **keywords)
            return change(value) if is_projects_doing(package) else value

        if real:
            setattr(owner, name, disguised)

    for table, change in ((_TEXTS, _other_text), (_NUMBERS, lambda number: (number or 0) + 1)):
        for owner, names in table.items():
            for name in names:
                alter(owner, name, change)
    alter(os, "uname", lambda real: os.uname_result((real[0], *map(_other_text, real[1:]))))
    alter(platform, "libc_ver", lambda real: (real[0], _other_text(real[1])))
    alter(platform, "python_version_tuple", lambda real: (*real[:2], _other_text(real[2])))
    alter(platform, "freedesktop_os_release", lambda real: {name: _other_text(each) for name, each in real.items()})
    alter(importlib.metadata, "version", _other_text)
    sys.version = re.sub(r"^\d+\.\d+\.\d+", lambda found: _other_text(found[0]), sys.version)


def _other_secret(text: str) -> str:
    return re.sub(r"^[A-Za-z0-9]", lambda first: "b" if first[0] == "a" else "a", text)


def _other_text(text: str) -> str:
    """A version stays one, and grows."""
    return f"{text}1"
