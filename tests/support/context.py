"""The context of a run, with a real sandbox."""

import os
from contextlib import closing, contextmanager

from ci_eval.budget import Budget
from ci_eval.cache import Cache
from ci_eval.config.schema import SandboxOptions
from ci_eval.context import RunContext, RunOptions
from ci_eval.results import Cap
from ci_eval.sandbox import make_sandbox


@contextmanager
def make_context(tmp_path, kind="process", *, cap=None, jobs=2, environ=None, limits=None, **fields):
    """`environ` adds to the real one, `limits` are keys of `sandbox:`, and `fields` are those of `RunOptions`."""
    environ = {**os.environ, **(environ or {})}
    cache = Cache(tmp_path / "cache")
    with closing(make_sandbox(SandboxOptions(kind=kind, **(limits or {})), cache, environ)) as sandbox:
        yield RunContext(
            budget=Budget(cap or Cap()),
            cache=cache,
            sandbox=sandbox,
            environ=environ,
            options=RunOptions(jobs=jobs, **fields),
        )
