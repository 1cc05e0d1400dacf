import pytest

from ci_eval.cli.scaffold.action_name import PLACEHOLDER, installed_from
from tests.support.cli import ci_eval


def test_init_names_the_action_or_says_that_it_must_be_named(repo, monkeypatch):
    assert ci_eval(repo.root, "init", "--yes", "--action", "acme/ci-eval: x").code == 2
    assert PLACEHOLDER not in ci_eval(repo.root, "init", "--yes", "--action", "acme/tools/eval@v2").out
    workflows = list(repo.root.glob(".github/workflows/*"))
    assert all("uses: acme/tools/eval@v2" in path.read_text() for path in workflows) and len(workflows) == 3
    workflows[0].unlink()
    monkeypatch.setattr("ci_eval.cli.scaffold.action_name.installed_from", lambda record: PLACEHOLDER)
    for command in (["init", "--yes"], ["doctor", "--sandbox", "process"]):
        assert f"replace `{PLACEHOLDER}`" in " ".join(ci_eval(repo.root, *command).out.split())
    assert PLACEHOLDER not in ci_eval(repo.root, "init", "--yes", "--action", "acme/late@v2").out
    assert ["uses: acme/late@v2" in path.read_text() for path in workflows] == [True, False, False]


@pytest.mark.parametrize(
    ("record", "name"),
    [
        (
            {"url": "https://github.com/acme/ci-eval.git", "vcs_info": {"requested_revision": "v1", "commit_id": "a"}},
            "acme/ci-eval@v1",
        ),
        ({"url": "ssh://git@github.com/acme/ci-eval", "vcs_info": {"commit_id": "abc"}}, "acme/ci-eval@abc"),
        (
            {"url": "https://github.com/acme/ci-eval/archive/refs/tags/v1.2.zip", "archive_info": {}},
            "acme/ci-eval@v1.2",
        ),
        ({"url": "https://example.invalid/acme/ci-eval", "vcs_info": {"commit_id": "abc"}}, PLACEHOLDER),
        ({"url": "file:///ci_eval-1-py3-none-any.whl", "archive_info": {}}, PLACEHOLDER),
        ({}, PLACEHOLDER),
    ],
)
def test_the_default_is_where_it_was_installed_from(record, name):
    assert installed_from(record) == name


def test_a_clone_gives_the_commit_that_its_remote_has(repo, tmp_path):
    pushed = repo.commit()
    repo.git("clone", "-q", ".", str(tmp_path / "clone"))
    clone = type(repo)(tmp_path / "clone")
    clone.git("remote", "set-url", "origin", "git@github.com:acme/ci-eval.git")
    clone.commit()
    assert installed_from({"url": clone.root.as_uri(), "dir_info": {}}) == f"acme/ci-eval@{pushed}"
