"""What helps a reader see why: the logs behind a failure, and the causes that broken cases share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ci_eval.results import CaseReport, Report, SuiteReport

_MAX_LOGS = 3
_ERROR = re.compile(r"(?i)\b(?:\w*error|fatal|exception)\b(?:\[\w+\])?(?::|\]|!)|^E  |npm ERR|not found|no such file")
# These say only that something before them went wrong.
_AFTERMATH = re.compile(
    r"(?i)subprocess-exited|did not run successfully|originates from|see above|metadata-generation-failed"
    r"|COMPILATION ERROR|could not compile|^\s*(?:raise|except)\b|^\W*(?:npm )?error\W*(?:code \w+)?$"
)
_PARTICULARS = re.compile(r""""(?:[^"\\]|\\.)*"|(?<=[:,] )'[^']*'|-?\d[\d.]*""")


@dataclass(frozen=True)
class ShownLog:
    suite: str
    first_error: str
    text: str


def first_line(text: str) -> str:
    """A cause or a note that goes on has a log after its first line."""
    return text.strip().partition("\n")[0]


def logs_of(report: Report) -> list[ShownLog]:
    found: dict[str, ShownLog] = {}
    for suite in report.affected:
        errored = (result.log for case in suite.cases if case.errored for result in (case.head, case.base) if result)
        told = (text.strip().partition("\n")[2] for text in (suite.cause, *suite.notes))
        # The longest first, so that one which is only the end of another is dropped.
        for text in sorted({*told, *errored} - {""}, key=lambda each: (-len(each), each))[: 3 * _MAX_LOGS]:
            found.setdefault(text.strip().rpartition("\n")[2], ShownLog(suite.name, first_error(text), text))
    return list(found.values())[:_MAX_LOGS]


def first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip() and not line.startswith("$ ")]
    return next(
        (line for line in lines if _ERROR.search(line[:500]) and not _AFTERMATH.search(line[:500])), "".join(lines[-1:])
    )


def by_cause(entries: Sequence[tuple[SuiteReport, CaseReport]]) -> list[list[tuple[SuiteReport, CaseReport]]]:
    """The largest group first. Reasons that differ only in numbers and quoted values are one cause."""
    groups = defaultdict(list)
    for suite, case in entries:
        groups[_PARTICULARS.sub("_", (case.head.reason if case.head else "")[:300])].append((suite, case))
    return sorted(groups.values(), key=len, reverse=True)
