"""A subject is a list of named parts. Its fingerprint, its diff and the undoing of an edit all come from those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ci_eval.cache import digest
from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.tree import File
from ci_eval.results import PartKind
from ci_eval.spooled import Contents


@dataclass(frozen=True, kw_only=True)
class Part:
    kind: PartKind
    name: str = ""  # tells a subject's parts of one kind apart, as a prompt's role does
    # As JSON, in order: all that it is. The fields below are only for people.
    facts: Mapping[str, Any]
    contents: Mapping[str, Contents] = field(default_factory=dict, repr=False)  # by path from the repository's root
    path: str = ""  # the one of `contents` that stands for it
    first_line: int = 1  # of its text, in a file that holds more
    warning: str = ""

    @classmethod
    def of_prompt(cls, role: str, template: PromptTemplate) -> Part:
        """With no path among its facts, as a prompt that was only moved is the same."""
        places = {path: number for number, path in enumerate(template.sources)}
        includes = [(places[parent], name, places[path]) for (parent, name), path in template.links.items()]
        return cls(
            kind=PartKind.PROMPT,
            name=role,
            facts={"texts": template.fingerprint, "includes": includes},
            contents={path: text.encode(errors="replace") for path, text in template.sources.items()},
            path=template.path,
            first_line=template.first_line,
            warning=template.warning,
        )

    @property
    def key(self) -> tuple[PartKind, str]:
        return self.kind, self.name

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.kind, self.name, dict(self.facts))


def fingerprint(parts: Iterable[Part]) -> str:
    return digest([part.fingerprint for part in parts])


def files_digest(files: Iterable[File]) -> str:
    return digest([(file.path, file.contents, file.executable) for file in files])


def file_facts(files: Iterable[File]) -> dict[str, str]:
    """The value of a part's `files`."""
    return {file.path: files_digest([file]) for file in files}


def file_contents(files: Iterable[File]) -> dict[str, Contents]:
    return {file.path: file.contents for file in files}
