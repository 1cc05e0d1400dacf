"""Turns a skill's `evals/evals.json` into tasks that ask whether each request makes the agent use the skill."""

from __future__ import annotations

import json
import re
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from ci_eval.config.json_files import parse_json
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.report.numbers import plural
from ci_eval.suites.importing import Imported


class _Request(BaseModel, extra="allow"):
    id: int | str | None = None
    prompt: str = Field(pattern=r"\S", validation_alias=AliasChoices("prompt", "query"))
    files: list[str] = []
    should_trigger: bool = Field(True, validation_alias=AliasChoices("should_trigger", "shouldTrigger"))
    expected_output: str = ""
    expectations: list[object] = Field([], validation_alias=AliasChoices("expectations", "assertions"))


class _Evals(BaseModel, extra="allow"):
    skill_name: str | None = None
    evals: list[_Request] = Field(min_length=1)


def convert(source: Path, out: Path) -> Imported:
    """`source` is the file, or the skill's folder."""
    path = source / "evals" / "evals.json" if source.is_dir() else source
    skill = path.resolve().parent.parent if path.resolve().parent.name == "evals" else path.resolve().parent
    given = Section.from_value(parse_json(decode(path.read_bytes(), str(path)), str(path), "fix it"), str(path))
    if isinstance(given.value, list):  # a list of queries that should or should not trigger it
        given = Section.from_value({"evals": given.value}, str(path))
    evals = given.parse(_Evals)
    name = (evals.skill_name or "").strip() or skill.name
    files: dict[Path, bytes] = {}
    for number, request in enumerate(evals.evals, start=1):
        label = re.sub(r"[^\w-]+", "-", f"{name}-{number if request.id is None else request.id}").strip("-")
        if (folder := out / label) / "task.toml" in files:
            raise ConfigError(f"{path} has two evals with the id `{request.id}`; give each its own")
        files |= {folder / "environment" / each: _input(skill, each, path) for each in request.files}
        listing = "\n\nFiles: " + ", ".join(request.files) if request.files else ""
        files[folder / "instruction.md"] = f"{request.prompt.strip()}{listing}\n".encode(errors="replace")
        files[folder / "task.toml"] = _settings(name, request).encode(errors="replace")
    messages = [
        f"Wrote {plural(len(evals.evals), 'task')} to {out}. Name that folder in the `tasks` of an agent suite, and "
        "list the skill among the agent's `instructions`."
    ]
    if described := sum(bool(each.expectations or each.expected_output) for each in evals.evals):
        messages.append(
            f"Only the use of the skill is checked. The expectations of {plural(described, 'eval')} are prose, and "
            "are kept under `metadata`; turn them into `checks` or a tests/test.sh."
        )
    if unused := sorted({key for each in (evals, *evals.evals) for key in each.model_extra or ()}):
        messages.append(f"These fields are not used: {', '.join(unused)}.")
    return Imported(files, messages)


def _input(skill: Path, name: str, listing: Path) -> bytes:
    if ".." in Path(name).parts or not (skill / name).resolve().is_relative_to(skill) or Path(name).is_absolute():
        raise ConfigError(f"{listing} names `{name}`, which is outside the skill's folder; move it there")
    return (skill / name).read_bytes()


def _settings(skill: str, request: _Request) -> str:
    def text(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    name, key = (f"uses-{skill}", "skill") if request.should_trigger else (f"avoids-{skill}", "never_skill")
    expectations = [each if isinstance(each, str) else json.dumps(each) for each in request.expectations]
    return (
        f"[[checks]]\nname = {text(name)}\n{key} = {text(skill)}\n\n"
        f"[metadata]\nexpected_output = {text(request.expected_output)}\nexpectations = {text(expectations)}\n"
    )
