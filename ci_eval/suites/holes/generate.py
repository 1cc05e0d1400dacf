"""Draws holes from a seed, and keeps those that the repository's tests decide."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict

from ci_eval.cache import digest
from ci_eval.context import RunContext
from ci_eval.errors import SetupError
from ci_eval.languages import all_languages, language_of
from ci_eval.languages.layout import describe_folders
from ci_eval.projects.judge import Judge
from ci_eval.suites.holes.anchors import anchor
from ci_eval.suites.holes.hole import Hole, Kind
from ci_eval.suites.holes.placing import HoleCandidate, Placer
from ci_eval.suites.holes.repository import Repository
from ci_eval.suites.holes.text import HoleSpan, Text
from ci_eval.threads import in_order
from ci_eval.toolchains.advice.left_out import left_out_notes

# Raise it when the same seed would now give other holes.
GENERATOR_VERSION = 2
# Bounds the work on a repository whose tests decide next to nothing.
_TRIES_PER_HOLE = 20
_MIN_TRIES = 500
# Fewer than this share, both of the holes asked for and of the places tried, means that something is set up wrongly.
_LEAST_SHARE = 0.25
# So that one slow candidate, such as an endless loop, does not leave the other jobs idle.
_AHEAD_PER_JOB = 16


def generate_holes(repository: Repository, judge: Judge, seed: int, context: RunContext) -> tuple[Hole, ...]:
    """As many as its options ask for, or as there are. Raises `SetupError` if there are far too few."""
    options, snapshot = repository.entry.options, repository.snapshot
    kinds = sorted(set(options.kinds))

    def generate() -> list[dict[str, object]]:
        context.announce(f"Choosing {options.holes} holes in {repository.name}")
        unreached = judge.intact.unreached
        drawn = sorted(
            _candidates(repository, kinds, seed),
            key=lambda each: each[0].line + 1 in unreached.get(each[0].text.path, ()),
        )
        tries = drawn[: _tries(options.holes)]
        jobs, count = context.options.jobs, context.counting()
        kept: dict[tuple[str, int], Hole] = {}
        with closing(
            in_order(lambda each: _validated(*each, judge), tries, jobs, ahead=jobs * _AHEAD_PER_JOB)
        ) as holes:
            for tried, hole in enumerate(holes, 1):
                if hole:
                    kept.setdefault((hole.file, hole.line), hole)
                if len(kept) == options.holes:
                    break
                count(f"{repository.name}: {len(kept)} of {options.holes} holes chosen, in {tried} tries")
        return [asdict(kept[place]) for place in sorted(kept)]

    key = digest(GENERATOR_VERSION, judge.key, repository.folders, snapshot.exclude_paths, options.holes, kinds, seed)
    holes = tuple(Hole(**fields) for fields in context.cache.fetch("holes", key, generate))
    if len(holes) < _LEAST_SHARE * options.holes:
        _check_enough(repository, judge, kinds, len(holes))
    return holes


def _check_enough(repository: Repository, judge: Judge, kinds: list[Kind], found: int) -> None:
    """A small project whose tests decide much of it has few holes through no fault of its set-up."""
    options, intact, name = repository.entry.options, judge.intact, repository.name
    places = sum(1 for _ in itertools.islice(_candidates(repository, kinds, 0), _tries(options.holes)))
    if found and found >= _LEAST_SHARE * places:
        return
    where = describe_folders(repository.folders)
    if large := repository.too_large():
        where += f", without {describe_folders(large)}, as a file may have 1 MiB"
    if not repository.code() and not large:
        languages = ", ".join(dict.fromkeys(each.name for each in all_languages()))
        raise SetupError(
            f"{name} has no code to place holes in under {where}; holes are placed in {languages}, "
            "so check `src_path`, or give a `holes_file`"
        )
    lost = [*intact.notes, *left_out_notes(repository.project, intact, most=1)] if intact.unloaded else []
    raise SetupError(
        "".join(f"{warning} " for warning in intact.warnings)
        + f"{name}: its tests decide {f'only {found}' if found else 'no'} {' or '.join(kinds)} of {places} tried in "
        f"the functions under {where}, where {options.holes} holes are asked for and {len(intact.passing)} tests "
        "pass; point `src_path` at the code that those tests run, and check `exclude_paths` and `kinds`"
        + (f", or take these with `holes: {found}`." if found else ".")
        + "".join(f" {note}" for note in lost)
    )


def _tries(holes: int) -> int:
    return max(_MIN_TRIES, _TRIES_PER_HOLE * holes)


def _candidates(repository: Repository, kinds: list[Kind], seed: int) -> Iterator[tuple[HoleSpan, HoleCandidate]]:
    """Every site is as likely as any other of its kind, and the kinds take turns.

    A site's place in the order comes from its own text, so an edit elsewhere leaves most holes as they were.
    """
    ranked: dict[Kind, list[tuple[int, HoleSpan, HoleCandidate]]] = {kind: [] for kind in kinds}
    for text in repository.code():
        language = language_of(text.path)
        repeats: Counter[tuple[Kind, str]] = Counter()
        for site in Placer(text, language).sites() if language else ():
            if site.kind in ranked:
                name = site.kind, HoleSpan(text, site.cursors[0], site.end).original
                repeats[name] += 1
                draw = int(digest(seed, text.path, name, repeats[name])[:15], 16)
                ranked[site.kind].append((draw, HoleSpan(text, site.cursors[draw % len(site.cursors)], site.end), site))
    orders = (sorted(sites, key=lambda each: each[0]) for sites in ranked.values())
    for turn in itertools.zip_longest(*orders):
        yield from (each[1:] for each in turn if each)


def _validated(cut: HoleSpan, site: HoleCandidate, judge: Judge) -> Hole | None:
    """Of these wrong programs, the first that builds must fail a test.

    An empty answer often fails only because it does not parse, which it would also do where no test ever looks.
    """
    for edit in ((cut.start, cut.end, ""), *site.probes):
        wrong = cut.text.replaced(*edit)
        if _breaks_syntax(cut.text, wrong):
            continue
        judgement = judge.seek_failure({cut.text.path: wrong})
        if judgement.passed:
            return None
        if judgement.failed_tests:
            return anchor(cut, site.kind)
    return None


def _breaks_syntax(text: Text, wrong: bytes) -> bool:
    """A runner with no build step, such as jest, fails every test that imports such a file."""
    language = language_of(text.path)
    return language is not None and language.parse(wrong).has_error and not language.parse(text.data).has_error
