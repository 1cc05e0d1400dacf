"""promptfoo's tests, as cases that hold the variables which promptfoo would give to a prompt."""

from __future__ import annotations

import json
import mimetypes
import re
from collections.abc import Collection, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

from ci_eval.config.prompts import PromptTemplate
from ci_eval.errors import ConfigError
from ci_eval.naming import unused_name
from ci_eval.suites.codegen.importers.promptfoo_files import (
    DATA,
    FILE,
    PROGRAM,
    as_jinja,
    as_list,
    find_files,
    mapping,
    read_data,
    read_records,
    read_text,
)

_MAX_COMBINATIONS = 1000
_MAX_ROUNDS = 5  # of variables inside variables, as in promptfoo
_TAG = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MEDIA = ("image/", "audio/", "video/", "application/pdf")


class CaseConverter:
    def __init__(self, folder: Path, used: Collection[str], left_out: list[str]) -> None:
        """`folder` is the config's, and `used` are the variables that its prompts read."""
        self._folder = folder
        self._used = used
        self._left_out = left_out

    def cases(self, tests: Any, default_test: Any) -> list[dict[str, Any]]:
        default = next(self._tests(default_test), {})
        self._name_the_rest(default, "defaultTest")
        cases: dict[str, dict[str, Any]] = {}
        # With no tests, promptfoo runs each prompt once.
        for number, test in enumerate(self._tests(tests or {}), 1):
            name = f"test-{number}"
            self._name_the_rest(test, name)
            variables = default.get("vars", {}) | test["vars"]
            expands = not (mapping(default.get("options")) | mapping(test.get("options"))).get("disableVarExpansion")
            choices = product(*(self._choices(value) if expands else [value] for value in variables.values()))
            combinations = list(islice(choices, _MAX_COMBINATIONS + 1))
            if len(combinations) > _MAX_COMBINATIONS:
                raise ConfigError(f"the lists in {name} make over {_MAX_COMBINATIONS:,} tests; shorten them")
            for values in combinations:
                chosen = {key: self._loaded(value, name) for key, value in zip(variables, values, strict=True)}
                # Nunjucks prints nothing for a variable that a test lacks.
                chosen = self._filled(chosen, name) | {key: "" for key in self._used if key not in chosen}
                title = {"name": str(test["description"])} if test.get("description") and "name" not in chosen else {}
                key = unused_name(name, cases)
                cases[key] = {"id": key, **title, "vars": chosen}
        return list(cases.values())

    def _tests(self, given: Any) -> Iterator[dict[str, Any]]:
        for each in as_list(given):
            name = each.get("path") if isinstance(each, dict) else str(each)
            if name is None:
                yield self._with_variables(each, self._folder)
            elif not name.endswith((*DATA, ".csv", "*", "}")) or re.match(r"(?!file)\w+://", name):
                self._left_out.append(f"the tests {name}")
            else:
                for path in find_files(name, self._folder):
                    if path.suffix == ".csv":
                        yield from map(_test_of, read_records(path, self._used))
                    else:
                        yield from (
                            self._with_variables(test, path.parent) for test in as_list(read_data(path, self._folder))
                        )

    def _with_variables(self, test: Any, folder: Path) -> dict[str, Any]:
        """A file of variables lies beside the test that names it."""
        variables: dict[str, Any] = {}
        for each in as_list(mapping(test).get("vars")):
            for found in map(read_data, find_files(each, folder)) if isinstance(each, str) else [each]:
                variables |= mapping(found)
        return mapping(test) | {"vars": variables}

    def _choices(self, value: Any) -> list[Any]:
        """promptfoo makes a test of each item in a list of texts, and of each file that a glob matches."""
        if isinstance(value, str) and value.startswith(FILE) and re.search(r"[*?{]", value):
            return [f"{FILE}{path.absolute()}" for path in find_files(value, self._folder)]
        return value if isinstance(value, list) and value and isinstance(value[0], str) else [value]

    def _loaded(self, value: Any, test: str) -> Any:
        """A file that is one variable's value lies beside the config, wherever its test is."""
        if not isinstance(value, str):
            return "" if value is None else value  # as Nunjucks prints it
        if not value.startswith((FILE, "package:")):
            return value.removesuffix("\n")
        path = self._folder / value.removeprefix(FILE).replace("\\", "/")
        if PROGRAM.search(value) or (mimetypes.guess_type(path)[0] or "").startswith(_MEDIA) or not path.is_file():
            self._left_out.append(f"in {test}, the contents of {value}")
            return value
        if path.suffix in (".yaml", ".yml"):
            return json.dumps(read_data(path), ensure_ascii=False, separators=(",", ":"))
        return read_text(path).strip()

    def _filled(self, variables: dict[str, Any], test: str) -> dict[str, Any]:
        """A text is itself a template over the other variables."""
        pending = [key for key, value in variables.items() if isinstance(value, str) and re.search(r"\{[{%]", value)]
        for _ in range(_MAX_ROUNDS):
            for key in pending[:]:
                try:
                    template = PromptTemplate.of_text(key, as_jinja(variables[key]), "jinja")
                    if "env" in template.variables - variables.keys():
                        self._left_out.append(f"in {test}, the environment variable in `{key}`")
                    elif template.variables.intersection(pending):
                        continue
                    elif template.variables <= variables.keys():
                        variables[key] = template.render(variables)
                    else:
                        variables[key] = _filled_up_to_unknown(variables[key], variables)
                except ConfigError:
                    self._left_out.append(f"in {test}, the template in `{key}`, which is kept as text")
                pending.remove(key)
        return variables

    def _name_the_rest(self, test: dict[str, Any], name: str) -> None:
        for each in map(mapping, as_list(test.get("assert"))):
            value = json.dumps(
                each.get("value", each.get("assert", each.get("threshold", each.get("$ref", "")))), ensure_ascii=False
            )
            self._left_out.append(f"in {name}, the assertion `{each.get('type', '$ref')}` {value:.200}")
        self._left_out += [f"in {name}, `{key}`" for key in test if key not in ("vars", "assert", "description")]


def _filled_up_to_unknown(text: str, variables: dict[str, Any]) -> str:
    stop = next((tag.start() for tag in _TAG.finditer(text) if tag[1] not in variables), len(text))
    return _TAG.sub(lambda tag: str(variables[tag[1]]), text[:stop]) + text[stop:]


def _test_of(row: dict[str, str]) -> dict[str, Any]:
    """Columns that begin with two underscores are promptfoo's own."""
    own = {key: value for key, value in row.items() if key.startswith("__") and value}
    asserts = [{"type": key, "value": own.pop(key)} for key in list(own) if key.startswith("__expected")]
    variables = {key: value for key, value in row.items() if not key.startswith("__")}
    return {"vars": variables, "assert": asserts, "description": own.pop("__description", None), **own}
