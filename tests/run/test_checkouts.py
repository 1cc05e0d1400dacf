"""The base's files are what a checkout of it gives, or the run stops and says why."""

import hashlib
import shutil

import pytest

from ci_eval.errors import CheckoutError
from tests.support.repos import Repo

ROT13 = "tr A-Za-z N-ZA-Mn-za-m"


def pointer_to(data):
    return (
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n"
    )


@pytest.fixture
def filtered(scenario):
    for direction in ("clean", "smudge"):
        scenario.repo.git("config", f"filter.secret.{direction}", ROT13)
    return scenario.start(files={".gitattributes": "cases.json filter=secret\n"})


def test_a_filter_applies_to_the_base_by_its_own_attributes(filtered):
    assert filtered.run().verdict == "skipped"
    filtered.edit("break 8", files={".gitattributes": ""}).repo.commit()
    assert filtered.run().verdict == "regressed"


@pytest.mark.parametrize("config", [["--remove-section", "filter.secret"], ["filter.secret.smudge", "false"]])
def test_a_filter_that_is_missing_or_fails_stops_the_run(filtered, config):
    filtered.edit("break 8").repo.commit()
    filtered.repo.git("config", "filter.secret.required", "true")
    filtered.repo.git("config", *config)
    with pytest.raises(CheckoutError, match="filter"):
        filtered.run()


def test_lfs_needs_only_its_objects_and_a_pointer_is_never_taken_for_the_file(scenario):
    repo = scenario.start().repo
    data = (repo.root / "cases.json").read_bytes()
    scenario.base = repo.commit({"cases.json": pointer_to(data), ".gitattributes": "cases.json filter=lfs\n"})
    scenario.edit("break 8", files={"cases.json": data})
    repo.git("config", "filter.lfs.process", "no-such-git-lfs filter-process")
    repo.git("config", "filter.lfs.required", "true")
    with pytest.raises(CheckoutError, match=r"`cases\.json` is in Git LFS"):
        scenario.run()
    oid = hashlib.sha256(data).hexdigest()
    repo.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": data})
    assert scenario.run().verdict == "regressed"


def test_line_ends_that_a_checkout_converts_are_no_change(scenario):
    files = {".gitattributes": "*.txt text eol=crlf\n", "notes.txt": b"a\r\n"}
    assert scenario.start(files=files, suites={"csv": {"watch": ["*.txt"]}}).run().verdict == "skipped"


def test_a_sparse_clone_without_blobs_compares_like_any_other(scenario, tmp_path):
    origin = scenario.start(
        files={"lib/a.py": "1"}, suites={"csv": {"watch": ["lib"], "cases": "data/cases.json"}}
    ).repo
    scenario.base = origin.commit({"data/cases.json": (origin.root / "cases.json").read_bytes()})
    scenario.edit("break 8").repo.commit()
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.git("clone", "-q", "--filter=blob:none", "--sparse", origin.root.as_uri(), str(tmp_path / "clone"))
    shutil.copytree(tmp_path / "clone", tmp_path / "cut-off")
    (suite,) = scenario.run(config=tmp_path / "clone/ci-eval.yml").suites
    assert (suite.verdict, [change.what for change in suite.changes]) == ("regressed", ["prompt"])
    Repo(tmp_path / "cut-off").git("remote", "set-url", "origin", str(tmp_path / "gone"))
    with pytest.raises(CheckoutError, match="cannot be checked out"):
        scenario.run(config=tmp_path / "cut-off/ci-eval.yml")
