"""Finds the settings and the command with which a Django project tests itself."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ci_eval.languages.layout import is_aside
from ci_eval.toolchains.declared import text_of

PLUGIN = "ci_eval_django"
_NAMED = re.compile(rb"""(?:DJANGO_SETTINGS_MODULE["'\]]*\s*[=,:]\s*|--(?:settings|ds)["', =]+)["']?([\w.]+)""")
# Those that name the settings for tests come before those that may name the ones for production.
_MANAGE = r"([^/]+/){0,2}manage\.py"
_PLACES = (
    r"\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg",
    r"tox\.(ini|toml)|noxfile\.py|(.*/)?(run_?tests|conftest)\.(py|sh)",
    r"\.github/workflows/.*|Makefile|[jJ]ustfile",
    _MANAGE,
)
_TEST_COMMAND = re.compile(r"(?m)^[^#\n]*(?:manage\.py|django-admin|-m django) test\b(?![-\w])(.*)")
# Those that choose the runner or leave tests out. The others spread the tests over jobs, or only report.
_KEPT_OPTION = re.compile(r"""(--exclude-tag|--testrunner|--pattern)[= ]["']?([\w.*-]+)""")
_USES_PYTEST = re.compile(rb"(?m)^\[(tool[.:])?pytest\b|^[^#\n]*(?<![\w-])pytest(?![\w-])")
_USUAL = re.compile(r"(\w+/)*(test\w*/(\w+/)?settings|test_settings|settings_test|settings/test(s|ing)?)\.py")


@dataclass(frozen=True)
class DjangoSettings:
    module: str
    root: str  # the folder that it is imported from
    named_in: str = ""


def find_settings(files: Mapping[str, bytes]) -> DjangoSettings | None:
    if any(b"settings.configure(" in data for path, data in files.items() if path.endswith("conftest.py")):
        return None
    shallow_first = sorted(files, key=lambda path: (path.count("/"), path))
    for place in _PLACES:
        for path in (each for each in shallow_first if re.fullmatch(place, each)):
            for module in map(bytes.decode, _NAMED.findall(files[path])):
                ending = re.compile(rf"(?:(.*)/)?{module.replace('.', '/')}(/__init__)?\.py")
                if found := next(filter(None, map(ending.fullmatch, shallow_first)), None):
                    return DjangoSettings(module, found[1] or ".", path)
    usual = (path for path in shallow_first if _USUAL.fullmatch(path) and b"\nINSTALLED_APPS" in b"\n" + files[path])
    return next((DjangoSettings(path.removesuffix(".py").replace("/", "."), ".") for path in usual), None)


def runner_variables(files: Mapping[str, bytes], found: DjangoSettings | None) -> dict[str, str]:
    """For worker/toolchains/pytest/django_runner.py. Empty if the project runs pytest, which ignores `TEST_RUNNER`.

    `found` is None if the user has named the settings.
    """
    paths = sorted((path for path in files if re.fullmatch("|".join(_PLACES), path)), key=lambda path: path.count("/"))
    command = next(filter(None, (_TEST_COMMAND.search(text_of(files, path)) for path in paths)), None)
    if not command and any(path.endswith("conftest.py") or _USES_PYTEST.search(files[path]) for path in paths):
        return {}
    scripts = [path for path in paths if re.fullmatch(_MANAGE, path) and not is_aside(posixpath.dirname(path))]
    script = found.named_in if found and found.named_in in scripts else next(iter(scripts), "")
    options = [f"{name}={value}" for name, value in _KEPT_OPTION.findall(command[1] if command else "")]
    settings = {"script": script, "options": options, "chooses_settings": bool(found and found.named_in == script)}
    return {"PYTEST_PLUGINS": PLUGIN, "CI_EVAL_DJANGO": json.dumps(settings)}
