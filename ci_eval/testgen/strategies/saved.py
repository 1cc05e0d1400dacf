"""The file in which what a strategy has learned goes to another run or repository."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from ci_eval.config.section import Options, Section
from ci_eval.errors import ConfigError
from ci_eval.testgen.strategies import PLAIN_SEARCH

POLICY_VERSION = 1
MAX_POLICY_BYTES = 2**20


class TriedKnobs(Options):
    """One setting of the knobs, and how it did."""

    generator: str
    reward: float = Field(ge=-100, le=100)
    depth: float = Field(0, ge=0, le=1)
    template: str | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    hints: tuple[str, ...] = ()
    parent_rule: str | None = None
    values: str | None = None
    fuzz_budget: int | None = Field(None, ge=1, le=10**6)
    batch_size: int | None = Field(None, ge=1, le=10**6)


class Learned(Options):
    weights: dict[str, Annotated[float, Field(ge=-1e3, le=1e3)]] = {}
    """By feature, for `bandit`, `ucb`, `ppo` and `frugal`."""
    variances: dict[str, Annotated[float, Field(ge=0, le=1e3)]] = {}
    """How unsure a bandit is of each weight."""
    trials: tuple[TriedKnobs, ...] = Field((), max_length=1000)
    """The latest trials of `bayes`, or the population of `genetic`."""


class _Policy(Options):
    version: int
    strategy: str
    learned: Learned


def policy_json(strategy: str, learned: Mapping[str, Any]) -> bytes:
    policy = {"version": POLICY_VERSION, "strategy": strategy, "learned": learned}
    return json.dumps(policy, indent=1, sort_keys=True).encode() + b"\n"


def read_policy(data: bytes, file: str, strategy: str) -> dict[str, Any]:
    """For `Tuning.learned`."""
    if len(data) > MAX_POLICY_BYTES:
        raise ConfigError(f"{file}: is over {MAX_POLICY_BYTES:,} bytes, so it is no saved policy; check the path")
    try:
        root = Section.from_value(json.loads(data), file)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: is not JSON ({error}); give a policy that `ci-eval optimize` saved") from None
    root.check_version(POLICY_VERSION)
    policy = root.parse(_Policy)
    if policy.strategy not in (strategy, PLAIN_SEARCH):  # which learns nothing, so any strategy can start from it
        raise root.error(f"was learned by `{policy.strategy}`, not `{strategy}`; use that strategy or another policy")
    return policy.learned.model_dump(mode="json", exclude_defaults=True)
