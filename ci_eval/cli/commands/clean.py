from __future__ import annotations

import os
from typing import Annotated

import typer

from ci_eval.cli import flags
from ci_eval.errors import EXIT_UNMEASURED, SandboxError


def command(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    cache: flags.CacheFlag = None,
    days: Annotated[
        float, typer.Option(min=0, metavar="N", help="Keep cache entries and set-up images from the last N days.")
    ] = 30,
) -> int:
    """Remove ci-eval's own leftovers, and prune its cache.

    Whatever a run is using stays.

    \b
    Example:
      ci-eval clean --days 0
    """
    from ci_eval.cache import is_cache
    from ci_eval.cli.terminal import say
    from ci_eval.report.numbers import plural
    from ci_eval.run.context import cache_folder, open_cache
    from ci_eval.run.request import RunRequest
    from ci_eval.sandbox.leftovers import find_leftovers

    code = 0
    for leftover in find_leftovers(os.environ, older_than_days=days):
        try:
            leftover.remove()
            say(f"Removed the {leftover.kind} {leftover.name}")
        except SandboxError as error:
            say(str(error), error=True)
            code = EXIT_UNMEASURED
    request = RunRequest(config=config, environ=os.environ, cache=cache)
    # Opening a folder would make it a cache, and then a user's own files in it could be pruned.
    files, size = open_cache(request).prune(days) if is_cache(cache_folder(request)) else (0, 0)
    say(f"Removed {plural(files, 'file')} ({size / 2**20:.1f} MiB) from the cache.")
    return code
