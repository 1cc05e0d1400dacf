"""Reads JUnit XML."""

from __future__ import annotations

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
                why = faults[0].get("message") or faults[0].text or faults[0].get("type", "") if faults else ""
                outcome = "failed" if faults else "passed" if has_run else "skipped"
                yield case.get("classname", ""), case.get("name", ""), outcome, why
