"""What the recorded runs of a suite showed, and how it is written as JSON. Pure, so the host uses it too.

A set of tests is an integer, with bit i for the test that pytest collects i-th.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

from .change import ChangeKind, CodeChange


class Owner(str, Enum):  # jobs may have Python 3.10, which lacks `StrEnum`
    TEST = "test"  # what pytest hands to one test
    FIXTURE = "fixture"  # the value of a fixture that tests share
    PROCESS = "process"  # a setting, a file or another library's state, which any test could see


class Unnamed(NamedTuple):
    """State that no global of the project leads to."""

    owner: Owner
    label: str


# What outlives a test is known by the name of a global that leads to it, if there is one.
State = str | Unnamed
# A test that reads this can get at anything.
EVERYTHING = Unnamed(Owner.PROCESS, "")


def of_process(label: str) -> Unnamed:
    return Unnamed(Owner.PROCESS, label)


def is_of_process(state: State) -> bool:
    return isinstance(state, Unnamed) and state.owner is Owner.PROCESS


def write_tests(tests: int) -> str:
    """Not as a JSON number: Python refuses one of more than 4,300 digits."""
    return f"{tests:x}"


def read_tests(text: str) -> int:
    return int(text, 16)


@dataclass(frozen=True)
class Reach:
    """Which tests run which code."""

    probes: Mapping[str, int]  # the tests that fire each
    sources: Mapping[str, int]  # the tests that read each file's text
    anywhere: int  # the tests that may run any code unseen
    apart: int = 0  # those that pass only in a new interpreter
    at_import: Collection[str] = ()  # the probes that fire before any test
    read_at_import: Collection[str] = ()
    by_order: Collection[str] = ()  # the probes that other tests fire when the order changes
    unprobed: Collection[str] = ()  # the files that are loaded without probes, as test modules are

    def covers(self, path: str) -> bool:
        return path not in self.unprobed

    def needs_import(self, path: str, change: CodeChange) -> bool:
        """Whether the change may alter what importing and collecting leave behind."""
        if path in self.read_at_import or change.kind is ChangeKind.DEFINITION:
            return True
        return any(probe in self.at_import for probe in change.probes)

    def depends_on_order(self, change: CodeChange) -> bool:
        """Whether its result may be kept for tests that never run it, as behind a cache."""
        return any(probe in self.by_order for probe in change.probes)

    def reaching(self, path: str, change: CodeChange) -> int:
        tests = self.sources.get(path, 0)
        for probe in change.probes:
            tests |= self.probes.get(probe, 0)
        return tests if change.kind is ChangeKind.SAME else tests | self.anywhere | self.apart

    def with_run(self, other: Reach) -> Reach:
        """Adds what a run in another order reached."""
        probes, sources = _union(self.probes, other.probes), _union(self.sources, other.sources)
        by_order = sorted(probe for probe in probes if self.probes.get(probe) != other.probes.get(probe))
        return replace(self, probes=probes, sources=sources, anywhere=self.anywhere | other.anywhere, by_order=by_order)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "probes": {probe: write_tests(tests) for probe, tests in self.probes.items()},
            "sources": {path: write_tests(tests) for path, tests in self.sources.items()},
            "anywhere": write_tests(self.anywhere),
            "apart": write_tests(self.apart),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Reach:
        read = {name: _ReadOnDemand(data[name]) for name in ("probes", "sources")}
        return cls(**{**data, **read, "anywhere": read_tests(data["anywhere"]), "apart": read_tests(data["apart"])})


@dataclass(frozen=True)
class Sharing:
    """Which tests could see, and which change, each piece of state that outlives a test."""

    readers: Mapping[State, int] = field(default_factory=dict)
    writers: Mapping[State, int] = field(default_factory=dict)
    test_names: frozenset[str] = frozenset()  # those that only test modules have
    unwatched: int = 0  # the tests that can get at state whose changes cannot be seen
    look_seconds: float = 0.0  # of one look at the state

    def to_json(self) -> dict[str, Any]:
        return {
            "readers": [(state, write_tests(tests)) for state, tests in self.readers.items()],
            "writers": [(state, write_tests(tests)) for state, tests in self.writers.items()],
            "unwatched": write_tests(self.unwatched),
            "look_seconds": self.look_seconds,
            "test_names": sorted(self.test_names),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Sharing:
        return cls(
            {_read_state(state): read_tests(tests) for state, tests in data["readers"]},
            {_read_state(state): read_tests(tests) for state, tests in data["writers"]},
            frozenset(data["test_names"]),
            read_tests(data["unwatched"]),
            data["look_seconds"],
        )


class _ReadOnDemand(Mapping[str, int]):
    """The host reads the map for each answer, and looks up a few probes of many thousands."""

    def __init__(self, written: Mapping[str, str]) -> None:
        self._written = written

    def __getitem__(self, key: str) -> int:
        return read_tests(self._written[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._written)

    def __len__(self) -> int:
        return len(self._written)


def _read_state(written: str | list[str]) -> State:
    return written if isinstance(written, str) else Unnamed(Owner(written[0]), written[1])


def _union(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {key: first.get(key, 0) | second.get(key, 0) for key in {**first, **second}}
