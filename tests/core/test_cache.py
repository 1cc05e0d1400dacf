import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_eval.cache import Cache, digest, unordered_digest
from ci_eval.errors import ConfigError
from ci_eval.masking import Secrets
from ci_eval.models.cache_migration import migrate
from tests.support.needs import PROJECT

KEY = digest("key")


def entry(root):
    return next(path for path in (root / "v2").rglob("*") if path.is_file())


@pytest.mark.parametrize("secret", ["password", "12345678", 'with-"quotes"', "fifteen-letters"])
def test_a_short_secret_is_not_stored_and_alters_no_value(tmp_path, secret):
    value = {f"test_{secret}": f"\0 {secret}", "count": 9123456789}
    Cache(tmp_path, secrets=Secrets.of([secret])).put("k", KEY, value)
    assert secret[:8].encode() not in zlib.decompress(entry(tmp_path).read_bytes().partition(b"\n")[2])
    assert Cache(tmp_path, secrets=Secrets.of(["another-key", secret])).get("k", KEY) == value
    assert Cache(tmp_path, secrets=Secrets.of(["another-key"])).get("k", KEY) is None


def test_threads_that_ask_at_once_compute_once(tmp_path):
    cache, computed = Cache(tmp_path), []
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(lambda _: cache.fetch("k", KEY, lambda: computed.append(1) or {"a": 1}), range(32)))
    assert (values, computed) == ([{"a": 1}] * 32, [1])


def test_an_error_is_not_kept(tmp_path):
    cache = Cache(tmp_path)
    with pytest.raises(ZeroDivisionError):
        cache.fetch("k", KEY, lambda: 1 / 0)
    assert cache.fetch("k", KEY, lambda: 2) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-3], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.put("k", KEY, "value")
    entry(tmp_path).write_bytes(damage(entry(tmp_path).read_bytes()))
    assert cache.get("k", KEY) is None


def test_an_entry_under_another_key_is_a_miss(tmp_path):
    cache, other = Cache(tmp_path), KEY[:2] + "0" * 62
    cache.put("k", KEY, "value")
    entry(tmp_path).rename(entry(tmp_path).with_name(other))
    assert cache.get("k", other) is None


def test_a_cache_that_cannot_be_written_still_gives_the_value(tmp_path):
    (tmp_path / "file").touch()
    assert Cache(tmp_path / "file" / "cache").fetch("k", KEY, lambda: 1) == 1


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "ci-eval-cache-format").write_text("3\n")
    with pytest.raises(ConfigError, match="upgrade ci-eval"):
        Cache(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["3\n"]


def test_a_folder_whose_own_files_could_pass_for_entries_is_refused(tmp_path):
    (tmp_path / "v1").mkdir()
    with pytest.raises(ConfigError, match="v1 is no part of a ci-eval cache"):
        Cache(tmp_path)


def test_a_folder_of_the_users_gets_no_gitignore(tmp_path):
    (tmp_path / "notes.txt").touch()
    Cache(tmp_path)
    Cache(tmp_path / "new")
    assert not (tmp_path / ".gitignore").exists()
    assert (tmp_path / "new" / ".gitignore").exists()


def test_pruning_goes_by_last_use(tmp_path):
    cache = Cache(tmp_path)
    for name in ("used", "unused"):
        cache.put(name, KEY, name)
    for path in (tmp_path / "v2").rglob(KEY):
        os.utime(path, (0, 0))
    cache.get("used", KEY)
    assert cache.prune(30)[0] == 1
    assert (cache.get("used", KEY), cache.get("unused", KEY)) == ("used", None)


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_still_opens(tmp_path, version):
    shutil.copytree(PROJECT / f"tests/fixtures/formats/cache-{version}", tmp_path / "cache")
    migrate(cache := Cache(tmp_path / "cache"))
    assert cache.get("sample", unordered_digest("é", {"b": 1, "a": [b"bytes"]})) == {"text": "é"}
    assert sorted(os.listdir(cache.root)) == ["ci-eval-cache-format", "v2"]
