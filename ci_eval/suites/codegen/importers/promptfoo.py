"""A promptfoo config: its prompts, models and variables. Its assertions judge a reply's text, so each is only named."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import yaml

from ci_eval.config.document import read_yaml
from ci_eval.config.json_files import read_json_lines
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.report.numbers import plural
from ci_eval.suites.codegen.importers import Imported
from ci_eval.suites.codegen.importers.promptfoo_models import convert_provider

_FILE = "file://"
_DATA = (".yaml", ".yml", ".json")
_TEXT = (".txt", ".md", ".j2", ".jinja", ".njk", ".prompt")
_PROGRAM = re.compile(r"\.(?:[cm]?[jt]s|py|go|rb|sh)(?::[\w.]+)?$")
_MAX_COMBINATIONS = 1000
_READ = ("description", "prompts", "providers", "targets", "tests", "defaultTest")


def convert(source: Path, out: Path) -> Imported:
    """`out` is the config to write, or a folder for it."""
    config = out if out.suffix in (".yml", ".yaml") else out / "ci-eval.yml"
    given = _read(source)
    if not isinstance(given, dict) or "prompts" not in given:
        raise ConfigError(f"{source} has no `prompts`; give a promptfooconfig.yaml")
    reader = _Reader(source.parent)
    reader.left_out += [f"the key `{key}`" for key in given if key not in _READ and not key.startswith("$")]
    models, prompts = reader.models(given.get("providers") or given.get("targets")), reader.prompts(given["prompts"])
    cases = reader.cases(given.get("tests"), given.get("defaultTest"))
    files: dict[str, str] = {}
    suites = {}
    for number, system in enumerate(dict.fromkeys(system for system, _ in prompts), 1):
        own = {f"prompts/imported-{n}.j2": text for n, (its, text) in enumerate(prompts, 1) if its == system}
        suite = {"kind": "codegen", "model": list(models), "prompt": list(own), "cases": "cases/imported.yml"}
        if system is not None:
            own[suite.setdefault("system", f"prompts/imported-system-{number}.j2")] = system  # type: ignore[index]
        suites["imported" + f"-{number}" * (number > 1)] = suite | {"returns": "value"}
        files |= own
    files[config.name] = _dump({"version": 1, "models": models, "suites": suites})
    files["cases/imported.yml"] = _dump(cases)
    counts = ", ".join(
        plural(len(each), name) for name, each in (("prompt", prompts), ("model", models), ("case", cases))
    )
    messages = [f"Wrote {config} with {counts}."]
    if reader.left_out:
        messages += ["These were not carried over:", *(f"- {each}" for each in reader.left_out)]
    messages.append(
        "A suite judges what the code does. Before it can run, give each case in cases/imported.yml an `input` and "
        "what is `expected`, or a `test`, and set the suite's `language`."
    )
    return Imported({config.parent / name: text for name, text in files.items()}, messages)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.left_out: list[str] = []
        self._folder = folder

    def models(self, given: Any) -> dict[str, Any]:
        models: dict[str, Any] = {}
        for each in self._entries(given, "provider"):
            if isinstance(each, dict) and "id" not in each and len(each) == 1:
                [(name, rest)] = each.items()
                each = {**_mapping(rest), "id": name}
            provider = each if isinstance(each, dict) else {"id": each}
            entry, unused = convert_provider(name := str(provider.get("id")), _mapping(provider.get("config")))
            unused += [key for key in provider if key not in ("id", "label", "config")] if entry else []
            self.left_out += (
                [f"`{key}` of the provider {name}" for key in unused] if entry else [f"the provider {name}"]
            )
            if entry:
                models[_unused_name(str(provider.get("label") or entry["model"]), models)] = entry
        return models

    def prompts(self, given: Any) -> list[tuple[str | None, str]]:
        """Each with its system message."""
        found = []
        is_labelled = isinstance(given, dict) and not given.keys() & {"raw", "id"}
        for each in list(given) if is_labelled else _listed(given):
            if isinstance(each, dict):
                self.left_out += [f"`config` of the prompt {each.get('label') or each.get('id')}"] * ("config" in each)
                each = each.get("raw") or each.get("id")
            name = str(each)
            is_file = name.startswith(_FILE) or (
                " " not in name and (name.endswith(_TEXT + _DATA) or _PROGRAM.search(name))
            )
            if not is_file:
                found += self._turns(name, f"{name:.40}")
            elif not name.endswith(_TEXT + _DATA):
                self.left_out.append(f"the prompt {name}, which is not plain text")
            for path in self._paths(name) if is_file and name.endswith(_TEXT + _DATA) else ():
                text = json.dumps(_read(path)) if path.suffix in (".yaml", ".yml") else _text(path)
                for part in re.split(r"(?m)^---[ \t]*$", text) if path.suffix == ".txt" else [text]:
                    found += self._turns(part.strip(), path.name) if part.strip() else []
        return found

    def cases(self, tests: Any, default: Any) -> list[dict[str, Any]]:
        default = _mapping(next(self._entries(default, "default test"), None))
        self._name_the_rest(default, "defaultTest")
        cases: dict[str, dict[str, Any]] = {}
        for number, test in enumerate(map(_mapping, self._entries(tests, "tests")), 1):
            name = f"test-{number}"
            self._name_the_rest(test, name)
            variables = self._variables(default.get("vars")) | self._variables(test.get("vars"))
            options = _mapping(default.get("options")) | _mapping(test.get("options"))
            # promptfoo makes a test of each item in a list of texts.
            expands = [
                key
                for key, value in variables.items()
                if isinstance(value, list) and value and isinstance(value[0], str)
            ]
            choices = product(*(variables[key] for key in expands if not options.get("disableVarExpansion")))
            combinations = list(islice(choices, _MAX_COMBINATIONS + 1))
            if len(combinations) > _MAX_COMBINATIONS:
                raise ConfigError(f"the lists in {name} make over {_MAX_COMBINATIONS:,} tests; shorten them")
            for values in combinations:
                chosen = variables | dict(zip(expands, values, strict=False))
                title = {"name": str(test["description"])} if test.get("description") and "name" not in chosen else {}
                key = _unused_name(name, cases)
                cases[key] = {"id": key, **title, "vars": {each: self._value(chosen[each], name) for each in chosen}}
        return list(cases.values())

    def _turns(self, text: str, name: str) -> list[tuple[str | None, str]]:
        try:
            messages = json.loads(text)
        except ValueError:
            messages = None
        if not isinstance(messages, list) and not re.match(r'\s*\[\s*\{\s*"(role|content)"', text):
            return [(None, _as_jinja(text))]
        turns = [_mapping(each) for each in messages or ()]
        is_text = all(isinstance(each.get("content"), str) for each in turns)
        if not is_text or [each.get("role") for each in turns] not in (
            ["user"],
            ["system", "user"],
            ["developer", "user"],
        ):
            self.left_out.append(f"the prompt {name}, which is more than a system message and one question")
            return []
        return [(_as_jinja(turns[0]["content"]) if turns[1:] else None, _as_jinja(turns[-1]["content"]))]

    def _name_the_rest(self, test: dict[str, Any], name: str) -> None:
        for each in map(_mapping, _listed(test.get("assert"))):
            value = json.dumps(
                each.get("value", each.get("assert", each.get("threshold", each.get("$ref", "")))), ensure_ascii=False
            )
            self.left_out.append(f"in {name}, the assertion `{each.get('type', '$ref')}` {value:.200}")
        self.left_out += [f"in {name}, `{key}`" for key in test if key not in ("vars", "assert", "description")]

    def _entries(self, given: Any, what: str) -> Iterator[Any]:
        """A list's items, with those that name files replaced by what the files hold."""
        for each in _listed(given):
            if not isinstance(each, str) or not (each.startswith(_FILE) or what != "provider"):
                yield each
            elif not each.endswith((*_DATA, ".csv", ".jsonl")) or re.match(r"(?!file)\w+://", each):
                self.left_out.append(f"the {what} {each}")
            else:
                yield from (entry for path in self._paths(each) for entry in _listed(_read(path)))

    def _variables(self, given: Any) -> dict[str, Any]:
        return {key: value for each in self._entries(given, "variables") for key, value in _mapping(each).items()}

    def _value(self, value: Any, test: str) -> Any:
        if not (isinstance(value, str) and value.startswith(_FILE)):
            return value
        if _PROGRAM.search(value) or not (path := self._folder / value.removeprefix(_FILE)).is_file():
            self.left_out.append(f"in {test}, the contents of {value}")
            return value
        return _read(path) if path.suffix in (".yaml", ".yml") else _text(path).strip()

    def _paths(self, name: str) -> list[Path]:
        pattern = name.removeprefix(_FILE)
        return (sorted(self._folder.glob(pattern)) if re.match(r"[^/].*[*?]|\*", pattern) else []) or [
            self._folder / pattern
        ]


def _read(path: Path) -> Any:
    if path.suffix == ".csv":
        return [_test_of(row) for row in csv.DictReader(io.StringIO(_text(path)))]
    if path.suffix == ".jsonl":
        return [row.value for row in read_json_lines(_text(path), str(path))]
    return read_yaml(path.read_bytes(), str(path)).value


def _test_of(row: dict[str, str]) -> dict[str, Any]:
    """Columns that begin with two underscores are promptfoo's own."""
    own = {key: value for key, value in row.items() if key and key.startswith("__") and value}
    asserts = [{"type": key, "value": own.pop(key)} for key in list(own) if key.startswith("__expected")]
    variables = {key.strip(): value or "" for key, value in row.items() if key and not key.startswith("__")}
    return {"vars": variables, "assert": asserts, "description": own.pop("__description", None), **own}


def _as_jinja(nunjucks: str) -> str:
    return re.sub(r"(\{\{[^{}]*\|\s*)dump\b", r"\1tojson", nunjucks) + "\n"


def _text(path: Path) -> str:
    return decode(path.read_bytes(), str(path))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _unused_name(name: str, taken: dict[str, Any]) -> str:
    return next(each for each in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 2))) if each not in taken)


def _dump(value: Any) -> str:
    return yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False, allow_unicode=True, width=120)
