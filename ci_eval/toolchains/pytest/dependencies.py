"""What to install for a Python project's tests. Each entry is one argument of `pip install`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ci_eval.languages import is_test_file
from ci_eval.toolchains.pytest.manifest import Manifest
from ci_eval.toolchains.pytest.tox import read_tox
from ci_eval.worker.toolchains.pytest.configs import PYTEST_CONFIGS

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development", "local")
# pytest refuses to start if `addopts` holds the flag of a missing plugin.
_PLUGINS = {
    "pytest-cov": rb"addopts[^\[]*\[?[^\[]*--cov\b",
    "pytest-xdist": rb"addopts[^\[]*\[?[^\[]*(--numprocesses|[\s\"']-n[\s\"'=]*(auto|\d))",
    "pytest-asyncio": rb"(?m)^asyncio_mode\b",
}
_IMPORT = re.compile(rb"""(?m)(?:^\s*(?:from|import) +|importorskip\(["'])(\w+)""")
_DISTRIBUTIONS = {"pil": "pillow", "bs4": "beautifulsoup4", "sklearn": "scikitlearn"}


@dataclass(frozen=True)
class Dependencies:
    required: tuple[str, ...]
    # Such lists hold linters and drivers for other databases, and most tests may run if one cannot be installed.
    optional: tuple[str, ...]
    # In place of `required`, if the project itself cannot be built.
    unbuilt: tuple[str, ...] = ()


def find_dependencies(files: Mapping[str, bytes]) -> Dependencies:
    root = Manifest(files)
    manifests = (root, *root.members())
    imported = {
        _squeezed(name.decode())
        for path, data in files.items()
        if path.endswith(".py") and is_test_file(path)
        for name in _IMPORT.findall(data)
    }
    found = [_of_project(manifest, imported) for manifest in manifests]
    configs = [files.get(name, b"") for name in PYTEST_CONFIGS]
    plugins = [name for name, flag in _PLUGINS.items() if any(re.search(flag, text) for text in configs)]
    own = {_squeezed(each.name): each for each in manifests if each.name}

    def localised(requirements: Iterable[str]) -> dict[str, None]:
        """Whatever names a project of this repository must get this copy, and not one from an index."""
        kept: dict[str, None] = {}
        for requirement in requirements:
            extras = re.match(r"[\w.-]+\s*(\[.*?\])", requirement)
            if (manifest := own.get(_name(requirement))) is None:
                kept[requirement] = None
            elif extras and manifest.is_package:
                kept[_editable(manifest) + extras[1]] = None
        return kept

    required = localised([*(each for needs in found for each in needs.required), *plugins, "pytest"])
    optional = localised(each for needs in found for each in needs.optional)
    declared = (each for manifest in manifests for each in _without_building(manifest, [*required, *optional]))
    unbuilt = [each for each in localised([*declared, *required]) if not each.startswith("-e")]
    return Dependencies(tuple(required), tuple(each for each in optional if each not in required), tuple(unbuilt))


def _without_building(manifest: Manifest, requirements: Iterable[str]) -> list[str]:
    """What installing the project with those of its extras would bring."""
    prefix = f"{_editable(manifest)}["
    extras = (name for each in requirements if each.startswith(prefix) for name in each[len(prefix) : -1].split(","))
    found = [*manifest.runtime, *(each for name in extras for each in manifest.extras.get(name.strip(), ()))]
    return [each.strip() for each in found if each.strip()]


def _editable(manifest: Manifest) -> str:
    return f"-e./{manifest.folder}".rstrip("/")


def _of_project(manifest: Manifest, imported: set[str]) -> Dependencies:
    tox = read_tox(manifest)

    def with_extras(names: Iterable[str]) -> list[str]:
        extras = [name for name in dict.fromkeys(names) if name in manifest.extras]
        if not manifest.is_package:
            return [each for name in extras for each in manifest.extras[name]]
        return [_editable(manifest) + (f"[{','.join(extras)}]" if extras else "")]

    def groups(names: Iterable[str]) -> list[str]:
        return [each for name in names for each in manifest.group(name)]

    required = [*([] if manifest.is_package else manifest.runtime), *with_extras(_FOR_TESTS)]
    optional = [*groups(_FOR_TESTS), *with_extras(tox.extras), *groups(tox.groups), *tox.requirements]
    if not (manifest.extras.keys() & set(_FOR_TESTS) or groups(_FOR_TESTS) or tox.groups):
        optional += [*groups(_FOR_DEVELOPMENT), *with_extras(_FOR_DEVELOPMENT), *manifest.listed("requirements.txt")]
    # Only what the project itself names is installed: a name guessed from an import could be anybody's package.
    taken = set(map(_name, (*required, *optional)))
    for requirement in (*tox.sometimes, *manifest.everything()):
        if (name := _name(requirement)) not in taken and _is_imported(name, imported):
            taken.add(name)
            optional.append(requirement)
    optional += [each for each in tox.sometimes if each.startswith("pytest-")]
    return Dependencies(tuple(required), tuple(each for each in optional if not re.fullmatch(r"-e[^\[]*", each)))


def _is_imported(name: str, imported: set[str]) -> bool:
    forms = {name, re.sub(r"^(python|py|django)|(python|py|binary)$", "", name)}
    return any(module in forms or _DISTRIBUTIONS.get(module) == name for module in imported)


def _name(requirement: str) -> str:
    return _squeezed(re.split(r"^-|[^\w.-]", requirement)[0])


def _squeezed(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()
