"""What decides the next batch of tests. Adding a strategy takes one file and one line here."""

from __future__ import annotations

from importlib import import_module

from ci_eval.testgen.strategies.base import Strategy, Tuning

# Named and not imported, so that reading a config loads neither numpy nor optuna.
STRATEGIES = {
    "bandit": "bandit:Thompson",
    "ucb": "bandit:UpperBound",
    "ppo": "ppo:Ppo",
    "bayes": "bayes:Bayes",
    "genetic": "genetic:Genetic",
    "frugal": "frugal:Frugal",
    "b0": "baselines:OnePass",
    "b1": "baselines:OnePassNewLines",
    "b2": "baselines:SearchOnly",
    "b3": "frugal:EveryGap",
    "random": "baselines:RandomKnobs",
}
# benchmarks/study/README.md has the evidence.
DEFAULT_STRATEGY, PLAIN_SEARCH, SEARCH_THEN_MODEL = "genetic", "b2", "frugal"
# These only prompt, so without a model they have nothing to do.
NEEDS_MODEL = frozenset({"b0", "b1"})


def make_strategy(name: str, tuning: Tuning) -> Strategy:
    module, _, factory = STRATEGIES[name].partition(":")
    strategy: Strategy = getattr(import_module(f"{__name__}.{module}"), factory)(tuning)
    return strategy
