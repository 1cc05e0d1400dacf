"""Opens what a run shares, and ends it all when the time is up or a signal comes."""

from __future__ import annotations

import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ci_eval.budget import Budget
from ci_eval.cache import DEFAULT_FOLDER, Cache
from ci_eval.config.git import git, repository_root, split_paths
from ci_eval.context import RunContext, RunOptions
from ci_eval.errors import BudgetExhausted, CiEvalError, ConfigError, SandboxError
from ci_eval.masking import Secrets
from ci_eval.models.cache_migration import migrate
from ci_eval.results import Cap
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sandbox import make_sandbox
from ci_eval.sandbox.setup_log import SetupLogs
from ci_eval.toolchains.runtime_retries import RetryingSandbox
from ci_eval.trust import Trust

NOT_ISOLATED = "The {} sandbox does not isolate: generated code {} with this user's rights and network."
INTERRUPTED = "the run was interrupted; run it again, and it resumes from the cache"


@contextmanager
def open_context(cap: Cap, trust: Trust, request: RunRequest, progress: Progress) -> Iterator[RunContext]:
    def announce(message: str) -> None:
        progress.announce(trust.secrets.mask(message))

    budget = Budget(cap)
    cache = open_cache(request, announce, trust.secrets)
    sandbox = make_sandbox(trust.sandbox, cache, request.environ, SetupLogs(cache, announce, trust.secrets))
    if not sandbox.isolates:
        announce(NOT_ISOLATED.format(trust.sandbox.kind, "runs"))

    def interrupt() -> None:
        budget.stop(INTERRUPTED)
        threading.Thread(target=sandbox.close, daemon=True).start()

    alarm = threading.Timer(min(budget.seconds_left, threading.TIMEOUT_MAX), sandbox.close)
    alarm.daemon = True
    if math.isfinite(budget.seconds_left):
        alarm.start()
    with _on_signals(interrupt):
        try:
            yield RunContext(
                budget=budget,
                cache=cache,
                sandbox=RetryingSandbox(sandbox, cache),
                environ=request.environ,
                options=RunOptions(
                    jobs=request.jobs
                    or (sandbox.cluster_share.default_jobs if sandbox.cluster_share else _usable_cores()),
                    exhaustive=request.exhaustive,
                    full_logs=bool(request.cases),
                    may_lose_model=request.may_lose_model,
                ),
                trust=trust,
                announce=announce,
                waiting=progress.wait,
            )
        except CiEvalError as error:
            if isinstance(error, SandboxError):
                budget.check()  # if we closed the sandbox ourselves, that is the cause to name
            error.args, error.log = (trust.secrets.mask(str(error)),), trust.secrets.mask(error.log)
            raise
        finally:
            alarm.cancel()
            budget.stop("the run has ended")  # for threads that an error left behind
            sandbox.close()


def is_interrupted(budget: Budget) -> bool:
    try:
        budget.check()
    except BudgetExhausted as stopped:
        return str(stopped) == INTERRUPTED
    return False


def cache_folder(request: RunRequest) -> Path:
    return Path(os.path.abspath(request.cache or request.config.parent / DEFAULT_FOLDER))


def open_cache(
    request: RunRequest, warn: Callable[[str], None] = lambda message: None, secrets: Secrets | None = None
) -> Cache:
    folder = cache_folder(request)
    if _is_tracked(folder):
        raise ConfigError(
            f"git tracks the cache in {folder}, so a change could forge its own results; "
            "remove it with `git rm -r --cached`, or give another folder"
        )
    migrate(cache := Cache(folder, warn, secrets))
    return cache


def _is_tracked(folder: Path) -> bool:
    """Whether git tracks anything in the folder, or a link or submodule on the way to it."""
    root = repository_root(folder.parent)
    if root is None:
        return False
    path = folder.relative_to(root)
    listing = git(root, "--literal-pathspecs", "ls-files", "-z", "--", path.parts[0])
    tracked = map(Path, split_paths(listing))
    return any(name.is_relative_to(path) or path.is_relative_to(name) for name in tracked)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _on_signals(action: Callable[[], None]) -> Iterator[None]:
    # Only the main thread may handle signals; a program that calls us from another keeps its own handlers.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: action()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
