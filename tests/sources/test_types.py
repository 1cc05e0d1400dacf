"""What is special to one type of source."""

import base64
import os

import pytest

from ci_eval.config.git import WORKFLOW_TOKEN
from ci_eval.config.tree import File
from ci_eval.errors import ConfigError, Outage, SetupError
from tests.sources.origins import COMMIT, FILES, fetch, offer_git, offer_github, offer_pypi, parse, write
from tests.support.repos import Repo

ARCHIVE = f"/acme/widgets/archive/{COMMIT}.zip"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"path": "."}, "needs a `type`"),
        ({"type": "githib"}, "did you mean `github`"),
        ({"type": "local", "path": ".", "src_pth": "a"}, "did you mean `src_path`"),
        ({"type": "local", "path": ".", "src_path": "a/../.."}, "leaves the source"),
        ({"type": "local", "path": ".", "exclude_paths": ["/a"]}, "leaves the source"),
        ({"type": "pypi", "name": "a"}, "`version` is missing"),
        ({"type": "pypi", "name": "a", "version": ">=1"}, "exact version"),
        ({"type": "github", "owner": "a/b", "name": "c", "revision": "d"}, "no slash"),
        ({"type": "github", "owner": "a", "name": "..", "revision": "d"}, "not a name"),
        ({"type": "github", "owner": "a", "name": "b", "revision": "c/../../d"}, "not a revision"),
        ({"type": "git", "url": ".", "revision": "--upload-pack=true"}, "not a revision"),
        ({"type": "git", "url": "ext::true"}, "not a URL that is allowed"),
        ({"type": "git", "url": "--upload-pack=true"}, "not a URL that is allowed"),
        ({"type": "git", "url": "ssh://-oProxyCommand=true/a"}, "not a URL that is allowed"),
    ],
)
def test_a_bad_entry_is_explained(source, complaint):
    with pytest.raises(ConfigError, match=complaint):
        parse(**source)


def test_local_takes_a_linked_file_from_elsewhere_in_the_repository(repo, tmp_path):
    write(repo.root, [File("LICENSE", b"terms"), File("lib/LICENSE", b"../LICENSE", is_link=True)])
    assert fetch(tmp_path, {"type": "local", "path": "lib"}).files == (File("LICENSE", b"terms"),)
    with pytest.raises(ConfigError, match="leaves the repository"):
        fetch(tmp_path, {"type": "local", "path": ".."})


def test_git_reads_a_commit_of_this_repository_and_no_other_on_the_disk(repo, tmp_path):
    commit = repo.commit({"a.py": "old"})
    repo.commit({"a.py": "new", "plain/b.py": ""})
    for url in (".", f"file://{repo.root}"):
        assert fetch(tmp_path, {"type": "git", "url": url, "revision": commit}).files == (File("a.py", b"old"),)
    other = Repo(tmp_path / "other")
    other.commit({"private": ""})
    (repo.root / "link").symlink_to("../other")
    for url in ("../other", "link", str(other.root), f"file://{other.root}", ".git"):
        with pytest.raises(ConfigError, match="leaves the repository"):
            fetch(tmp_path, {"type": "git", "url": url})
    with pytest.raises(ConfigError, match="type: local"):
        fetch(tmp_path, {"type": "git", "url": "plain"})


def test_git_takes_a_tag_a_short_hash_or_the_newest_commit(repo, site, tmp_path):
    source, _ = offer_git(repo, site, FILES)
    for revision in ("v1", source["revision"][:10]):
        assert fetch(tmp_path, source | {"revision": revision}).files == FILES
    assert File("later", b"") in fetch(tmp_path, {"type": "git", "url": source["url"]}).files


def test_git_hides_a_password(repo, site, tmp_path):
    with pytest.raises(SetupError) as raised:
        fetch(tmp_path, {"type": "git", "url": site.url.replace("//", "//me:hunter2@") + "/gone.git"})
    assert "hunter2" not in str(raised.value)


def test_github_gets_no_token_and_is_asked_again_after_an_outage(repo, site, tmp_path):
    offered = offer_github(repo, site, FILES)
    site.pages[ARCHIVE] = [503, 503, 503, 403, b"<html>", 429, site.pages[ARCHIVE]]
    for complaint in ("HTTP 503", "HTTP 403", "not a sound archive"):
        with pytest.raises(Outage, match=complaint):
            fetch(tmp_path, *offered)
    assert fetch(tmp_path, *offered).files == FILES
    assert set(site.requests) == {(ARCHIVE, None)}


def test_pypi_checks_the_hash_and_names_the_versions_that_there_are(repo, site, tmp_path):
    source, environ = offer_pypi(repo, site, FILES)
    assert fetch(tmp_path, source | {"name": "Widgets", "version": "1.0.0"}, environ).files == FILES
    with pytest.raises(SetupError, match=r"has one for 0\.9, 1\.0,"):
        fetch(tmp_path, source | {"version": "2"}, environ)
    with pytest.raises(SetupError, match="check the name"):
        fetch(tmp_path, source | {"name": "gadgets"}, environ)
    site.pages["/files/widgets-1.0.tar.gz"] += b"\0"
    with pytest.raises(Outage, match="hash"):
        fetch(tmp_path, source, environ)


def test_pypi_follows_the_settings_of_pip_without_importing_from_the_checkout(repo, site, tmp_path, monkeypatch):
    source, _ = offer_pypi(repo, site, FILES)
    repo.write({"pip/__init__.py": "open('imported', 'w')"})
    monkeypatch.chdir(repo.root)
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {site.url.replace('//', '//me:pw@')}/simple\n")
    environ = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PATH": os.environ["PATH"]}
    assert fetch(tmp_path, source, environ).files == FILES
    assert [login for _, login in site.requests] == ["Basic bWU6cHc="] * 2
    assert not (repo.root / "imported").exists()


def basic(token):
    return "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()


def test_a_shallow_clone_gets_a_pinned_commit_from_its_origin_with_the_workflows_token(repo, site, tmp_path):
    remote, _ = offer_git(repo, site, FILES)
    repo.commit({"other": ""})
    repo.git("remote", "add", "origin", remote["url"])
    environ = {"GITHUB_SERVER_URL": site.url, WORKFLOW_TOKEN: "own"}
    assert fetch(tmp_path, remote | {"url": "."}, environ).files == FILES
    assert {login for _, login in site.requests} == {basic("own")}


def test_a_private_repository_is_read_with_the_source_token_which_goes_to_that_github_alone(repo, site, tmp_path):
    remote, _ = offer_git(repo, site, FILES)
    source = {"type": "github", "owner": "acme", "name": "widgets", "revision": remote["revision"]}
    with pytest.raises(SetupError, match="set CI_EVAL_SOURCE_TOKEN"):
        fetch(tmp_path, source, {"GITHUB_SERVER_URL": site.url})
    environ = {"GITHUB_SERVER_URL": site.url, "CI_EVAL_SOURCE_TOKEN": "reader"}
    assert fetch(tmp_path, source, environ).files == FILES
    assert {login for path, login in site.requests if ".git/" in path} == {basic("reader")}
    site.requests.clear()
    fetch(tmp_path, remote | {"revision": "v1"}, environ | {"GITHUB_SERVER_URL": "http://127.0.0.1:1"})
    assert {login for _, login in site.requests} == {None}
