"""Finds the settings under which a Django project's own runner tests it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

_NAMED = re.compile(rb"""(?:DJANGO_SETTINGS_MODULE["'\]]*\s*[=,:]\s*|--(?:settings|ds)["', =]+)["']?([\w.]+)""")
# Those that name the settings for tests come before those that may name the ones for production.
_PLACES = (
    r"\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg",
    r"tox\.(ini|toml)|noxfile\.py|(.*/)?(run_?tests|conftest)\.(py|sh)",
    r"\.github/workflows/.*|Makefile|[jJ]ustfile",
    r"([^/]+/){0,2}manage\.py",
)
_USUAL = re.compile(r"(\w+/)*(test\w*/(\w+/)?settings|test_settings|settings_test|settings/test(s|ing)?)\.py")


@dataclass(frozen=True)
class DjangoSettings:
    module: str
    root: str  # the folder that it is imported from


def find_settings(files: Mapping[str, bytes]) -> DjangoSettings | None:
    if any(b"settings.configure(" in data for path, data in files.items() if path.endswith("conftest.py")):
        return None
    shallow_first = sorted(files, key=lambda path: (path.count("/"), path))
    for place in _PLACES:
        for path in (each for each in shallow_first if re.fullmatch(place, each)):
            for module in map(bytes.decode, _NAMED.findall(files[path])):
                ending = re.compile(rf"(?:(.*)/)?{module.replace('.', '/')}(/__init__)?\.py")
                if found := next(filter(None, map(ending.fullmatch, shallow_first)), None):
                    return DjangoSettings(module, found[1] or ".")
    usual = (path for path in shallow_first if _USUAL.fullmatch(path) and b"\nINSTALLED_APPS" in b"\n" + files[path])
    return next((DjangoSettings(path.removesuffix(".py").replace("/", "."), ".") for path in usual), None)
