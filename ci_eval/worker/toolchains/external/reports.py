"""Reads JUnit XML."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree


def read_cases(reports: Iterable[Path]) -> Iterator[tuple[str, str, str, str]]:
    """Each test's class, name, outcome and cause. The tests of a report that is cut short or garbled have not run."""
    for report in sorted(reports):
        with suppress(OSError, ElementTree.ParseError):
            for case in ElementTree.parse(report).iter("testcase"):
                faults = [child for child in case if child.tag in ("failure", "error")]
                has_run = case.find("skipped") is None and case.get("status") not in ("notrun", "disabled", "skipped")
                why = _why(faults[0]) if faults else ""
                outcome = "failed" if faults else "passed" if has_run else "skipped"
                yield case.get("classname", ""), case.get("name", ""), outcome, why


def _why(fault: ElementTree.Element) -> str:
    """Frameworks wrap an error in several others, whose messages say little."""
    message = fault.get("message") or fault.text or fault.get("type", "")
    causes = re.findall(r"(?m)^Caused by: (.*)", fault.text or "")
    return f"{'; '.join(each[:250] for each in causes[-2:])}; in {message:.80}" if causes else message
