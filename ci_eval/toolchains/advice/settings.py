"""A variable that is not set, settings that are not named, or a file that is looked for in the wrong folder."""

from __future__ import annotations

import posixpath
import re

from ci_eval.toolchains.advice.rules import Rule, Sign, config_list, folder_with
from ci_eval.toolchains.declared import file_text

_NAME = r"([A-Z][A-Z\d]*(?:_+[A-Z\d]+)+|[A-Z]{4,})"
_QUOTED = rf"""[\\"'`$]{{0,3}}\b{_NAME}\b[\\"'`]{{0,3}}"""
_UNSET = "|".join(
    (
        rf"KeyError: '{_NAME}'",
        rf"Set the {_NAME} environment variable|\b{_NAME} not found\. Declare it|The (SECRET_KEY) setting must not",
        rf"Could not resolve placeholder '{_NAME}'|required key {_NAME} missing",
        rf"env must have required property '{_NAME}'|\b{_NAME}: undefined\b",
        rf"(?i:missing|undefined|unset)(?i: required)? (?i:env|environment)(?i: var| variable)?s?:? {_QUOTED}",
        rf"(?i:environment variable not found): {_NAME}",
        rf"{_QUOTED}(?i: env| environment)?(?i: var| variable)? (?:is |was )?"
        r"(?:not set|required|missing|undefined|must be (?:set|defined|provided))",
    )
)
_ENV_FILE = re.compile(r"(.*/)?(\.env[.-][\w.-]+|[\w.-]+\.env|env[.-](example|sample|test))")
_MOST_NAMES = 12


def _variables(sign: Sign, names: list[str]) -> str | None:
    files, given = sign.project.contents, sign.project.options.variables
    if not (names := [name for name in dict.fromkeys(names) if not given.get(name)][:_MOST_NAMES]):
        return None
    cause = f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} not set"
    for path in sorted(filter(_ENV_FILE.fullmatch, files), key=lambda path: ("test" not in path, path.count("/"))):
        text = file_text(files, path)
        if "prod" not in path and all(re.search(rf"(?m)^(export +)?{name} *= *[^\s#]", text) for name in names):
            return f"{cause}; give `env_file: {path}`"
    return f"{cause}; give {config_list('env', (f'{name}=VALUE' for name in names))}"


def _unset(sign: Sign) -> str | None:
    return _variables(sign, [next(filter(None, each.groups())) for each in re.finditer(_UNSET, sign.output)])


def _fields(sign: Sign) -> str | None:
    """pydantic lists the fields of its settings, which are the variables in any case."""
    fields = re.findall(r"(?<![\w.])([\w.]+)\s+(?:E\s+)?[Ff]ield required", sign.output)
    return _variables(sign, [each.upper().replace(".", "__") for each in fields])


def _file(sign: Sign) -> str | None:
    name = posixpath.normpath(sign.name)
    if "." in name and (folder := folder_with(sign.project, name)):
        return f"it looks for `{name}`, which is in another folder; give `workdir: {folder}`"
    if posixpath.basename(name) == ".env":
        return 'it needs a file `.env`, which is not committed; make one, as in `migrate_commands: ["touch .env"]`'
    return None


VARIABLES = (Rule(r"validation errors? for \w*(?:Settings|Config|Env)", _fields), Rule(_UNSET, _unset))
OTHERS = (
    Rule(
        r"settings are not configured|AppRegistryNotReady|ImproperlyConfigured: Requested setting",
        "Django has no settings; name them, as in `env: [DJANGO_SETTINGS_MODULE=tests.settings]`",
    ),
    Rule(
        r"Missing staticfiles manifest entry",
        'its static files are not collected; give `migrate_commands: ["python manage.py collectstatic --noinput"]`',
    ),
    Rule(
        r"No such file or directory: '([^'\n]+)'|no such file or directory, \w+ '([^'\n]+)'|open (\S+): no such file",
        _file,
    ),
)
