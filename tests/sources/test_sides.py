"""A source is the base's, and a base whose source cannot be had just now is not thereby broken."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ci_eval.cache import Cache
from ci_eval.config.commit_store import CommitStore
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.errors import CheckoutError, Outage, SetupError
from ci_eval.sources import fetch_source
from ci_eval.sources.git import GitSource
from ci_eval.trust import Trust
from tests.support.repos import Repo


def fetched(url, repo, commit):
    tree, cache = Tree(CommitStore(repo.root, commit)), Cache(repo.root.parent / "cache")
    snapshot = fetch_source(GitSource(type="git", url=url), tree, cache, os.environ, Trust())
    return {file.path: file.data for file in snapshot.files}


@pytest.fixture
def bumped(repo):
    """The base's commit. A submodule has moved on since, which is not staged."""
    inner = Repo(repo.root / "lib")
    inner.commit({"a.py": "old"})
    base = repo.commit({"top.py": ""})
    inner.commit({"a.py": "new"})
    return base


def test_this_repositorys_head_is_each_sides_own_commit(repo):
    base = repo.commit({"a.py": "old"})
    repo.commit({"a.py": "new"})
    assert fetched(".", repo, base) == {"a.py": b"old"}


def test_a_submodules_head_is_what_each_side_pins(repo, bumped):
    assert fetched("lib", repo, bumped) == {"a.py": b"old"}
    assert FolderStore(repo.root).submodules() != CommitStore(repo.root, bumped).submodules()


def test_a_submodule_that_the_change_moved_is_no_fault_of_the_base(repo, bumped):
    (repo.root / "lib").rename(repo.root / "moved")
    with pytest.raises(CheckoutError, match="`lib` is not checked out"):
        fetched("lib", repo, bumped)


@pytest.mark.parametrize(("status", "kind"), [(503, Outage), (404, SetupError)])
def test_only_a_repository_that_is_gone_is_a_lasting_fault(repo, status, kind):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(SetupError) as caught:
            fetched(f"http://127.0.0.1:{server.server_port}/lib.git", repo, repo.commit({"a.py": ""}))
        server.shutdown()
    assert type(caught.value) is kind
