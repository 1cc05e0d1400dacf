"""Reads the text that `app/prompts.py:SYSTEM` or `prompts.yml:sql.system` names, without running anything."""

from __future__ import annotations

import re
import tomllib
from typing import Any

from ci_eval.config.document import read_yaml
from ci_eval.config.json_files import read_json
from ci_eval.config.python_constants import Computed, read_constants
from ci_eval.config.section import Section, suggest
from ci_eval.errors import ConfigError

NAMED_TEXT = re.compile(r"(?P<file>[^\n{}]+\.(?:py|[cm]?[jt]s|[jt]sx|ya?ml|json|toml)):(?P<name>[\w$.-]+)")


def read_constant(text: str, file: str, name: str) -> tuple[str, int]:
    """And the line where it is. Dots in the name lead into classes, mappings and lists."""
    if not file.endswith((".yml", ".yaml", ".json", ".toml")):
        place = Section.from_value(_constants(text, file), file)
    elif file.endswith(".toml"):
        try:
            place = Section.from_value(tomllib.loads(text), file)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ConfigError(f"{file}: not valid TOML ({error}); fix it") from error
    else:
        place = Section(
            file, read_json(text, file, "fix it") if file.endswith(".json") else read_yaml(text.encode(), file)
        )
    keys = [name] if isinstance(place.value, dict) and name in place.value else name.split(".")
    for key in keys:
        known = (
            list(range(len(place.value)))
            if isinstance(place.value, list)
            else place.value
            if isinstance(place.value, dict)
            else []
        )
        if not (found := [each for each in known if str(each) == key]):
            if isinstance(place.value, Computed):
                break
            raise ConfigError(f"{file} has no `{name}`; {suggest(key, map(str, known))}")
        place = place.at(found[0])
    if isinstance(place.value, Computed):
        raise ConfigError(
            f"{file}:{place.value.line}: `{name}` cannot be known without running the file, as this line computes or "
            "may alter it; make it a plain string, "
            "or measure the program itself with `provider: command`"
        )
    if not isinstance(place.value, str):
        raise ConfigError(f"{file}: `{name}` is not text; name the part of it that is, as in `{name}.key`")
    written = re.search(rf"(?m)^(?:\W|export |const |let |var |static )*{re.escape(keys[-1])}\W*[=:]", text)
    return place.value, place.node.line or (text.count("\n", 0, written.end()) + 1 if written else 1)


def _constants(source: str, file: str) -> dict[str, Any]:
    try:
        if file.endswith(".py"):
            return read_constants(source)
        from ci_eval.config import script_constants

        return script_constants.read_constants(source, file)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        language = "Python" if file.endswith(".py") else "JavaScript or TypeScript"
        raise ConfigError(f"{file}:{getattr(error, 'lineno', 1)}: not valid {language} ({error}); fix it") from error
