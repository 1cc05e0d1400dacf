"""What every type of source must do."""

import pytest

from ci_eval.config.tree import File
from ci_eval.errors import CiEvalError, ConfigError, SetupError
from ci_eval.sources import SOURCES
from tests.sources.origins import FILES, OFFERS, fetch


@pytest.fixture(params=SOURCES)
def offer(request, repo, site):
    return lambda files=FILES: OFFERS[request.param](repo, site, files)


def test_gives_the_files_with_their_links_and_modes(offer, tmp_path):
    source, environ = offer()
    snapshot = fetch(tmp_path, source, environ)
    assert snapshot.files == FILES
    assert snapshot.name == ("acme/widgets" if source["type"] == "github" else "widgets")
    assert snapshot.src_path == "src/widgets"
    assert not list(tmp_path.rglob("*.ran"))


def test_keeps_the_paths_that_it_is_given(offer, tmp_path):
    source, environ = offer()
    snapshot = fetch(tmp_path, source | {"src_path": "./src/", "exclude_paths": ["src/old/"]}, environ)
    paths = ("src/a.py", "src/old/a.py", "src/older/a.py", "srcs/a.py")
    assert [snapshot.includes(path) for path in paths] == [True, False, True, False]
    with pytest.raises(ConfigError, match="did you mean `src/widgets`"):
        fetch(tmp_path, source | {"src_path": "src/widget"}, environ)


def test_a_rerun_needs_no_network_and_a_damaged_cache_only_costs_time(offer, tmp_path, site):
    source, environ = offer()
    first = fetch(tmp_path, source, environ)
    site.requests.clear()
    assert fetch(tmp_path, source, environ) == first
    assert not site.requests
    for path in tmp_path.glob("cache/*/source/*"):
        path.write_bytes(path.read_bytes()[:-20])
    assert fetch(tmp_path, source, environ) == first


def test_links_that_lead_outside_are_left_out_and_named(offer, tmp_path):
    links = {
        "a": "/etc/hostname",
        "b": "../../outside",
        "docs/up": "..",
        "c": "docs/up/..",
        "d": "d",
        "e": ".git/config",
    }
    snapshot = fetch(tmp_path, *offer([*FILES, *(File(path, to.encode(), is_link=True) for path, to in links.items())]))
    assert [file.path for file in snapshot.files if file.is_link] == ["README", "docs/up"]
    assert "a, b, c, d, e" in snapshot.notes[0]


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 3), ("MAX_BYTES", 50_000), ("MAX_PATH", 10)])
def test_refuses_what_is_too_large(offer, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(f"ci_eval.sources.limits.{limit}", value)
    with pytest.raises(SetupError, match="over"):
        fetch(tmp_path, *offer([*FILES, File("zeros", bytes(100_000))]))


def test_what_is_not_there_is_an_error_with_a_fix(offer, tmp_path):
    source, environ = offer()
    key = next(key for key in ("path", "version", "revision") if key in source)
    with pytest.raises(CiEvalError, match=r"; .*(check|use|relative)"):
        fetch(tmp_path, source | {key: "9.9"}, environ)
