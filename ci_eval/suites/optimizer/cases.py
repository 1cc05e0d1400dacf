"""What each case of an optimizer suite aims at."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.suites.optimizer.options import MIN_FUNCTION_CASES, OptimizerOptions
from ci_eval.testgen.target import Target, Unusable
from ci_eval.threads import in_order


@dataclass(frozen=True, kw_only=True)
class Aim:
    module: str
    seed: int
    function: str = ""
    lines: Mapping[str, Sequence[int]] | None = None  # by path, the only ones to aim at and score
    why_left_out: str = ""


def find_aims(options: OptimizerOptions, target: Target, modules: Sequence[str], context: RunContext) -> dict[str, Aim]:
    """By the end of each case's id."""
    if options.scope != "function":
        seeds = range(options.seed, options.seed + (options.seeds or 1))
        return {
            f"{name}:{seed}": Aim(module=name, seed=seed, lines=options.lines) for name in modules for seed in seeds
        }

    def survey(module: str) -> Any:
        key = digest(target.identity, module, options.lines)
        try:
            functions = context.cache.fetch("optimizer-survey", key, lambda: _survey(target, module, options.lines))
        except Unusable as error:  # not stored, as the machine may be the cause
            return {"functions": {}, "refusal": str(error)}
        return {"functions": functions, "refusal": ""}

    found = dict(zip(modules, in_order(survey, modules, context.options.jobs, budget=context.budget), strict=True))
    count = sum(len(each["functions"]) for each in found.values())
    seeds = range(options.seed, options.seed + (options.seeds or math.ceil(MIN_FUNCTION_CASES / max(1, count))))
    aims = {
        name: Aim(module=name, seed=0, why_left_out=each["refusal"]) for name, each in found.items() if each["refusal"]
    }
    return aims | {
        # With a seed of its own, no case shares a draw or a reply with another, and so the gate may count each.
        f"{name}:{function}:{seed}": Aim(
            module=name,
            seed=int(digest(name, function, seed)[:7], 16),
            function=function,
            lines={target.modules[name]: lines},
        )
        for name, each in found.items()
        for function, lines in each["functions"].items()
        for seed in seeds
    }


def _survey(target: Target, name: str, lines: Mapping[str, Sequence[int]] | None) -> dict[str, list[int]]:
    """The lines of each function that has a mutant to kill."""
    with target.session(name) as session:
        module = session.module if lines is None else session.module.within(lines)
    wanted = None if lines is None else set(lines[module.path])
    killable = {each.line for each in module.mutants if not each.at_import}
    spans = {each.name: range(each.first_line, each.last_line + 1) for each in module.functions}
    return {
        function: [line for line in span if wanted is None or line in wanted]
        for function, span in spans.items()
        if not killable.isdisjoint(span)
    }
