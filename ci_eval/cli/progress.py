"""Progress on stderr: a bar in a terminal, plain lines anywhere else."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ci_eval.cli.terminal import console, is_interactive, say
from ci_eval.results import Spend
from ci_eval.run.progress import LineProgress
from ci_eval.run.request import Progress


@contextmanager
def show_progress() -> Iterator[Progress]:
    write = partial(say, error=True)
    if not is_interactive(error=True):
        yield LineProgress(write)
        return
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(24),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=console(error=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("preparing", total=None)

        class BarProgress(LineProgress):
            def advance(self, done: int, total: int, spent: Spend) -> None:
                bar.update(task, completed=done, total=total, description=self.status(done, total, spent))

            def show_wait(self, *, is_due: bool) -> None:
                bar.update(task, description=self.latest_status())

        yield BarProgress(write)
