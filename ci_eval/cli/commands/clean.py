from __future__ import annotations

import os
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from ci_eval.cli import flags
from ci_eval.config.sandboxes import CLUSTER_SANDBOX
from ci_eval.errors import EXIT_UNMEASURED, CiEvalError, SandboxError

if TYPE_CHECKING:
    from ci_eval.config.schema import SandboxOptions
    from ci_eval.run.request import RunRequest


def command(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    days: Annotated[
        float, typer.Option(min=0, metavar="N", help="Keep cache entries and set-up images from the last N days.")
    ] = 30,
) -> int:
    """Remove ci-eval's own leftovers, and prune its cache.

    Whatever a run is using stays. It also looks in the cluster, if the config or --sandbox names one.

    \b
    Example:
      ci-eval clean --days 0
    """
    from ci_eval.cache import is_cache
    from ci_eval.cli.terminal import say
    from ci_eval.report.numbers import plural
    from ci_eval.run.context import cache_folder, open_cache
    from ci_eval.run.request import RunRequest
    from ci_eval.sandbox.kubernetes.api import Api
    from ci_eval.sandbox.kubernetes.leftovers import find_in_cluster
    from ci_eval.sandbox.leftovers import find_leftovers

    code = 0
    request = RunRequest(config=config, environ=os.environ, cache=cache)
    with ExitStack() as stack:
        found = find_leftovers(os.environ, older_than_days=days)
        options = _sandbox_options(request)
        try:
            if (sandbox or options.kind) == CLUSTER_SANDBOX:
                found += find_in_cluster(stack.enter_context(closing(Api(os.environ, options.namespace, say))))
        except SandboxError as error:
            say(str(error), error=True)
            code = EXIT_UNMEASURED
        for leftover in found:
            try:
                leftover.remove()
                say(f"Removed the {leftover.kind} {leftover.name}")
            except SandboxError as error:
                say(str(error), error=True)
                code = EXIT_UNMEASURED
    # Opening a folder would make it a cache, and then a user's own files in it could be pruned.
    files, size = open_cache(request).prune(days) if is_cache(cache_folder(request)) else (0, 0)
    say(f"Removed {plural(files, 'file')} ({size / 2**20:.1f} MiB) from the cache.")
    return code


def _sandbox_options(request: RunRequest) -> SandboxOptions:
    """Cleaning needs no config, so a missing or broken one does not stop it."""
    from ci_eval.config.schema import SandboxOptions, load_config
    from ci_eval.config.tree import Tree

    try:
        return load_config(Tree.of_folder(request.config.parent), request.config.name).options.sandbox
    except CiEvalError:
        return SandboxOptions()
