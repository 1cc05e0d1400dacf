"""A rule knows one cause by the words in which tools report it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ci_eval.toolchains.base import Project

_MAX_CHARACTERS = 2**17
_LINE_CHARACTERS = 1000
_CONTEXT = 400
_MATCHES_TRIED = 20


@dataclass(frozen=True)
class Sign:
    """One place where a tool's output matches a rule."""

    name: str  # what the pattern captured, if anything
    nearby: str  # the text around it
    output: str
    project: Project


# Gives the cause and the fix, or None if it is not that cause after all.
Advise = Callable[[Sign], str | None]


@dataclass(frozen=True)
class Rule:
    pattern: str
    advice: str | Advise  # a text may hold `{name}`


def first_advice(rules: Iterable[Rule], project: Project, output: str) -> str | None:
    output = re.sub(r"\x1b\[[0-9;]*m", "", output)
    output = "\n".join(line[:_LINE_CHARACTERS] for line in output[-_MAX_CHARACTERS:].splitlines())
    for rule in rules:
        for match, _ in zip(re.finditer(rule.pattern, output), range(_MATCHES_TRIED), strict=False):
            name = next(filter(None, match.groups()), "")
            sign = Sign(name, output[max(0, match.start() - _CONTEXT) : match.end() + _CONTEXT], output, project)
            if advice := rule.advice.replace("{name}", name) if isinstance(rule.advice, str) else rule.advice(sign):
                return advice
    return None


def config_list(key: str, values: Iterable[str]) -> str:
    """A line of YAML that can be pasted. A value in braces is a mapping already."""
    words = (each if re.fullmatch(r"\{.*\}|[A-Za-z][\w./=+-]*", each) else json.dumps(each) for each in values)
    return f"`{key}: [{', '.join(dict.fromkeys(words))}]`"


def folder_with(project: Project, *names: str) -> str | None:
    """The `workdir` from which one of these paths would be found, if none is found from the present one."""
    files = project.contents
    found = [path.removesuffix(name) for name in names for path in files if f"/{path}".endswith(f"/{name}")]
    if not found or "" in found:
        return None
    folder = min(found, key=lambda each: each.count("/")).rstrip("/")
    return folder if project.options.workdir in (None, ".") else f"{project.options.workdir}/{folder}"
