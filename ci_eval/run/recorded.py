"""The scores in the history stand in for a base that cannot run."""

from __future__ import annotations

from collections.abc import Sequence

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.git import git, repository_root
from ci_eval.config.tree import Tree
from ci_eval.gate.pooling import result_of
from ci_eval.github.data_branch import BRANCH
from ci_eval.github.history import BaselineScores, History, history_path, parse_history
from ci_eval.results import CaseReport, GateRules
from ci_eval.run.request import RunRequest

# A record with fewer of today's cases than this is of another suite.
_MIN_SHARED = 0.5


def history_at_hand(request: RunRequest, config_path: str) -> History:
    """The front end's, or what this clone has fetched of the data branch."""
    if request.history:
        return request.history()
    root = repository_root(request.config.absolute().parent)
    refs = (f"refs/remotes/origin/{BRANCH}", f"refs/heads/{BRANCH}")
    tips = git(root, "for-each-ref", "--sort=-committerdate", "--format=%(objectname)", *refs).split() if root else []
    tree, path = Tree(CommitStore(root, tips[0].decode())) if root and tips else None, history_path(config_path)
    return parse_history(tree.read(path) if tree and tree.exists(path) else None, path)


def pair_with_record(cases: Sequence[CaseReport], record: BaselineScores) -> tuple[CaseReport, ...]:
    """The cases that the record has, with its scores as their base. None if it has too few of them."""
    measured = [case for case in cases if case.head and case.head.measured]
    paired = tuple(
        case.model_copy(update={"base": result_of(record.cases[case.id]), "redraws": ()})
        for case in measured
        if case.id in record.cases
    )
    return paired if len(paired) >= _MIN_SHARED * len(measured) else ()


def rules_for_record(rules: GateRules) -> GateRules:
    """A record has no costs or latencies, and cannot be sampled again."""
    unknown = {"max_cost_growth": None, "max_latency_growth": None}
    return rules.model_copy(update=unknown | {"early_stop": False, "resample": False})
