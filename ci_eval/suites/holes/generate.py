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
from ci_eval.languages import language_of
from ci_eval.projects.judge import Judge
from ci_eval.suites.holes.anchors import anchor
from ci_eval.suites.holes.hole import Hole, Kind
from ci_eval.suites.holes.placing import HoleCandidate, Placer
from ci_eval.suites.holes.repository import Repository
from ci_eval.suites.holes.text import HoleSpan, Text
from ci_eval.threads import in_order

# Raise it when the same seed would now give other holes.
GENERATOR_VERSION = 1
# Bounds the work on a repository whose tests decide next to nothing.
_TRIES_PER_HOLE = 20
_MIN_TRIES = 500
# So that one slow candidate, such as an endless loop, does not leave the other jobs idle.
_AHEAD_PER_JOB = 16


def generate_holes(repository: Repository, judge: Judge, seed: int, context: RunContext) -> tuple[Hole, ...]:
    """As many as its options ask for, or as there are. Raises `SetupError` if there is none."""
    options, snapshot = repository.entry.options, repository.snapshot
    kinds = sorted(set(options.kinds))

    def generate() -> list[dict[str, object]]:
        context.announce(f"Choosing {options.holes} holes in {repository.name}")
        tries = itertools.islice(_candidates(repository, kinds, seed), max(_MIN_TRIES, _TRIES_PER_HOLE * options.holes))
        jobs = context.options.jobs
        kept: dict[tuple[str, int], Hole] = {}
        with closing(
            in_order(lambda each: _validated(*each, judge), tries, jobs, ahead=jobs * _AHEAD_PER_JOB)
        ) as holes:
            for hole in filter(None, holes):
                kept.setdefault((hole.file, hole.line), hole)
                if len(kept) == options.holes:
                    break
        return [asdict(kept[place]) for place in sorted(kept)]

    key = digest(GENERATOR_VERSION, judge.key, snapshot.exclude_paths, options.holes, kinds, seed)
    holes = tuple(Hole(**fields) for fields in context.cache.fetch("holes", key, generate))
    if not holes:
        raise SetupError(
            f"{repository.name}: its tests decide no {' or '.join(kinds)} in a function under "
            f"`{snapshot.src_path or '.'}`; check `src_path`, `exclude_paths` and `kinds`"
        )
    return holes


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
        judgement = judge.probe({cut.text.path: wrong})
        if judgement.passed:
            return None
        if judgement.failed_tests and not _breaks_syntax(cut.text, wrong):
            return anchor(cut, site.kind)
    return None


def _breaks_syntax(text: Text, wrong: bytes) -> bool:
    """A runner with no build step, such as jest, fails every test that imports such a file."""
    language = language_of(text.path)
    return language is not None and language.parse(wrong).has_error and not language.parse(text.data).has_error
