"""What one Python project declares, in whichever tool's format, as pip's requirements."""

from __future__ import annotations

import configparser
import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from ci_eval.languages.layout import is_aside
from ci_eval.toolchains.declared import file_text, is_listed, table, texts
from ci_eval.toolchains.versions import Declaration, Force

_REQUIREMENTS_FILES = (
    *("requirements-{}.txt", "requirements_{}.txt", "requirements.{}.txt", "{}-requirements.txt"),
    *("{}_requirements.txt", "requirements/{}.txt", "{}/requirements.txt"),
)
_PROJECT_FILES = ("/pyproject.toml", "/setup.py")
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")


class Manifest:
    def __init__(self, files: Mapping[str, bytes], folder: str = "") -> None:
        self.folder = folder
        self._files = files
        self.pyproject = self.toml("pyproject.toml")
        self._poetry = table(self.pyproject, "tool", "poetry")

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def has(self, name: str) -> bool:
        return self.path(name) in self._files

    def text(self, name: str) -> str:
        return file_text(self._files, self.path(name))

    def toml(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(name))
        except (ValueError, RecursionError):
            return {"build-system": {}}  # the installer will say what is wrong with the file

    def ini(self, name: str, section: str) -> dict[str, str]:
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error):
            parser.read_string(self.text(name))
            return dict(parser.items(section))
        return {}

    @property
    def name(self) -> str:
        return str(table(self.pyproject, "project").get("name") or self._poetry.get("name") or "")

    @property
    def is_package(self) -> bool:
        declares = self.has("setup.py") or "[metadata]" in self.text("setup.cfg") or "build-system" in self.pyproject
        declines = False in (self._poetry.get("package-mode"), table(self.pyproject, "tool", "uv").get("package"))
        return bool(declares or self._poetry) and not declines

    @property
    def python(self) -> list[Declaration]:
        """The versions that it runs on."""
        in_script = re.search(r"""python_requires\s*=\s*["']([^"']+)""", self.text("setup.py"))
        ranges = (
            ("pyproject.toml", table(self.pyproject, "project").get("requires-python")),
            ("pyproject.toml", table(self._poetry, "dependencies").get("python")),
            ("setup.cfg", self.ini("setup.cfg", "options").get("python_requires")),
            ("setup.py", in_script and in_script[1]),
        )
        return [Declaration(text, self.path(name), Force.LIMIT) for name, text in ranges if isinstance(text, str)]

    @property
    def runtime(self) -> list[str]:
        """What it needs to run, for a project that is not installed itself."""
        found = texts(table(self.pyproject, "project").get("dependencies"))
        found += self._from_table(table(self._poetry, "dependencies"))
        return found + self._from_table(table(self.toml("Pipfile"), "packages")) + self.listed("requirements.txt")

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        found = {name: texts(each) for name, each in table(self._poetry, "extras").items()}
        found |= {name: texts(each) for name, each in table(self.pyproject, "project", "optional-dependencies").items()}
        found |= {name: each.split("\n") for name, each in self.ini("setup.cfg", "options.extras_require").items()}
        # A setup.py cannot be read without running it. A wrong guess is harmless, as an unknown extra only warns.
        if "extras_require" in (script := self.text("setup.py")):
            found = {name: [] for name in re.findall(r"""["'](\w+)["'](?:\s*:|\]\s*=)""", script)} | found
        return found

    def listed(self, name: str) -> list[str]:
        return [f"-r{self.path(name)}"] if self.has(name) else []

    def group(self, name: str) -> list[str]:
        """Every list of requirements that goes by this name."""
        tool = table(self.pyproject, "tool")
        found = list(self._standard_group(name))
        found += self._from_table(table(self._poetry, "group", name, "dependencies"))
        found += self._from_table(table(self._poetry, f"{name}-dependencies"))
        found += self._from_table(table(self.toml("Pipfile"), f"{name}-packages"))
        found += texts(table(tool, "pdm", "dev-dependencies").get(name))
        found += texts(table(tool, "uv").get(f"{name}-dependencies"))
        for hatch in (table(tool, "hatch"), self.toml("hatch.toml")):
            environment = table(hatch, "envs", {"dev": "default", "testing": "hatch-test"}.get(name, name))
            found += texts(environment.get("dependencies")) + texts(environment.get("extra-dependencies"))
        return found + [each for pattern in _REQUIREMENTS_FILES for each in self.listed(pattern.format(name))]

    def everything(self) -> list[str]:
        """Each requirement that it names for any purpose."""
        groups = {"dev", *table(self.pyproject, "dependency-groups"), *table(self._poetry, "group")}
        found = [each for name in sorted(groups) for each in self.group(name)]
        found += [each for extra in self.extras.values() for each in extra]
        for path in self._files:
            if re.fullmatch(r"([\w-]+/)?[\w.-]*requirements[\w./-]*\.(txt|in)", path.removeprefix(f"{self.folder}/")):
                found += [re.split(r"\s+[#\\]", line)[0] for line in file_text(self._files, path).splitlines()]
        return [each.strip() for each in found if each.strip()[:1].isalnum()]

    def locked(self) -> list[str]:
        """The lock file's versions. A package that has several, for several platforms, is left free."""
        lock = self.toml(next(filter(self.has, _LOCK_FILES), _LOCK_FILES[0]))
        versions: dict[str, set[str]] = {}
        for package in map(table, lock["package"] if isinstance(lock.get("package"), list) else ()):
            source = table(package, "source")
            if "version" in package and (not source or "registry" in source or source.get("type") == "legacy"):
                versions.setdefault(str(package.get("name")), set()).add(str(package["version"]))
        return [f"{name}=={min(found)}" for name, found in versions.items() if len(found) == 1]

    def members(self) -> list[Manifest]:
        """The projects of its workspace; or, if it is no project itself, all those below it."""
        folders = sorted({posixpath.dirname(path) for path in self._files if path.endswith(_PROJECT_FILES)} - {""})
        if workspace := table(self.pyproject, "tool", "uv", "workspace"):
            folders = [each for each in folders if is_listed(each, workspace.get("members"))]
            folders = [each for each in folders if not is_listed(each, workspace.get("exclude"))]
        elif self.is_package or "project" in self.pyproject:
            return []
        return [Manifest(self._files, each) for each in folders if not is_aside(each)]

    def _standard_group(self, name: str) -> Iterator[str]:
        groups, waiting, seen = table(self.pyproject, "dependency-groups"), [name], set()
        while waiting:
            name = waiting.pop()
            if name not in seen and isinstance(entries := groups.get(name), list):
                seen.add(name)
                yield from texts(entries)
                waiting += texts([table(entry).get("include-group") for entry in entries])

    def _from_table(self, requirements: dict[str, Any]) -> list[str]:
        """Poetry and Pipenv give a range of versions, or a table, for each name."""
        found = []
        for name, wanted in requirements.items():
            details = table(wanted) or {"version": wanted if isinstance(wanted, str) else ""}
            extras = f"[{','.join(texts(details['extras']))}]" if details.get("extras") else ""
            if "path" in details:
                found += [f"-e./{self.path(details['path'])}"] * self.has(f"{details['path']}/pyproject.toml")
            elif "git" in details:
                revision = next((f"@{details[key]}" for key in ("rev", "tag", "branch", "ref") if key in details), "")
                found.append(f"{name}{extras} @ git+{details['git']}{revision}")
            elif name != "python" and not details.get("optional"):
                version = f" @ {details['url']} " if "url" in details else _poetry_range(details.get("version", ""))
                found.append(name + extras + version + (f"; {details['markers']}" if "markers" in details else ""))
        return found


def _poetry_range(text: Any) -> str:
    """pip's form of it. One with alternatives has none, and is left free."""
    parts = []
    for operator, version in re.findall(r"([~^<>=!]*)\s*(\d[\w.*+!]*)", "" if "|" in str(text) else str(text)):
        numbers = [int(each) for each in re.findall(r"(?:^|\.)(\d{1,9})", version)]
        if operator in ("^", "~"):
            first = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
            fixed = first if operator == "^" else min(1, len(numbers) - 1)
            parts.append(f">={version},<{'.'.join(map(str, [*numbers[:fixed], numbers[fixed] + 1]))}")
        else:
            parts.append(f"{operator if operator.strip('=') else '=='}{version}")
    return ",".join(parts)
