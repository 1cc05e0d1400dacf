"""A new machine that has the cache unpacks what an earlier one installed."""

import os
import time
from contextlib import closing

import pytest

from ci_eval.cache import Cache
from ci_eval.sandbox import saved_setups
from ci_eval.sandbox.base import Dependencies, Recipe
from ci_eval.sandbox.saved_setups import SavedSetups
from tests.sandbox.conftest import remove_images
from tests.support.context import make_context

INSTALL = 'od -An -N8 -tx8 /dev/urandom > "$HOME/tool"; chmod 700 "$HOME/tool"; ln -s "$HOME/tool" link'


@pytest.mark.docker
@pytest.mark.parametrize(
    ("credentials", "is_damaged", "installs"), [([], False, 1), ([], True, 2), (["pip"], False, 2)]
)
def test_a_set_up_travels_in_the_cache_unless_it_had_credentials(
    tmp_path, monkeypatch, unique, credentials, is_damaged, installs
):
    monkeypatch.setattr(saved_setups, "_QUICKEST_INSTALL_SECONDS", 0)
    monkeypatch.setattr(saved_setups, "_PACKING_SHARE", 10**6)
    lower = ("sh", "-c", f"{INSTALL}; touch old", unique)
    recipe = Recipe(name="tool", commands=(lower, ("rm", "old")), dependencies=Dependencies(frozenset(), lower))

    def on_a_new_machine():
        with make_context(tmp_path, "docker", limits={"credentials": credentials}) as context:
            with closing(context.sandbox.start(context.sandbox.prepare(recipe))) as job:
                look = "touch link new; stat -Lc '%a %u' link; cat link; ls"
                seen = job.run(["sh", "-ec", look], timeout=60).stdout
            remove_images(context.sandbox)
        return seen

    first = on_a_new_machine()
    for path in tmp_path.rglob("*.tar.gz") if is_damaged else ():
        path.write_bytes(path.read_bytes()[:-1])
    assert first.startswith(b"700 10001\n")
    assert len({first, on_a_new_machine()}) == installs


def test_only_recent_set_ups_that_save_time_are_kept_within_a_bound(tmp_path, monkeypatch):
    saved = SavedSetups(Cache(tmp_path))
    monkeypatch.setattr(saved_setups, "MAX_BYTES", 100_000)

    def kept_after(key, name, size=30_000, seconds=600):
        saved.save(key, name, [os.urandom(size)], seconds)
        for path in tmp_path.rglob("*.tar.gz"):  # so that the next is later on any clock
            os.utime(path, (0, path.stat().st_mtime - 1))
        return {path.name[17:] for path in tmp_path.rglob("*.tar.gz")}

    assert kept_after("quick", "a", seconds=1) == kept_after("large", "a", size=200_000) == set()
    assert [len(kept_after(key, "a")) for key in "123"] == [1, 2, 2]
    assert [len(kept_after(key, key)) for key in "45"] == [3, 3]
    assert [key for key in "12345" if saved.find(key)] == ["3", "4", "5"]
    later = time.time() + 8 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert saved.find("5") is None
