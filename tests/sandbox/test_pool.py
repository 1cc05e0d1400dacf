"""Warm jobs, the limit on them, and which workers they get."""

import threading

import pytest

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import WORKER_PACKAGE, Recipe
from ci_eval.sandbox.layout import worker_files
from ci_eval.threads import in_order
from tests.support.context import make_context

RECIPE = Recipe(name="empty")


class Session:
    def __init__(self, job):
        self.closed = 0

    def close(self):
        self.closed += 1


def test_a_job_is_reused_unless_it_was_discarded_or_its_lease_failed(tmp_path):
    with make_context(tmp_path) as context:
        pool = context.pool
        with pool.lease(RECIPE, Session) as first, pool.lease(RECIPE, Session) as second:
            pool.discard(second)
        with pytest.raises(KeyError), pool.lease(RECIPE, Session) as again:
            raise KeyError
        with pool.lease(RECIPE, Session) as third:
            pass
        assert again is first
        assert [each.closed for each in (first, second, third)] == [1, 1, 0]
        pool.close_idle()
        assert third.closed == 1


def test_as_many_jobs_as_allowed_are_leased_at_once_and_no_more(tmp_path):
    pair = threading.Barrier(2, timeout=60)

    def use(_):
        with context.pool.lease(RECIPE, Session) as session:
            pair.wait()
            return session

    with make_context(tmp_path, jobs=2) as context:
        assert len(set(in_order(use, range(8), 8))) == 2


def test_a_failed_set_up_is_not_repeated_for_every_case(tmp_path):
    recipe = Recipe(name="broken", commands=(("sh", "-c", f"echo >> {tmp_path}/tries; exit 1"),))
    with make_context(tmp_path) as context:
        for _ in range(2):
            with pytest.raises(SetupError, match="set-up of broken failed"), context.pool.lease(recipe, Session):
                pass
    assert (tmp_path / "tries").read_text() == "\n"


def test_a_recipe_ships_only_the_workers_that_it_names():
    folders = {
        path.removeprefix(f"{WORKER_PACKAGE}/").rpartition("/")[0] for path in worker_files(("toolchains.pytest",))
    }
    assert folders == {"", "core", "toolchains", "toolchains/pytest"}
