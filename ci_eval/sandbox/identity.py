"""Hashes of a recipe's jobs, for the keys of the cache."""

from __future__ import annotations

import json
from importlib.resources import files

from ci_eval.cache import digest
from ci_eval.sandbox.base import Recipe, Sandbox
from ci_eval.sandbox.layout import worker_files


def judging_identity(sandbox: Sandbox, recipe: Recipe) -> str:
    """For what our workers find out. An edit to one of the recipe's workers has that worked out anew."""
    return digest(*sandbox.fingerprint(recipe), worker_files(recipe.workers))


def program_identity(sandbox: Sandbox, recipe: Recipe) -> str:
    """For what a user's program makes, which may have been paid for, and which no edit to our workers may lose.

    Format 1 of the cache has the hashes of the workers of 1.0.0 in these keys, so they stay there as a constant.
    """
    salt = json.loads(files(__package__).joinpath("reply_key_salt.json").read_bytes())
    return digest(*sandbox.fingerprint(recipe), {name: {"sha256": value} for name, value in salt.items()})
