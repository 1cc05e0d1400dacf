"""The default branch's scores over time, kept as `<config>/history.json` on the data branch."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ci_eval.errors import CiEvalError
from ci_eval.github import data_branch
from ci_eval.github.clone import Clone
from ci_eval.report.badge import render_badge
from ci_eval.results import HistoryPoint, Record, Score

FORMAT_VERSION = 1
# Older points stay in the branch's own history.
MAX_POINTS = 1000


class BaselineScores(Record):
    """A suite's score on each case at one time."""

    commit: str
    time: str
    cases: dict[str, Score]


class History(Record):
    version: int = FORMAT_VERSION
    points: tuple[HistoryPoint, ...] = ()
    # Those that scheduled runs pair with to see slow drift, and so are seldom replaced.
    references: dict[str, BaselineScores] = {}
    latest: dict[str, BaselineScores] = {}

    def record_of(self, suite: str) -> BaselineScores | None:
        return self.latest.get(suite) or self.references.get(suite)

    def including(
        self, point: HistoryPoint, references: Mapping[str, BaselineScores], latest: Mapping[str, BaselineScores]
    ) -> History:
        """A push's rerun replaces its point, fresh samples replace none, and a late run takes its place in time."""
        rerun = None if point.fresh else (point.commit, point.time, False)
        others = [each for each in self.points if each != point and (each.commit, each.time, each.fresh) != rerun]
        points = sorted([*others, point], key=lambda each: each.time)[-MAX_POINTS:]
        newer = {name: each for name, each in latest.items() if each.time >= self.latest.get(name, each).time}
        return History(points=tuple(points), references={**self.references, **references}, latest=self.latest | newer)


def parse_history(data: bytes | None, path: str) -> History:
    if data is None:
        return History()
    where = f"{path} on the branch `{data_branch.BRANCH}`"
    try:
        values = json.loads(data)
        if values["version"] > FORMAT_VERSION:
            raise CiEvalError(
                f"{where} has version {values['version']}, and this ci-eval reads up to {FORMAT_VERSION}; "
                "upgrade ci-eval"
            )
        return History.model_validate(values)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise CiEvalError(f"{where} is damaged; restore it from that branch's history, or delete it") from error


def history_path(config: str) -> str:
    return f"{config}/history.json"


def read_history(clone: Clone, config: str) -> History:
    path = history_path(config)
    return parse_history(data_branch.read_file(clone, path), path)


def append_history(
    clone: Clone,
    config: str,
    point: HistoryPoint,
    references: Mapping[str, BaselineScores],
    latest: Mapping[str, BaselineScores],
) -> None:
    path = history_path(config)

    def revise(data: bytes | None) -> dict[str, bytes]:
        history = parse_history(data, path).including(point, references, latest)
        return {
            path: f"{history.model_dump_json(indent=1)}\n".encode(),
            f"{config}/badge.svg": render_badge(history.points[-1]).encode(),
        }

    data_branch.update_files(clone, path, revise, f"Record the scores of {point.commit[:7]}")
