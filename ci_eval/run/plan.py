"""Decides what to run. The yardstick comes from the base, so that a change cannot loosen its own test."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from ci_eval.config.schema import RootOptions, SandboxOptions
from ci_eval.config.section import suggest
from ci_eval.errors import ConfigError
from ci_eval.results import Cap, Cell, GateRules, SuiteReport, Verdict
from ci_eval.run.changes import subject_changes, watched_changes
from ci_eval.run.request import DEFAULT_DRAW, RunRequest
from ci_eval.run.sides import Configs, SideConfig
from ci_eval.run.trust import unlisted_endpoint
from ci_eval.suites.base import Subject, Suite


class Mode(Enum):
    COMPARE = auto()
    ALONE = auto()  # the change has no base to be compared with
    PROPOSE = auto()  # only the yardstick changed: the cases that it adds or edits run, and do not gate


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One suite, or one cell of its grid. With no mode, its report is already final."""

    report: SuiteReport
    mode: Mode | None = None
    base_suite: Suite | None = None
    head_suite: Suite | None = None
    base: Subject | None = None
    head: Subject | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    cap: Cap
    sandbox: SandboxOptions
    entries: tuple[Entry, ...]
    notes: tuple[str, ...]


def make_plan(sides: Configs, request: RunRequest) -> Plan:
    ruling = sides.base or sides.head
    options = ruling.config.options if ruling else RootOptions(suites={})
    entries = () if sides.obstacle else tuple(_chosen(list(_entries(sides, options, request)), request.suites))
    is_strangers = request.untrusted and sides.base is None
    return Plan(
        cap=_cap(options.budget.cap(), request),
        sandbox=SandboxOptions() if is_strangers else options.sandbox,
        entries=entries,
        notes=tuple(_deferred_settings(sides)),
    )


def _entries(sides: Configs, options: RootOptions, request: RunRequest) -> Iterator[Entry]:
    base, head = sides.base, sides.head
    assert head
    if not head.suites and not (base and base.suites):
        raise ConfigError(f"{sides.config_path} has no suites; add one, as `ci-eval init` does")
    unclaimed = dict(base.suites) if base else {}
    for name, suite in head.suites.items():
        is_renamed = (
            base is not None and name not in base.config.suites and suite.options.renamed_from not in head.suites
        )
        base_name = (is_renamed and suite.options.renamed_from) or name
        old = unclaimed.pop(base_name, None)
        if base and old and old.options.kind == suite.options.kind:
            entries = _compared(name, old, suite, base, head, request)
        else:
            if old:
                yield _removed(base_name, old, options, "changes this suite's kind")
            cause = _why_alone(sides, base_name)
            rules = options.gate.rules(suite.options.gate)
            entries = (_alone(name, suite, subject, rules, cause) for subject in suite.subjects)
        yield from (_checked(entry, sides, request) for entry in entries)
    for name, old in unclaimed.items():
        yield _removed(name, old, options, "removes this suite")


def _compared(
    name: str, old: Suite, new: Suite, base: SideConfig, head: SideConfig, request: RunRequest
) -> Iterator[Entry]:
    rules = base.config.options.gate.rules(old.options.gate)
    watched = watched_changes({*old.options.watch, *new.options.watch}, base.config.tree, head.config.tree)
    for before, after in _pair_cells(old.subjects, new.subjects):
        if after is None:
            assert before
            cause = "The change removes this cell from the grid, so it cannot be measured; put it back, or accept it."
            yield Entry(report=_blank(name, old, before, rules, Verdict.UNMEASURED, cause))
        elif before is None:
            yield _alone(name, new, after, rules, "This cell of the grid is new.")
        else:
            changes = (*subject_changes(before, after, head.config.suites[name], head.config.models), *watched)
            if changes or request.draw != DEFAULT_DRAW or request.cases:
                mode, cause = Mode.COMPARE, ""
            elif old.yardstick != new.yardstick:
                mode, cause = Mode.PROPOSE, "Only what measures this suite changed, and that counts once merged."
            else:
                mode, cause = None, "Nothing that this suite measures has changed."
            report = _blank(name, new, after, rules, Verdict.SKIPPED, cause).model_copy(update={"changes": changes})
            yield Entry(report=report, mode=mode, base_suite=old, head_suite=new, base=before, head=after)


def _pair_cells(old: Sequence[Subject], new: Sequence[Subject]) -> list[tuple[Subject | None, Subject | None]]:
    """By cell, then by model and prompt files, and the rest in order, so that no renaming frees one from the gate."""
    likenesses: tuple[Callable[[Subject], object], ...] = (
        lambda each: each.cell,
        lambda each: (each.model and each.model.name, [template.path for template in each.prompts.values()]),
        lambda each: None,
    )
    spare, partners = dict(enumerate(old)), {}
    for likeness in likenesses:
        for place, subject in enumerate(new):
            alike = [number for number, each in spare.items() if likeness(each) == likeness(subject)]
            if alike and place not in partners:
                partners[place] = spare.pop(alike[0])
    return [
        *((partners.get(place), each) for place, each in enumerate(new)),
        *((each, None) for each in spare.values()),
    ]


def _why_alone(sides: Configs, name: str) -> str:
    if sides.base is None:
        return sides.no_base or "No base was given, so these scores stand alone."
    if name in sides.base.faults:
        return f"The base's suite is invalid: {sides.base.faults[name]}."
    return "This suite is new."


def _alone(name: str, suite: Suite, subject: Subject, rules: GateRules, cause: str) -> Entry:
    report = _blank(name, suite, subject, rules, Verdict.NO_BASELINE, cause)
    return Entry(report=report, mode=Mode.ALONE, head_suite=suite, head=subject)


def _removed(name: str, suite: Suite, options: RootOptions, deed: str) -> Entry:
    cause = (
        f"The change {deed}, so it cannot be measured; put it back, give its successor `renamed_from`, or accept it."
    )
    rules = options.gate.rules(suite.options.gate)
    return Entry(report=_blank(name, suite, Subject(model=None), rules, Verdict.UNMEASURED, cause))


def _blank(name: str, suite: Suite, subject: Subject, rules: GateRules, verdict: Verdict, cause: str) -> SuiteReport:
    cell = Cell(suite=name, model=subject.cell[0], prompt=subject.cell[1]) if subject.cell else None
    title = f"{name} ({cell.model}, {cell.prompt})" if cell else name
    return SuiteReport(name=title, kind=suite.options.kind, verdict=verdict, cause=cause, gate=rules, cell=cell)


def _checked(entry: Entry, sides: Configs, request: RunRequest) -> Entry:
    """Holds the change's model to the base's endpoints and prices."""
    if entry.mode is None or entry.head is None or entry.head_suite is None:
        return entry
    if cause := unlisted_endpoint(
        [entry.head.model, *entry.head_suite.other_models], sides, untrusted=request.untrusted
    ):
        # Not even an advisory suite may bring in an endpoint, as merging it would allow that endpoint to all.
        rules = entry.report.gate.model_copy(update={"advisory": False})
        return Entry(
            report=entry.report.model_copy(update={"verdict": Verdict.UNMEASURED, "cause": cause, "gate": rules})
        )
    if sides.base is None or entry.head.model is None:
        return entry
    model, note = entry.head.model.priced_by(tuple(sides.base.models.values()))
    report = entry.report.model_copy(update={"notes": (note,) if note else ()})
    return replace(entry, head=replace(entry.head, model=model), report=report)


def _chosen(entries: list[Entry], names: Sequence[str]) -> Iterator[Entry]:
    def names_of(entry: Entry) -> set[str]:
        return {entry.report.name, entry.report.cell.suite if entry.report.cell else entry.report.name}

    known = sorted({name for entry in entries for name in names_of(entry)})
    for name in names:
        if name not in known:
            raise ConfigError(f"there is no suite `{name}`; {suggest(name, known)}")
    return (entry for entry in entries if not names or names_of(entry) & set(names))


def _cap(cap: Cap, request: RunRequest) -> Cap:
    parts = request.shard.count if request.shard else 1
    usd = min((limit for limit in (cap.usd, request.max_usd) if limit is not None), default=None)
    return Cap(
        usd=None if usd is None else usd / parts,
        tokens=None if cap.tokens is None else cap.tokens // parts,
        calls=None if cap.calls is None else cap.calls // parts,
        minutes=cap.minutes,  # shards run side by side
    )


def _deferred_settings(sides: Configs) -> Iterator[str]:
    if sides.base and sides.head:
        base, head = sides.base.config.options, sides.head.config.options
        if edited := [
            key for key in ("budget", "gate", "sandbox", "allow") if getattr(base, key) != getattr(head, key)
        ]:
            yield f"The change edits {' and '.join(edited)} in the config; the base's settings hold until it is merged."
