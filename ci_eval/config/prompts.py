"""Users' prompt templates. They may come from a stranger's pull request, so they render within limits."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import jinja2
from jinja2 import meta

from ci_eval.cache import digest
from ci_eval.config.render_child import MAX_PROMPT_CHARACTERS
from ci_eval.config.rendering import Renderer
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.shipped_files import templates_folder

MAX_TEMPLATE_CHARACTERS = 1_000_000
RENDERER = Renderer()
# As in `str.format`, but any other brace stays as it is.
_PLACEHOLDER = re.compile(r"(\{\{|\}\})|\{([^\W\d]\w*)\}")

Syntax = Literal["jinja", "placeholders", "text"]


@dataclass(frozen=True)
class PromptTemplate:
    path: str  # from the repository's root
    # Its own text and that of every template that it includes, by path from the repository's root.
    sources: Mapping[str, str]
    # (including path, name as written) -> included path
    links: Mapping[tuple[str, str], str]
    syntax: Syntax = "jinja"
    first_line: int = 1  # of its text, in a file that holds more
    warning: str = ""  # a sentence, if it may not be sent as its author expects
    is_built_in: bool = False

    @classmethod
    def load(cls, tree: Tree, path: str) -> PromptTemplate:
        return cls.with_includes(tree, tree.locate(path), tree.text(path))

    @classmethod
    def with_includes(cls, tree: Tree, start: str, text: str, line: int = 1) -> PromptTemplate:
        """An included name is looked up beside the template that names it, then beside the config."""
        root, sources = Tree(tree.store), {start: text}
        links = {}
        pending = [start]
        while pending:
            current = pending.pop()
            for name in _included_names(current, sources[current]):
                places = (Tree(tree.store, posixpath.dirname(current)), tree)
                found = next((place.locate(name) for place in places if place.exists(name)), None)
                if found is None:
                    continue  # an error only if rendering reaches it, since `ignore missing` is allowed
                links[current, name] = found
                if found not in sources:
                    sources[found] = root.text(found)
                    pending.append(found)
        return cls(start, sources, links, first_line=line)

    @classmethod
    def of_text(cls, path: str, text: str, syntax: Syntax, line: int = 1) -> PromptTemplate:
        """One that includes no other."""
        if syntax == "jinja":
            _parse(path, text)
        return cls(path, {path: text}, {}, syntax, line)

    @classmethod
    def built_in(cls, name: str) -> PromptTemplate:
        """One of templates/prompts/."""
        return replace(cls.load(Tree.of_folder(templates_folder()), f"prompts/{name}"), is_built_in=True)

    @cached_property
    def fingerprint(self) -> str:
        """The same for a file that was only moved."""
        return digest(list(self.sources.values()), *([] if self.syntax == "jinja" else [self.syntax]))

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names that it may read, so that costly ones need be worked out only if used."""
        if self.syntax != "jinja":
            return placeholders(self.sources[self.path]) if self.syntax == "placeholders" else frozenset()
        return frozenset(RENDERER.run(self.sources, self.links, None))

    def render(self, variables: Mapping[str, Any]) -> str:
        if self.syntax == "jinja":
            return str(RENDERER.run(self.sources, self.links, dict(variables)))
        if unknown := sorted(self.variables - variables.keys()):
            raise ConfigError(
                f"{self.path}: `{{{unknown[0]}}}` is not a variable; double the braces if they are text. "
                f"The variables here are: {', '.join(sorted(variables)) or 'none'}"
            )
        text = self.sources[self.path]
        if self.syntax == "text":
            return text
        pieces = _PLACEHOLDER.split(text)
        filled = {name: str(variables[name]) for name in self.variables}
        if sum(len(filled[name]) for name in pieces[2::3] if name) > MAX_PROMPT_CHARACTERS:
            raise ConfigError(f"{self.path} makes more than {MAX_PROMPT_CHARACTERS:,} characters; shorten it")
        return _PLACEHOLDER.sub(lambda found: found[1][0] if found[1] else filled[found[2]], text)


def placeholders(text: str) -> frozenset[str]:
    return frozenset(name for _, name in _PLACEHOLDER.findall(text) if name)


def _parse(path: str, text: str) -> jinja2.nodes.Template:
    if len(text) > MAX_TEMPLATE_CHARACTERS:
        raise ConfigError(f"{path} has over {MAX_TEMPLATE_CHARACTERS:,} characters; shorten it")
    try:
        return jinja2.Environment().parse(text)  # not compiled here, as that already evaluates constants
    except jinja2.TemplateSyntaxError as error:
        cause = str(error.message).rstrip(".")
        fix = "put text that is not Jinja between {% raw %} and {% endraw %}"
        raise ConfigError(f"{path}:{error.lineno}: not a valid template: {cause}; {fix}") from error
    except RecursionError as error:
        raise ConfigError(f"{path} is nested too deeply; simplify it") from error


def _included_names(path: str, text: str) -> list[str]:
    names = list(meta.find_referenced_templates(_parse(path, text)))
    if None in names:
        # Otherwise an edit to the included file could go unnoticed and unmeasured.
        raise ConfigError(f"{path} includes a template whose name is computed; write each name out in quotes")
    return [name for name in names if name]
