"""Users' prompt templates. They may come from a stranger's pull request, so they render within limits."""

from __future__ import annotations

import posixpath
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jinja2
from jinja2 import meta

from ci_eval.cache import digest
from ci_eval.config.rendering import LimitedEnvironment, render_within_limits
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.templating import templates_folder

MAX_TEMPLATE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class PromptTemplate:
    path: str  # from the repository's root
    # Its own text and that of every template that it includes, by path from the repository's root.
    sources: Mapping[str, str]
    # (including path, name as written) -> included path
    links: Mapping[tuple[str, str], str]

    @classmethod
    def load(cls, tree: Tree, path: str) -> PromptTemplate:
        """An included name is looked up beside the template that names it, then beside the config."""
        root = Tree(tree.store)
        start = tree.locate(path)
        sources = {start: tree.text(path)}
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
        return cls(start, sources, links)

    @classmethod
    def built_in(cls, name: str) -> PromptTemplate:
        """One of templates/prompts/."""
        return cls.load(Tree.of_folder(templates_folder()), f"prompts/{name}")

    @cached_property
    def fingerprint(self) -> str:
        """The same for a file that was only moved."""
        return digest(list(self.sources.values()))

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names that it may read, so that costly ones need be worked out only if used."""
        names = (meta.find_undeclared_variables(_parse(path, text)) for path, text in self.sources.items())
        return frozenset().union(*names)

    def render(self, variables: Mapping[str, Any]) -> str:
        try:
            return render_within_limits(self._compiled, variables)
        except jinja2.UndefinedError as error:
            known = ", ".join(sorted(variables)) or "none"
            raise ConfigError(f"{self._place(error)}: {error.message}; the variables here are: {known}") from error
        except jinja2.TemplateNotFound as error:
            raise ConfigError(f"{self._place(error)}: there is no template `{error.name}`; check its path") from error
        except Exception as error:  # a template is a small program, and can raise anything
            raise ConfigError(f"{self._place(error)}: the template failed: {error}; mend that line") from error

    @cached_property
    def _compiled(self) -> jinja2.Template:
        loader = jinja2.FunctionLoader(lambda path: (self.sources[path], path, None) if path in self.sources else None)
        return LimitedEnvironment(loader, self.links).get_template(self.path)

    def _place(self, error: Exception) -> str:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self.sources]
        return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else self.path


def _parse(path: str, text: str) -> jinja2.nodes.Template:
    if len(text) > MAX_TEMPLATE_CHARACTERS:
        raise ConfigError(f"{path} has over {MAX_TEMPLATE_CHARACTERS:,} characters; shorten it")
    try:
        environment = LimitedEnvironment()
        environment.compile(text, raw=True)  # finds unknown filters too
        return environment.parse(text)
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
