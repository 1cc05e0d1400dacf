"""The services of a run, with a real sandbox."""

import os
import threading
from contextlib import closing, contextmanager

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox
from ci_eval.suites.base import Services


@contextmanager
def make_services(tmp_path, kind="process", *, cap=None, jobs=2, environ=None, limits=None, **fields):
    """`environ` adds to the real one, `limits` are keys of `sandbox:`, and `fields` are those of `Services`."""
    environ = {**os.environ, **(environ or {})}
    cache = Cache(tmp_path / "cache")
    with closing(make_sandbox(SandboxOptions(kind=kind, **(limits or {})), cache, environ)) as sandbox:
        yield Services(
            budget=Budget(cap or Cap()),
            cache=cache,
            sandbox=sandbox,
            environ=environ,
            jobs=jobs,
            slots=threading.Semaphore(jobs),
            **fields,
        )
