"""What a Python project says that it and its tests need, as arguments for `pip install`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_REQUIREMENTS_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)
PYTEST_CONFIGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
# pytest refuses to start if `addopts` holds the flag of a missing plugin.
_PLUGINS = {
    "pytest-cov": rb"addopts[^\[]*\[?[^\[]*--cov\b",
    "pytest-xdist": rb"addopts[^\[]*\[?[^\[]*(--numprocesses|[\s\"']-n[\s\"'=]*(auto|\d))",
}


@dataclass(frozen=True)
class Dependencies:
    required: tuple[str, ...]
    # Lists for developers hold linters and the like, and the tests may well run if one cannot be installed.
    optional: tuple[str, ...]


def find_dependencies(files: Mapping[str, bytes]) -> Dependencies:
    pyproject = _read_toml(files.get("pyproject.toml", b""))
    is_package = (
        "setup.py" in files
        or b"[metadata]" in files.get("setup.cfg", b"")
        or "build-system" in pyproject
        or bool(_table(pyproject, "tool", "poetry"))
    ) and _table(pyproject, "tool", "poetry").get("package-mode", True)
    extras = _extras(files, pyproject, _FOR_TESTS)
    if is_package:
        own = ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        own = _texts(_table(pyproject, "project").get("dependencies")) + _extra_contents(pyproject, extras)
        own += ["-r", "requirements.txt"] if "requirements.txt" in files else []
    for_tests = _lists(files, pyproject, _FOR_TESTS)
    optional: list[str] = []
    if not extras and not for_tests:
        optional = _lists(files, pyproject, _FOR_DEVELOPMENT)
        if extras := _extras(files, pyproject, _FOR_DEVELOPMENT):
            optional += ["-e", f".[{','.join(extras)}]"] if is_package else _extra_contents(pyproject, extras)
        optional += ["-r", "requirements.txt"] if is_package and "requirements.txt" in files else []
    configs = [files.get(name, b"") for name in PYTEST_CONFIGS]
    plugins = [name for name, flag in _PLUGINS.items() if any(re.search(flag, text) for text in configs)]
    return Dependencies((*own, *for_tests, *plugins, "pytest"), tuple(optional))


def _read_toml(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return {"build-system": {}}  # pip will say what is wrong with the file


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _texts(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _extras(files: Mapping[str, bytes], pyproject: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    declared = {*_table(pyproject, "project", "optional-dependencies"), *_table(pyproject, "tool", "poetry", "extras")}
    # A setup.py cannot be read without running it. A wrong guess is harmless, as pip only warns of an unknown extra.
    script = files.get("setup.py", b"").decode(errors="replace")
    if "extras_require" in script:
        declared.update(re.findall(r"""["'](\w+)["'](?:\s*:|\]\s*=)""", script))
    section = files.get("setup.cfg", b"").decode(errors="replace").partition("[options.extras_require]")[2]
    declared.update(re.findall(r"^(\w+)\s*=", section.partition("\n[")[0], re.MULTILINE))
    return [name for name in names if name in declared]


def _extra_contents(pyproject: dict[str, Any], names: list[str]) -> list[str]:
    return [each for name in names for each in _texts(_table(pyproject, "project", "optional-dependencies").get(name))]


def _lists(files: Mapping[str, bytes], pyproject: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    found: list[str] = []
    for name in names:
        found += _group(_table(pyproject, "dependency-groups"), name, set())
        found += _poetry_names(_table(pyproject, "tool", "poetry", "group", name, "dependencies"))
        found += _poetry_names(_table(pyproject, "tool", "poetry", f"{name}-dependencies"))
        for path in (pattern.format(name) for pattern in _REQUIREMENTS_FILES):
            found += ["-r", path] if path in files else []
    return found


def _group(groups: dict[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    """Expanded here, as pip learnt `--group` only in 25.1."""
    waiting = [name]
    while waiting:
        name = waiting.pop()
        if name not in seen and isinstance(entries := groups.get(name), list):
            seen.add(name)
            yield from _texts(entries)
            waiting += _texts([_table(entry).get("include-group") for entry in entries])


def _poetry_names(table: dict[str, Any]) -> list[str]:
    # Poetry's version ranges are not pip's.
    return [name for name, wanted in table.items() if not {"path", "git", "url"} & set(_table(wanted))]
