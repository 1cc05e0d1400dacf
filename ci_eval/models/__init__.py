"""Model providers, under the cap and the cache."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from ci_eval.config.section import Section
    from ci_eval.config.tree import Tree
    from ci_eval.models.base import ModelSpec, Provider

# Modules by name, so that a run imports only the providers that it uses.
PROVIDERS = {
    "openai": "ci_eval.models.providers.openai",
    "anthropic": "ci_eval.models.providers.anthropic",
    "llm-ls": "ci_eval.models.providers.llm_ls",
    "command": "ci_eval.models.providers.command",
    "replay": "ci_eval.models.providers.replay",
    "ngram": "ci_eval.models.providers.ngram",
}


def import_provider(module: str) -> Provider:
    return cast("Provider", import_module(module))


def read_model(name: str, section: Section, tree: Tree) -> ModelSpec:
    """Validate one entry of `models`."""
    return import_provider(section.choose("provider", PROVIDERS)).load(name, section, tree)
