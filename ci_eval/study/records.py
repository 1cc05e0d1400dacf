"""What study.json holds. Every table and chart is made from it alone."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ci_eval.config.section import Section
from ci_eval.errors import ConfigError
from ci_eval.results import Spend

STUDY_SCHEMA = 1
STUDY_FILE = "study.json"
_MAX_BYTES = 256 * 2**20

Phase = Literal["pilot", "main", "ablation", "transfer"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, populate_by_name=True, serialize_by_alias=True)


class Point(NamedTuple):
    """A run after one iteration."""

    iteration: int
    cpu_seconds: float
    usd: float
    branch_coverage: float
    mutation_score: float

    @property
    def quality(self) -> float:
        return (self.branch_coverage + self.mutation_score) / 2


class StudyRun(_Record):
    phase: Phase = "main"
    strategy: str
    repository: str
    budget: str
    seed: int
    variant: str = ""  # the pilot's weights, the ablation, or where the policy was learned
    # `skipped` is by design: a strategy that only prompts, on a repository with no model.
    status: Literal["finished", "failed", "skipped"] = "finished"
    reason: str = ""  # why it stopped, failed or was skipped
    model: str | None = None
    weights: dict[str, float] = {}
    read_from: str | None = None  # the larger budget whose run this is the beginning of
    metrics: dict[str, float | None] = {}  # empty unless it finished; None is not measured, never zero
    curve: tuple[Point, ...] = ()

    @property
    def key(self) -> tuple[str, str, str, str, str, int]:
        return self.phase, self.variant, self.repository, self.strategy, self.budget, self.seed


class RepositoryRecord(_Record):
    name: str
    size: str = "small"
    language: str = ""


class Study(_Record):
    schema_version: int = Field(STUDY_SCHEMA, alias="schema")
    design: str  # a hash of all that decides a run; only runs of one design are joined
    strategies: tuple[str, ...]
    budgets: tuple[str, ...]
    repositories: tuple[RepositoryRecord, ...]
    planned: int  # how many entries `runs` has once the study is complete
    similarity: str = ""
    spend: Spend = Spend()
    # By an id of each start of the command. Shards that began from copies of one folder share the first.
    spend_by_start: dict[str, Spend] = {}
    notes: tuple[str, ...] = ()
    runs: tuple[StudyRun, ...]

    @property
    def is_complete(self) -> bool:
        return len(self.runs) >= self.planned and all(run.status != "failed" for run in self.runs)


def parse_study(data: bytes, file: str) -> Study:
    try:
        root = Section.from_value(json.loads(data), file)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: is not JSON ({error}); give the {STUDY_FILE} that `ci-eval study` wrote") from None
    check_schema(root.at("schema").value, file)
    return root.parse(Study)


def read_study(path: Path) -> Study:
    if not path.is_file():
        raise ConfigError(f"there is no {path}; give the --out folder of a study")
    if path.stat().st_size > _MAX_BYTES:
        raise ConfigError(f"{path}: is over {_MAX_BYTES // 2**20} MiB, so it is no study's result; check the path")
    return parse_study(path.read_bytes(), str(path))


def check_schema(found: Any, file: str) -> None:
    if isinstance(found, int) and found > STUDY_SCHEMA:
        raise ConfigError(f"{file}: has schema {found}, and this ci-eval reads up to {STUDY_SCHEMA}; upgrade ci-eval")
