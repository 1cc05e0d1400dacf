"""Hashes of a recipe's jobs, for the keys of the cache."""

from __future__ import annotations

from ci_eval.cache import digest
from ci_eval.sandbox.base import Recipe, Sandbox
from ci_eval.sandbox.layout import worker_files


def judging_identity(sandbox: Sandbox, recipe: Recipe) -> str:
    """For what our workers find out. An edit to one of the recipe's workers has that worked out anew."""
    return digest(*sandbox.fingerprint(recipe), worker_files(recipe.workers))


def program_identity(sandbox: Sandbox, recipe: Recipe) -> str:
    """For what a user's program makes, which may have been paid for, and which no edit to our workers may lose."""
    return digest(*sandbox.fingerprint(recipe))
