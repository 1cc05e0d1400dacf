"""Where a repository's files come from. Nothing in them is ever run on the host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from ci_eval.cache import Cache
from ci_eval.config.section import suggest
from ci_eval.config.tree import Tree
from ci_eval.errors import SetupError
from ci_eval.sources.base import Access, Origin, SourceOptions
from ci_eval.sources.git import GitSource
from ci_eval.sources.github import GitHubSource
from ci_eval.sources.local import LocalSource
from ci_eval.sources.pypi import PyPISource
from ci_eval.sources.snapshot import Snapshot, make_snapshot
from ci_eval.trust import Trust

__all__ = ["SOURCES", "Snapshot", "Source", "fetch_source"]

_AnySource = LocalSource | PyPISource | GitSource | GitHubSource
SOURCES: dict[str, type[SourceOptions]] = {
    get_args(each.model_fields["type"].annotation)[0]: each for each in get_args(_AnySource)
}


def _check_type(value: Any) -> Any:
    if isinstance(value, _AnySource):
        return value
    if not isinstance(value, dict) or "type" not in value:
        raise ValueError(f"needs a `type`, one of {', '.join(SOURCES)}; write it as {{type: local, path: lib}}")
    if not isinstance(value["type"], str) or value["type"] not in SOURCES:
        raise ValueError(f"the type `{value['type']}` is unknown; {suggest(str(value['type']), SOURCES)}")
    return value


Source = Annotated[_AnySource, Field(discriminator="type"), BeforeValidator(_check_type)]


def fetch_source(source: Origin, tree: Tree, cache: Cache, environ: Mapping[str, str], trust: Trust) -> Snapshot:
    """Raises `SetupError` if the files cannot be had or are unsafe, and `ConfigError` if a path is wrong."""
    refusal = trust.why_not_private(names, tree) if (names := source.names(environ)) else None
    try:
        return make_snapshot(source, source.fetch(tree, Access(cache, environ, is_anonymous=bool(refusal))))
    except SetupError as error:
        if refusal:
            raise type(error)(f"if {names[0]} is private, {refusal}. Read with no credential: {error}") from error
        raise
