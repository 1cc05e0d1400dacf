"""Finds the settings and the command with which a Django project tests itself."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_eval.languages.layout import is_aside

PLUGIN = "ci_eval_django"
_NAMED = re.compile(rb"""(?:DJANGO_SETTINGS_MODULE["'\]]*\s*[=,:]\s*|--(?:settings|ds)["', =]+)["']?([\w.]+)""")
_MANAGE = r"([^/]+/){0,2}manage\.py"
# Those that name the settings for tests come before those that may name the ones for production.
_PLACES = (
    r"\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg",
    r"tox\.(ini|toml)|noxfile\.py|(.*/)?(run_?tests|conftest)\.(py|sh)",
    r"\.github/workflows/.*|Makefile|[jJ]ustfile",
    _MANAGE,
)
_HOLDS_COMMANDS = re.compile(
    "|".join(_PLACES[:-1])
    + r"|package\.json|gulpfile\.js|tasks\.py|Taskfile\.ya?ml|\.(gitlab-ci|travis|circleci/config)\.yml"
    + r"|((bin|scripts?)/)?[\w-]*test[\w-]*(\.sh)?"
)
_IS_SETTINGS = re.compile(rb"(?m)^(INSTALLED_APPS\b|from (\.\w*|[\w.]*settings[\w.]*) import \*)(?![\s\S]*\bdef test)")
# A command may go on in the next line, or be a list of strings.
_BETWEEN_WORDS = re.compile(rb"""\\\r?\n|["'],\s*["']""")
_TEST_COMMAND = re.compile(rb"(?m)^[^#\n]*(?:manage\.py|django-admin|-m django) test\b(?![-\w])(.*)")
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

    def named_by(text: bytes, path: str) -> Iterator[DjangoSettings]:
        for module in map(bytes.decode, _NAMED.findall(text)):
            ending = re.compile(rf"(?:(.*)/)?{module.replace('.', '/')}(/__init__)?\.py")
            if found := next(filter(None, map(ending.fullmatch, shallow_first)), None):
                yield DjangoSettings(module, found[1] or ".", path)

    def named_in(*places: str) -> list[DjangoSettings]:
        paths = (path for place in places for path in shallow_first if re.fullmatch(place, path))
        return [each for path in paths for each in named_by(files[path], path)]

    if declared := [*named_in(_PLACES[0]), *named_by(_test_command(files) or b"", ""), *named_in(*_PLACES[1:-1])]:
        return declared[0]
    by_script = next(iter(named_in(_MANAGE)), None)
    if by_script and b"test" in files[by_script.named_in]:
        return by_script
    # The script's own are for development, if there are some for tests beside them.
    root = by_script.root if by_script else "."
    usual = (path for path in shallow_first if _USUAL.fullmatch(path) and _IS_SETTINGS.search(files[path]))
    modules = (posixpath.relpath(path, root).removesuffix(".py").replace("/", ".") for path in usual)
    beside = f"{by_script.module.partition('.')[0]}." if by_script else ""
    return next((DjangoSettings(each, root) for each in modules if each.startswith(beside)), by_script)


def _test_command(files: Mapping[str, bytes]) -> bytes | None:
    """The arguments of the first `manage.py test`."""
    paths = (path for path in sorted(files, key=lambda path: path.count("/")) if _HOLDS_COMMANDS.fullmatch(path))
    found = (_TEST_COMMAND.search(_BETWEEN_WORDS.sub(b" ", files[path])) for path in paths)
    return next((each[1] for each in found if each), None)


def runner_variables(files: Mapping[str, bytes], found: DjangoSettings | None) -> dict[str, str]:
    """For worker/toolchains/pytest/django_runner.py. Empty if the project runs pytest, which ignores `TEST_RUNNER`.

    `found` is None if the user has named the settings.
    """
    paths = sorted((path for path in files if re.fullmatch("|".join(_PLACES), path)), key=lambda path: path.count("/"))
    command = _test_command(files)
    if command is None and any(path.endswith("conftest.py") or _USES_PYTEST.search(files[path]) for path in paths):
        return {}
    scripts = [path for path in paths if re.fullmatch(_MANAGE, path) and not is_aside(posixpath.dirname(path))]
    script = found.named_in if found and found.named_in in scripts else next(iter(scripts), "")
    options = [f"{name}={value}" for name, value in _KEPT_OPTION.findall((command or b"").decode(errors="replace"))]
    settings = {"script": script, "options": options, "chooses_settings": bool(found and found.named_in == script)}
    return {"PYTEST_PLUGINS": PLUGIN, "CI_EVAL_DJANGO": json.dumps(settings)}
