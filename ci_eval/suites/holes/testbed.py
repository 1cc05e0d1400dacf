"""Reads the repositories file of llm-ls's testbed and lists the unknown keys, which testbed itself ignores."""

from __future__ import annotations

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from ci_eval.config.section import Section, suggest
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models import read_model
from ci_eval.models.base import ModelSpec
from ci_eval.sources import SOURCES
from ci_eval.suites.holes.options import HoledRepositoryOptions

REQUEST_KEYS = (
    *("model", "backend", "url", "context_window", "fim", "request_body", "tokenizer_config", "tokens_to_clear"),
    *("tls_skip_verify_insecure", "disable_url_path_completion"),
)
# Not the tokenizer's `api_token`: a token in a file would end up in reports and caches.
_INNER_KEYS = {
    "fim": ("enabled", "prefix", "middle", "suffix"),
    "tokenizer_config": ("path", "repository", "url", "to"),
}


@dataclass(frozen=True)
class TestbedFile:
    __test__ = False  # pytest would collect it for its name

    root: Section
    # Their paths are from the tree's folder, like those of a config.
    repositories: tuple[tuple[HoledRepositoryOptions, Section], ...]
    ignored: tuple[ConfigError, ...]  # one for each unknown key

    @property
    def request(self) -> dict[str, Any]:
        """The settings for llm-ls."""
        values = {key: self.root.at(key).value for key in REQUEST_KEYS}
        # The first files had this name for it.
        if values["request_body"] is None:
            values["request_body"] = self.root.at("request_params").value
        for key, known in _INNER_KEYS.items():
            values[key] = _known(self.root.at(key), known, [])
        return {key: value for key, value in values.items() if value is not None}


def read_testbed(tree: Tree, path: str, holes_folder: str, sources_folder: str) -> TestbedFile:
    root = Section.from_yaml(tree.read(path), tree.locate(path))
    listing = root.at("repositories")
    if not isinstance(listing.value, list) or not listing.value:
        raise listing.error("should be a list of one or more repositories; give a repositories file of testbed")
    ignored: list[ConfigError] = []
    _known(root, [*REQUEST_KEYS, "request_params", "repositories"], ignored)
    _known(root.at("fim"), _INNER_KEYS["fim"], ignored)
    _known(root.at("tokenizer_config"), [*_INNER_KEYS["tokenizer_config"], "api_token"], ignored)
    repositories = []
    for section in (listing.at(index) for index in range(len(listing.value))):
        value = _known(section, HoledRepositoryOptions.model_fields, ignored)
        kind = section.at("source", "type").value
        if isinstance(kind, str) and kind in SOURCES:
            value["source"] = _known(section.at("source"), SOURCES[kind].model_fields, ignored)
            value["source"].setdefault("src_path", "")  # testbed takes the root, where ci-eval would guess
        options = replace(section, node=replace(section.node, value=value)).parse(HoledRepositoryOptions)
        if options.holes_file is None:
            raise section.error("`holes_file` is missing; name a file of the holes folder")
        changes: dict[str, Any] = {
            "holes_file": posixpath.join(holes_folder, options.holes_file),
            "name": options.label,
        }
        if options.source.type == "local":
            folder = posixpath.join(sources_folder, options.source.path)
            changes["source"] = options.source.model_copy(update={"path": folder})
        repositories.append((options.model_copy(update=changes), section))
    return TestbedFile(root, tuple(repositories), tuple(ignored))


def with_request_settings(model: ModelSpec, testbed: TestbedFile, tree: Tree) -> ModelSpec:
    """An llm-ls model, with the file's settings for the keys that it leaves out."""
    own: BaseModel = model.options  # type: ignore[attr-defined]
    settings = testbed.request | own.model_dump(mode="json", exclude_unset=True)
    return read_model(model.name, Section.from_value(settings, testbed.root.file), tree)


def _known(section: Section, keys: Collection[str], ignored: list[ConfigError]) -> Any:
    if not isinstance(section.value, dict):
        return section.value
    unknown = (key for key in section.value if key not in keys)
    ignored += [section.at(key).error(f"is not a key of testbed; {suggest(str(key), keys)}") for key in unknown]
    return {key: value for key, value in section.value.items() if key in keys and value is not None}
