"""Fills the caches that a package builds at great cost on first use, such as a parser's tables.

State is put back after each call, so every input would otherwise pay for them again, and be dropped as too slow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from ..effects import Blocked
from ..limits import attempt, from_child
from .static_analysis import StaticAnalysis

_EXAMPLES_TRIED = 25
_LONGEST_SECONDS = 5
# A first call that runs so many blocks, and so many times what the second does, has built something that lasts.
_MANY_BLOCKS, _RATIO = 20_000, 10


def warm_up(analysis: StaticAnalysis) -> None:
    """Makes such calls from the docs in this process, once a fork has seen them end well."""
    api, subject = analysis.api, analysis.api.subject
    sources = dict.fromkeys(api.write(each.scenario.args[0]) for each in analysis.examples)
    calls = [partial(eval, source, dict(api.names.namespace)) for source in list(sources)[:_EXAMPLES_TRIED]]

    def blocks_run(call: Callable[[], object]) -> int:
        """0 if it fails."""
        analysis.blocks.hits.clear()
        return 0 if attempt(call, _LONGEST_SECONDS) else len(analysis.blocks.hits)

    def find_slow() -> Iterator[int]:
        subject.guard.mode = "call"
        analysis.blocks.install()
        for number, call in enumerate(calls):
            if (first := blocks_run(call)) > _MANY_BLOCKS and 0 < _RATIO * blocks_run(call) < first:
                yield number

    if slow := list(from_child(find_slow)):
        subject.guard.mode = "call"
        for number in slow:
            with suppress(Exception, Blocked):
                calls[number]()
        subject.guard.mode = ""
        subject.keep_state()
