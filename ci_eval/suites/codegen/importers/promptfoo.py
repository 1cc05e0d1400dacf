"""A promptfoo config: its prompts, models and variables. Its assertions judge a reply's text, so each is only named."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ci_eval.config.document import read_yaml
from ci_eval.config.prompts import PromptTemplate
from ci_eval.errors import ConfigError
from ci_eval.naming import unused_name
from ci_eval.report.numbers import plural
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
from ci_eval.suites.codegen.importers.promptfoo_models import convert_provider
from ci_eval.suites.codegen.importers.promptfoo_tests import CaseConverter
from ci_eval.suites.codegen.importers.suite_files import as_yaml
from ci_eval.suites.importing import Imported

_PROMPT_FILES = (".txt", ".md", ".j2", ".jinja", ".njk", ".prompt", ".csv", *DATA)
_READ = ("description", "prompts", "providers", "targets", "tests", "defaultTest")


def convert(source: Path, out: Path) -> Imported:
    """`out` is the config to write, or a folder for it."""
    config = out if out.suffix in (".yml", ".yaml") else out / "ci-eval.yml"
    given = read_data(source)
    if not isinstance(given, dict) or "prompts" not in given:
        raise ConfigError(f"{source} has no `prompts`; give a promptfooconfig.yaml")
    reader = _Reader(source.parent)
    reader.left_out += [f"the key `{key}`" for key in given if key not in _READ and not key.startswith("$")]
    models, prompts = reader.models(given.get("providers") or given.get("targets")), reader.prompts(given["prompts"])
    used = reader.variables(prompts)
    cases = CaseConverter(source.parent, used, reader.left_out).cases(given.get("tests"), given.get("defaultTest"))
    empty = [f"`{name}`" for name in sorted(used) if cases and all(case["vars"][name] == "" for case in cases)]
    # A case's `id` is ours, so such a variable takes another name.
    renaming = "{% set id = test_id %}" * ("id" in used)
    for case in cases:
        case["vars"] = {"test_id" if key == "id" else key: value for key, value in case["vars"].items()}
    files: dict[str, str] = {}
    suites = {}
    for number, system in enumerate(dict.fromkeys(system for system, _ in prompts), 1):
        own = {f"prompts/imported-{n}.j2": renaming + text for n, (its, text) in enumerate(prompts, 1) if its == system}
        suite = {"kind": "codegen", "model": list(models), "prompt": list(own), "cases": "cases/imported.yml"}
        if system is not None:
            suite["system"] = name = f"prompts/imported-system-{number}.j2"
            own[name] = renaming + system
        suites["imported" + f"-{number}" * (number > 1)] = suite | {"returns": "value"}
        files |= own
    files[config.name] = as_yaml({"version": 1, "models": models, "suites": suites})
    files["cases/imported.yml"] = as_yaml(cases)
    counts = ", ".join(
        plural(len(each), name) for name, each in (("prompt", prompts), ("model", models), ("case", cases))
    )
    messages = [f"Wrote {config} with {counts}."]
    if empty:
        messages.append(f"No test gives a value to {', '.join(empty)}, which a prompt uses; check the spelling.")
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
        for each in self._providers(given):
            if isinstance(each, dict) and "id" not in each and len(each) == 1:
                [(name, rest)] = each.items()
                each = {**mapping(rest), "id": name}
            provider = each if isinstance(each, dict) else {"id": each}
            entry, unused = convert_provider(name := str(provider.get("id")), mapping(provider.get("config")))
            unused += [key for key in provider if key not in ("id", "label", "config")] if entry else []
            self.left_out += (
                [f"`{key}` of the provider {name}" for key in unused] if entry else [f"the provider {name}"]
            )
            if entry:
                models[unused_name(str(provider.get("label") or entry["model"]), models)] = entry
        return models

    def prompts(self, given: Any) -> list[tuple[str | None, str]]:
        """Each with its system message."""
        found = []
        is_labelled = isinstance(given, dict) and not given.keys() & {"raw", "id"}
        for each in list(given) if is_labelled else as_list(given):
            if isinstance(each, dict):
                self.left_out += [f"`config` of the prompt {each.get('label') or each.get('id')}"] * ("config" in each)
                each = each.get("raw") or each.get("id")
            name = str(each)
            is_one_word = not re.search(r"\s|\{\{", name)
            if (is_one_word and re.match(r"(?!file)\w+://", name)) or (
                PROGRAM.search(name) and (is_one_word or name.startswith((FILE, "exec:")))
            ):
                self.left_out.append(f"the prompt {name}, which is not plain text")
            elif name.startswith(FILE) or (is_one_word and name.endswith(_PROMPT_FILES)) or self._is_path(name):
                for path in find_files(name, self._folder):
                    found += [turns for text in self._texts(path) for turns in self._turns(text, path.name)]
            else:
                found += self._turns(name, f"{name:.40}")
        return found

    def variables(self, prompts: list[tuple[str | None, str]]) -> list[str]:
        names: set[str] = set()
        for text in filter(None, (text for turns in prompts for text in turns)):
            try:
                names |= PromptTemplate.of_text("prompt", text, "jinja").variables
            except ConfigError as error:
                self.left_out.append(f"Nunjucks that Jinja does not read, in `{text.strip():.40}`: {error}")
        self.left_out += ["the environment variables that a prompt reads from `env`"] * ("env" in names)
        return sorted(names - {"env"})

    def _is_path(self, name: str) -> bool:
        return not re.search(r"\n|\{\{|[^/]{200}", name) and find_files(name, self._folder)[0].is_file()

    def _texts(self, path: Path) -> list[str]:
        """The prompts in a file."""
        if not path.name.endswith(_PROMPT_FILES):
            self.left_out.append(f"the prompt {path.name}, which is not plain text")
            return []
        if path.suffix == ".csv":
            return [row.get("prompt") or next(iter(row.values())) for row in read_records(path, ["prompt"])]
        if path.suffix in (".yaml", ".yml"):
            return [json.dumps(read_data(path), ensure_ascii=False)]
        separator = {".txt": r"(?m)^[ \t]*---[ \t]*$", ".jsonl": "\n"}.get(path.suffix)
        if separator is None:
            return [read_text(path)]
        return [part.strip() for part in re.split(separator, read_text(path)) if part.strip()]

    def _turns(self, text: str, name: str) -> list[tuple[str | None, str]]:
        try:
            is_yaml = text.lstrip().startswith("- role:")
            messages = read_yaml(text.encode(), name).value if is_yaml else json.loads(text)
        except (ValueError, ConfigError):
            messages = None
        if not isinstance(messages, list) and not re.match(r'\s*(\[\s*\{\s*"(role|content)"|- role:)', text):
            return [(None, as_jinja(text))]
        turns = [mapping(each) for each in messages or ()]
        is_text = all(isinstance(each.get("content"), str) for each in turns)
        if not is_text or [each.get("role") for each in turns] not in (
            ["user"],
            ["system", "user"],
            ["developer", "user"],
        ):
            self.left_out.append(f"the prompt {name}, which is more than a system message and one question")
            return []
        texts = [
            as_jinja(read_text(find_files(text, self._folder)[0]) if text.startswith(FILE) else text)
            for text in (each["content"] for each in turns)
        ]
        return [(texts[0] if texts[1:] else None, texts[-1])]

    def _providers(self, given: Any) -> Iterator[Any]:
        for each in as_list(given):
            if isinstance(each, str) and each.startswith(FILE) and each.endswith(DATA):
                yield from (entry for path in find_files(each, self._folder) for entry in as_list(read_data(path)))
            else:
                yield each
