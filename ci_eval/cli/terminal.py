"""What the terminal shows. Text from users and models cannot move the cursor or command a CI runner."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ci_eval.report.escape import log_text, one_line

if TYPE_CHECKING:
    from rich.console import Console

    from ci_eval.results import Report

_COLOURS = {"regressed": "red", "unmeasured": "yellow", "passed": "green", "inconclusive": "green"}


def is_interactive(*, error: bool = False) -> bool:
    stream = sys.stderr if error else sys.stdout
    return stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"


def console(*, error: bool = False) -> Console:
    from rich.console import Console

    is_live = is_interactive(error=error)
    return Console(
        stderr=error,
        force_terminal=is_live,
        color_system="auto" if is_live and not os.environ.get("NO_COLOR") else None,
        width=None if is_live else 200,
        markup=False,
        emoji=False,
        highlight=False,
    )


def say(text: str, *, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    with _reader_may_leave(stream):
        stream.write(log_text(text).encode(encoding, "replace").decode(encoding) + "\n")


@contextmanager
def _reader_may_leave(stream: TextIO) -> Iterator[None]:
    """`ci-eval run | head` must still end with its verdict's exit code."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show_table(headers: Sequence[str], rows: Sequence[Sequence[str]], *, labels: int = 1) -> None:
    """The first `labels` columns hold words, and the rest numbers."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*("  " * cell.startswith("  ") + one_line(cell) for cell in row))
    output = console()
    with output.capture() as drawn:
        output.print(table)
    if is_interactive():
        sys.stdout.write(drawn.get())
    else:
        say("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def show_report(report: Report) -> None:
    from ci_eval.report import summary, tables
    from ci_eval.report.conduct import conduct_tables
    from ci_eval.report.explaining import first_line, logs_of
    from ci_eval.report.grids import grid_tables

    for change in summary.changes(report):
        say(f"Changed: {change}")
    for title, diff in summary.request_diffs(report).items():
        say(f"{title}:\n{diff}")
    for table in (
        tables.score_table(report),
        *conduct_tables(report),
        *tables.cost_tables(report),
        *grid_tables(report),
    ):
        if table.rows:
            say(f"\n{table.title}".rstrip(" ") if table.title else "")
            rows = [("  " * (row.role == "group") + row.cells[0], *row.cells[1:]) for row in table.rows]
            show_table(table.headers, rows, labels=table.labels)
            say("")
    for suite in report.suites:
        for remark in summary.remarks(report, suite):
            say(f"{suite.name}: {first_line(remark)}")
    for log in logs_of(report):
        say(f"{log.suite}: the log ends\n{log.text[-3000:].rstrip()}\nIts first error: {log.first_error}")
    for note in report.notes:
        say(note)
    say(summary.spend_sentence(report))
    if is_interactive():
        console().print(log_text(summary.headline(report)), style=f"bold {_COLOURS.get(report.verdict, '')}")
    else:
        say(summary.headline(report))


def show_cases(report: Report) -> None:
    """Everything known about each case, for a rerun of one."""
    for suite in report.suites:
        for case in (*suite.cases, *suite.proposed):
            for side, result in (("base", case.base), ("change", case.head)):
                if result:
                    say(f"== {case.id}, {side}: {result.outcome} ({result.score:.0%})")
                    for number, text in enumerate(result.requests, start=1):
                        say(f"-- request {number}\n{text}")
                    for part in ("reason", "output", "log"):
                        if text := getattr(result, part):
                            say(f"-- {part}\n{text}")


def deliver(report: Report, out: Path, *, as_json: bool = False) -> None:
    """Write the report's files, and show it."""
    from ci_eval.run.outputs import REPORT_FILE, write_outputs

    write_outputs(report, out)
    if as_json:
        show_json((out / REPORT_FILE).read_text(encoding="utf-8"))
    else:
        show_report(report)
        say(f"The report is in {out}{os.sep}report.html")


def show_json(text: str) -> None:
    # Still the same JSON, but a CI runner finds no command in it.
    with _reader_may_leave(sys.stdout):
        sys.stdout.buffer.write(text.replace("##[", "#\\u0023[").rstrip("\n").encode() + b"\n")
