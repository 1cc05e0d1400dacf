"""The tests kept so far, and what they reach and kill between them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ci_eval.testgen.strategies.base import Focus
from ci_eval.testgen.target import Module, Mutant, Run, Test

# Paths count for little, as a function with a loop has no end of them.
_LINE_WEIGHT, _BRANCH_WEIGHT, _PATH_WEIGHT = 0.45, 0.45, 0.1


@dataclass(frozen=True, kw_only=True)
class KeptTest:
    test: Test
    run: Run
    kills: frozenset[str]
    focus: str = ""
    fitness: float = 0.0


class KeptTests:
    def __init__(self, module: Module, members: Iterable[KeptTest] = ()) -> None:
        self.module = module
        self.members: list[KeptTest] = []
        self.lines: set[int] = set()
        self.branches: set[tuple[int, int]] = set()
        self.killed: set[str] = set()
        self._mutants = frozenset(each.id for each in module.mutants)
        self._paths: dict[str, set[str]] = defaultdict(set)
        # Where functions nest, a line belongs to the innermost.
        widest_first = sorted(module.functions, key=lambda each: each.first_line - each.last_line)
        self._owners = {n: each.name for each in widest_first for n in range(each.first_line, each.last_line + 1)}
        self._line_counts = Counter(map(self.owner, module.lines))
        self._branch_counts = Counter(self.owner(line) for line, _ in module.branches)
        for member in members:
            self.add(member)

    def owner(self, line: int) -> str:
        return self._owners.get(line, "")

    def add(self, member: KeptTest) -> None:
        self.members.append(member)
        self.lines |= member.run.lines & self.module.lines
        self.branches |= member.run.branches & self.module.branches
        self.killed |= member.kills & self._mutants
        for function, path in member.run.paths:
            self._paths[function].add(path)

    def credit(self, test: Test, kills: frozenset[str]) -> None:
        """With kills that a member was seen to make after it was kept."""
        for number, member in enumerate(self.members):
            if member.test is test:
                self.members[number] = replace(member, kills=member.kills | kills)
                self.killed |= kills & self._mutants

    def novelty(self, run: Run, kills: frozenset[str]) -> int:
        lines, branches = (
            (run.lines - self.lines) & self.module.lines,
            (run.branches - self.branches) & self.module.branches,
        )
        return len(lines) + len(branches) + len(kills - self.killed)

    @property
    def survivors(self) -> list[Mutant]:
        """Those that a test could still kill."""
        return [each for each in self.module.mutants if each.id not in self.killed and not each.at_import]

    @property
    def tallies(self) -> dict[str, tuple[float, float]]:
        # A function's paths are counted up to one more than its branches.
        names = (
            each.name for each in self.module.functions if self._line_counts[each.name] or not self.module.is_narrowed
        )
        caps = {name: self._branch_counts[name] + 1 for name in names}
        return {
            "line_coverage": (len(self.lines), len(self.module.lines)),
            "branch_coverage": (len(self.branches), len(self.module.branches)),
            "path_coverage": (sum(min(cap, len(self._paths[name])) for name, cap in caps.items()), sum(caps.values())),
            "mutation_score": (len(self.killed), len(self.module.mutants)),
        }

    @property
    def scores(self) -> dict[str, float]:
        return {name: part / whole if whole else 1.0 for name, (part, whole) in self.tallies.items()}

    @property
    def coverage(self) -> float:
        """Lines, branches and paths as one share."""
        lines, branches, paths, _ = self.scores.values()
        return _LINE_WEIGHT * lines + _BRANCH_WEIGHT * branches + _PATH_WEIGHT * paths

    @property
    def functions_touched(self) -> int:
        return sum(bool(self._paths[each.name]) for each in self.module.functions)

    def focuses(self) -> list[Focus]:
        missing_lines = Counter(map(self.owner, self.module.lines - self.lines))
        missing_branches = Counter(self.owner(line) for line, _ in self.module.branches - self.branches)
        mutants = Counter(each.function for each in self.module.mutants if not each.at_import)
        survivors = Counter(each.function for each in self.survivors)
        at_import = {each.function for each in self.module.mutants if each.at_import}
        return [
            (
                Focus(
                    id=name,
                    file=self.module.path,
                    lines=self._line_counts[name],
                    missing_lines=missing_lines[name],
                    branches=self._branch_counts[name],
                    missing_branches=missing_branches[name],
                    mutants=mutants[name],
                    survivors=survivors[name],
                    parameters=function.parameters,
                    typed=function.typed,
                    has_examples=function.has_examples,
                )
            )
            for name, function in {each.name: each for each in self.module.functions}.items()
            if name not in at_import
        ]
