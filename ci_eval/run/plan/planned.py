"""What a run will do with each suite, or with each cell of its grid."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from ci_eval.models.sample_id import SampleId
from ci_eval.results import Cell, Change, GateRules, PartKind, SuiteReport, Verdict
from ci_eval.run.plan.changes import Edit
from ci_eval.suites.base import Subject, Suite


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What a suite's report says whatever its results."""

    name: str
    kind: str
    rules: GateRules
    cell: Cell | None = None
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    fingerprint: str = ""
    base_name: str = ""  # under which the history has its scores

    @property
    def is_candidate(self) -> bool:
        return bool(self.cell and self.cell.is_candidate)

    @classmethod
    def of(cls, suite: SuiteReport) -> Heading:
        return cls(
            name=suite.name,
            kind=suite.kind,
            rules=suite.gate,
            cell=suite.cell,
            changes=suite.changes,
            notes=suite.notes,
            fingerprint=suite.fingerprint,
        )


@dataclass(frozen=True)
class SuiteSide:
    suite: Suite
    subject: Subject
    sample: SampleId


class Absence(Enum):
    NOT_GIVEN = auto()  # the run was given no base
    NEW = auto()  # the base lacks the config, the suite or the cell
    BROKEN = auto()  # the base has it, and it cannot be read or run


@dataclass(frozen=True)
class MissingBase:
    """A fact. What it means for the verdict is up to run/verdict.py."""

    absence: Absence
    cause: str


@dataclass(frozen=True)
class Final:
    """Nothing runs."""

    heading: Heading
    verdict: Verdict
    cause: str


@dataclass(frozen=True)
class Compare:
    heading: Heading
    base: SuiteSide
    head: SuiteSide
    edits: tuple[Edit, ...]  # one for each of the heading's changes

    def edits_only(self, *kinds: PartKind) -> bool:
        return all(edit.part.kind in kinds for edit in self.edits)


@dataclass(frozen=True)
class Alone:
    """The change runs on its own yardstick."""

    heading: Heading
    head: SuiteSide
    missing_base: MissingBase


@dataclass(frozen=True)
class Propose:
    """Only the yardstick changed: the cases that it adds or edits run, and do not gate."""

    heading: Heading
    base: SuiteSide
    head: SuiteSide


Runnable = Compare | Alone | Propose
PlannedSuite = Final | Runnable
