"""Decides what to run. The yardstick comes from the base, so that a change cannot loosen its own test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ci_eval.cache import digest
from ci_eval.config.schema import GateOptions, RootOptions
from ci_eval.config.section import suggest
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models.base import ModelSpec
from ci_eval.models.http.service import ServedSpec
from ci_eval.models.sample_id import USUAL_SAMPLE
from ci_eval.parts import fingerprint
from ci_eval.results import Cap, Cell, GateRules, PartKind, Verdict
from ci_eval.run.plan.changes import describe, find_edits, short_list
from ci_eval.run.plan.configs import Configs, SideConfig
from ci_eval.run.plan.planned import (
    Absence,
    Alone,
    Compare,
    Final,
    Heading,
    MissingBase,
    PlannedSuite,
    Propose,
    SuiteSide,
)
from ci_eval.run.plan.trust import trust_base
from ci_eval.run.plan.watching import sample_alone, watch_sides
from ci_eval.run.request import RunRequest
from ci_eval.suites.base import Subject, Suite
from ci_eval.suites.reference import KNOWN_GOOD, ReferenceSuite
from ci_eval.trust import Trust


@dataclass(frozen=True, kw_only=True)
class Plan:
    cap: Cap
    trust: Trust
    entries: tuple[PlannedSuite, ...]
    notes: tuple[str, ...]


def make_plan(configs: Configs, request: RunRequest) -> Plan:
    ruling = configs.base or configs.head
    options = ruling.config.options if ruling else RootOptions(suites={})
    trust = trust_base(configs, request)
    entries = (
        () if configs.obstacle else tuple(_chosen(list(_entries(configs, options, trust, request)), request.suites))
    )
    return Plan(
        cap=_cap(options.budget.cap(), request),
        trust=trust,
        entries=tuple(_with_known_good(entries) if request.use_reference else entries),
        notes=tuple(_deferred_settings(configs)),
    )


def _entries(configs: Configs, options: RootOptions, trust: Trust, request: RunRequest) -> Iterator[PlannedSuite]:
    base, head = configs.base, configs.head
    assert head
    if not head.suites and not (base and base.suites):
        raise ConfigError(f"{configs.config_path} has no suites; add one, as `ci-eval init` does")
    checkout = configs.checkout or head.config.tree
    unclaimed = dict(base.suites) if base else {}
    base_names = configs.base_suite_names()
    for name, suite in head.suites.items():
        is_renamed = bool(base_names) and name not in base_names and suite.options.renamed_from not in head.suites
        base_name = (is_renamed and suite.options.renamed_from) or name
        old = unclaimed.pop(base_name, None)
        entries: Iterator[PlannedSuite]
        if base and old and old.options.kind == suite.options.kind:
            entries = _compared((base_name, name), old, suite, (base, head), checkout, request)
        else:
            if old:
                yield _removed(base_name, old, options, "changes this suite's kind")
            elif base and (cause := _why_a_move(suite, base, head)):
                yield Final(_heading(name, suite, None, options.gate.rules(GateOptions())), Verdict.UNMEASURED, cause)
                continue
            missing, rules = _why_alone(configs, base_name), configs.gate_alone(base_name, suite.options.gate)
            sample = replace(sample_alone(suite.options.watch, head.config.tree, checkout), draw=request.draw)
            entries = (
                Alone(
                    replace(_heading(name, suite, each, rules), base_name=_title(base_name, each)),
                    SuiteSide(suite, each, sample),
                    missing,
                )
                for each in suite.subjects
            )
        yield from (_fingerprinted(_checked(entry, configs, trust)) for entry in entries)
    for name, old in unclaimed.items():
        yield _removed(name, old, options, "removes this suite")


def _compared(
    names: tuple[str, str],
    old: Suite,
    new: Suite,
    sides: tuple[SideConfig, SideConfig],
    checkout: Tree,
    request: RunRequest,
) -> Iterator[PlannedSuite]:
    (base_name, name), (base, head) = names, (side.config for side in sides)
    rules = base.options.gate.rules(old.options.gate)
    watched, samples = watch_sides(old.options.watch, new.options.watch, base.tree, head.tree, checkout)
    for before, after in _pair_cells(old.subjects, new.subjects):
        if after is None:
            assert before
            cause = "The change removes this cell from the grid, so it cannot be measured; put it back, or accept it."
            yield Final(_heading(name, old, before, rules), Verdict.UNMEASURED, cause)
            continue
        heading, sample = _heading(name, new, after, rules), replace(samples[1], draw=request.draw)
        is_candidate, before = before is None, before or _nearest(old.subjects, after)
        current = before.cell or (before.model.name if before.model else "", "")
        cell = heading.cell and heading.cell.model_copy(update={"current": current, "is_candidate": is_candidate})
        heading = replace(heading, cell=cell, base_name=_title(base_name, before))
        after = after.on_cases_of(before)
        if cause := after.unmeasurable:
            yield Final(heading, Verdict.UNMEASURED, f"{cause[0].upper()}{cause[1:]}.")
            continue
        edits = tuple(find_edits([*before.parts, watched[0]], [*after.parts, watched[1]]))
        sample = replace(
            sample,
            takes_unordered=not any(edit.may_only_reorder for edit in edits),
            takes_anonymous=not any(edit.may_only_alter_the_caller for edit in edits),
        )
        pair = SuiteSide(old, before, samples[0]), SuiteSide(new, after, sample)
        if edits or is_candidate or request.is_fresh or request.cases:
            suite = head.suites[name]
            model = head.models.get(after.model.name, suite) if after.model else suite
            yield Compare(
                replace(heading, changes=tuple(describe(each, suite, model, head.tree) for each in edits)), *pair, edits
            )
        elif old.yardstick != new.yardstick:
            yield Propose(heading, *pair)
        else:
            yield Final(heading, Verdict.SKIPPED, _why_skipped(new, after, head.tree))


def _why_skipped(suite: Suite, subject: Subject, tree: Tree) -> str:
    """With what a user may have left short."""
    cause = "Nothing that this suite measures has changed."
    if subject.model and subject.model.files:
        cause += (
            f" The program `{subject.model.name}` is given only {short_list(subject.model.files)}; `files` adds more."
        )
    idle = [f"`{glob}`" for glob in suite.options.watch if not (tree.watched_by(glob) or tree.submodules(glob))]
    return cause + (f" Its `watch` matches no file with {short_list(idle)}." if idle else "")


def _pair_cells(old: Sequence[Subject], new: Sequence[Subject]) -> list[tuple[Subject | None, Subject | None]]:
    """By ever looser keys, so that no renaming frees one from the gate.

    Where several could be the successor of one of the base's, each is compared with it.
    """

    def matching_key(subject: Subject, step: int) -> object:
        return subject.matching_keys[step : step + 1]

    spare, partners = dict(enumerate(old)), {}
    for step in range(len(new[0].matching_keys) + 1):  # in the last, all are alike
        candidates = dict(spare)
        for place, subject in enumerate(new):
            alike = [
                number for number, each in candidates.items() if matching_key(each, step) == matching_key(subject, step)
            ]
            if alike and place not in partners:
                chosen = next((number for number in alike if number in spare), alike[-1])
                partners[place] = candidates[chosen]
                spare.pop(chosen, None)
    return [
        *((partners.get(place), each) for place, each in enumerate(new)),
        *((each, None) for each in spare.values()),
    ]


def _nearest(old: Sequence[Subject], candidate: Subject) -> Subject:
    """The first of the base's cells among those that differ from it in the fewest parts."""
    return min(old, key=lambda each: len({edit.part.kind for edit in find_edits(each.parts, candidate.parts)}))


def _why_a_move(added: Suite, base: SideConfig, head: SideConfig) -> str | None:
    """Cases that leave one suite as another is added may have gone there, and would have no baseline."""

    def subjects(suite: Suite) -> set[str]:
        return {
            fingerprint([part for part in each.parts if part.kind is not PartKind.VARIABLES]) for each in suite.subjects
        }

    for name, kept in head.suites.items():
        old = base.suites.get(name) or base.suites.get(kept.options.renamed_from or "")
        if not old or old.options.kind != added.options.kind or set(old.case_names) <= set(kept.case_names):
            continue
        if not subjects(added) <= subjects(kept):
            return (
                f"The change takes cases out of `{name}` and adds this suite with another prompt, model or agent, so "
                "a drop on those cases could not show; move the cases in one change, and edit the rest in the next."
            )
    return None


def _why_alone(configs: Configs, name: str) -> MissingBase:
    if configs.base is None:
        return configs.missing_base
    if name in configs.base.faults:
        return MissingBase(Absence.BROKEN, f"The base's suite is invalid: {configs.base.faults[name]}.")
    return MissingBase(Absence.NEW, "This suite is new.")


def _removed(name: str, suite: Suite, options: RootOptions, deed: str) -> Final:
    cause = (
        f"The change {deed}, so it cannot be measured; put it back, give its successor `renamed_from`, or accept it."
    )
    heading = _heading(name, suite, None, options.gate.rules(suite.options.gate))
    return Final(heading, Verdict.UNMEASURED, cause)


def _heading(name: str, suite: Suite, subject: Subject | None, rules: GateRules) -> Heading:
    cell = Cell(suite=name, model=subject.cell[0], prompt=subject.cell[1]) if subject and subject.cell else None
    notes = tuple(part.warning for part in subject.parts if part.warning) if subject else ()
    return Heading(name=_title(name, subject), kind=suite.options.kind, rules=rules, cell=cell, notes=notes)


def _title(name: str, subject: Subject | None) -> str:
    return f"{name} ({', '.join(subject.cell)})" if subject and subject.cell else name


def _checked(entry: PlannedSuite, configs: Configs, trust: Trust) -> PlannedSuite:
    """Holds the change's model to the base's endpoints and prices."""
    if isinstance(entry, Final):
        return entry
    suite, subject = entry.head.suite, entry.head.subject
    models = filter(None, [subject.model, *suite.other_models])
    if endpoint := trust.unlisted_endpoint(each for model in models for each in model.endpoints):
        cause = (
            "The change would use an endpoint or a key that the base does not allow. First merge a change that "
            f"only adds `- {endpoint.as_written}` under `allow` in {configs.config_path}."
        )
        # Not even an advisory suite may bring in an endpoint, as merging it would allow that endpoint to all.
        rules = entry.heading.rules.model_copy(update={"advisory": False})
        return Final(replace(entry.heading, rules=rules), Verdict.UNMEASURED, cause)
    if configs.base is None or subject.model is None:
        return entry
    model, note = subject.model.priced_by(tuple(configs.base.models.values()))
    limits_cost = entry.heading.rules.max_cost_growth is not None and not entry.heading.is_candidate
    if (
        limits_cost
        and isinstance(entry, Compare)
        and _is_unpriced(model)
        and not _is_unpriced(entry.base.subject.model)
    ):
        cause = (
            f"The price of `{model.name}` is unknown, so `max_cost_growth` cannot hold; give that model a "
            "`price: {input: 0.40, output: 1.60}` in US dollars for a million tokens, or `price: free`."
        )
        return Final(entry.heading, Verdict.UNMEASURED, cause)
    heading = replace(entry.heading, notes=(*entry.heading.notes, *filter(None, [note])))
    return replace(entry, heading=heading, head=replace(entry.head, subject=subject.with_model(model)))


def _is_unpriced(model: ModelSpec | None) -> bool:
    return isinstance(model, ServedSpec) and model.service is not None and model.service.is_unpriced


def _fingerprinted(entry: PlannedSuite) -> PlannedSuite:
    if isinstance(entry, Final):
        return entry
    sides = [entry.head] if isinstance(entry, Alone) else [entry.base, entry.head]
    measured = [(fingerprint(side.subject.parts), side.suite.yardstick, side.sample.name) for side in sides]
    return replace(
        entry, heading=replace(entry.heading, fingerprint=digest(measured, entry.heading.rules.model_dump()))
    )


def _with_known_good(entries: Sequence[PlannedSuite]) -> Iterator[PlannedSuite]:
    """A known good answer that fails is a fault of the suite, and the floor has the run say so."""
    suites: dict[int, Suite] = {}

    def known_good(side: SuiteSide) -> SuiteSide:
        return SuiteSide(suites.setdefault(id(side.suite), ReferenceSuite(side.suite)), KNOWN_GOOD, USUAL_SAMPLE)

    for entry in entries:
        if not isinstance(entry, Final):
            heading = replace(entry.heading, rules=entry.heading.rules.model_copy(update={"floor": 1.0}))
            entry = replace(entry, heading=heading, head=known_good(entry.head))
        yield replace(entry, base=known_good(entry.base)) if isinstance(entry, Compare | Propose) else entry


def _chosen(entries: list[PlannedSuite], names: Sequence[str]) -> Iterator[PlannedSuite]:
    def names_of(entry: PlannedSuite) -> set[str]:
        return {entry.heading.name, entry.heading.cell.suite if entry.heading.cell else entry.heading.name}

    known = sorted({name for entry in entries for name in names_of(entry)})
    for name in names:
        if name not in known:
            raise ConfigError(f"there is no suite `{name}`; {suggest(name, known)}")
    return (entry for entry in entries if not names or names_of(entry) & set(names))


def _cap(cap: Cap, request: RunRequest) -> Cap:
    parts = request.selection.machines
    usd = min((limit for limit in (cap.usd, request.max_usd) if limit is not None), default=None)
    spent = request.already_spent
    return Cap(
        usd=None if usd is None else max(0, usd - spent.usd) / parts,
        tokens=None if cap.tokens is None else max(0, cap.tokens - spent.tokens) // parts,
        calls=None if cap.calls is None else max(0, cap.calls - spent.calls) // parts,
        minutes=cap.minutes,  # shards run side by side, and the job that joins them has its own time
    )


def _deferred_settings(configs: Configs) -> Iterator[str]:
    if configs.base and configs.head:
        base, head = configs.base.config.options, configs.head.config.options
        if edited := [
            key for key in ("budget", "gate", "sandbox", "allow") if getattr(base, key) != getattr(head, key)
        ]:
            yield f"The change edits {' and '.join(edited)} in the config; the base's settings hold until it is merged."
