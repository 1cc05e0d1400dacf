"""The process that runs users' templates. Jinja's sandbox keeps them from Python, and the kernel limits the rest."""

from __future__ import annotations

import functools
import json
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_PROMPT_CHARACTERS = 16_000_000
MAX_CPU_SECONDS = 2.0
MAX_MEMORY = 512 * 2**20

Sources = tuple[tuple[str, str], ...]  # (path, text), the main one first
Links = tuple[tuple[tuple[str, str], str], ...]


class _Environment(ImmutableSandboxedEnvironment):
    def __init__(self, sources: Sources, links: Links) -> None:
        texts = dict(sources)
        loader = jinja2.FunctionLoader(lambda path: (texts[path], path, None) if path in texts else None)
        super().__init__(loader=loader, undefined=jinja2.StrictUndefined)
        self._links = dict(links)
        # A prompt that varies could never be replayed from the cache.
        del self.globals["lipsum"], self.filters["random"]
        # Jinja's own is for HTML: it escapes `<`, `'` and other scripts, and sorts keys.
        self.filters["tojson"] = lambda value, indent=None: json.dumps(value, indent=indent, ensure_ascii=False)

    def join_path(self, template: str, parent: str) -> str:
        return self._links.get((parent, template), template)


_environment = functools.lru_cache(maxsize=64)(_Environment)


def _work(sources: Sources, links: Links, variables: Mapping[str, Any] | None) -> Any:
    """The rendered text, or with no variables the names that it may read."""
    environment = _environment(sources, links)
    if variables is None:
        return [name for _, text in sources for name in meta.find_undeclared_variables(environment.parse(text))]
    text = environment.get_template(sources[0][0]).render(variables)
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise ValueError(f"it makes more than {MAX_PROMPT_CHARACTERS:,} characters")
    return text


def _explain(error: Exception, sources: Sources, variables: Mapping[str, Any] | None) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in dict(sources)]
    place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else sources[0][0]
    if isinstance(error, jinja2.UndefinedError):
        return f"{place}: {error.message}; the variables here are: {', '.join(sorted(variables or ())) or 'none'}"
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{error.filename or sources[0][0]}:{error.lineno}: not a valid template: {error.message}"
    if isinstance(error, jinja2.TemplateNotFound):
        return f"{place}: there is no template `{error.name}`; check its path"
    cause = f"it needs more than {MAX_MEMORY // 2**20} MiB" if isinstance(error, MemoryError) else error
    return f"{place}: the template failed: {cause}; mend that line"


def main() -> None:
    with suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    with suppress(EOFError):
        while True:
            sources, links, variables = pickle.load(sys.stdin.buffer)
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # unhandled, so it ends even a loop in C
            try:
                answer = {"value": _work(sources, links, variables)}
            except Exception as error:  # a template is a small program, and can raise anything
                answer = {"error": _explain(error, sources, variables)}
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.write(json.dumps(answer) + "\n")
            sys.stdout.flush()
