"""One small project, offered as each type of source over loopback."""

import hashlib
import io
import stat
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ci_eval.cache import Cache
from ci_eval.config.section import Options, Section
from ci_eval.config.tree import File, Tree
from ci_eval.sources import Source, fetch_source
from ci_eval.trust import Trust

FILES = (
    File("README", b"docs/intro.md", is_link=True),
    File("docs/intro.md", "héllo\r\n".encode()),
    File("run.sh", b"#!/bin/sh\n", executable=True),
    File("setup.py", b"open(__file__ + '.ran', 'w')\n"),
    File("src/widgets/__init__.py", b"\xef\xbb\xbfx = 1"),
)
COMMIT = "a" * 40


class Holder(Options):
    source: Source


def parse(**source):
    return Section.from_value({"source": source}, "ci-eval.yml", 1).parse(Holder).source


def fetch(tmp_path, source, environ=None):
    tree = Tree.of_folder(tmp_path / "repo")
    return fetch_source(parse(**source), tree, Cache(tmp_path / "cache"), environ or {}, Trust())


def as_tar(files, top="widgets-1.0/"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for file in files:
            entry = tarfile.TarInfo(top + file.path)
            entry.mode = 0o755 if file.executable else 0o644
            if file.is_link:
                entry.type, entry.linkname = tarfile.SYMTYPE, file.data.decode()
            else:
                entry.size = len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()


def as_zip(files, top="widgets-main/"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        if top:
            archive.mkdir(top)
        for file in files:
            entry = zipfile.ZipInfo(top + file.path)
            mode = stat.S_IFLNK | 0o777 if file.is_link else stat.S_IFREG | (0o755 if file.executable else 0o644)
            entry.external_attr = mode << 16
            archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write(root, files):
    for file in files:
        path = root / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.is_link:
            path.symlink_to(file.data.decode())
        else:
            path.write_bytes(file.data)
            path.chmod(0o755 if file.executable else 0o644)


class Site:
    """`pages` maps a path to its bytes, or to a list of replies to give in turn, where a number is a status."""

    def __init__(self):
        self.pages, self.requests = {}, []
        self.needs_login = False
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.requests.append((self.path, self.headers.get("Authorization")))
                page = site.pages.get(self.path.partition("?")[0], 404)
                page = 404 if site.needs_login and not self.headers.get("Authorization") else page
                page = page.pop(0) if isinstance(page, list) else page
                self.send_response(page if isinstance(page, int) else 200)
                self.end_headers()
                self.wfile.write(b"" if isinstance(page, int) else page)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def offer_local(repo, site, files):
    write(repo.root / "widgets", files)
    return {"type": "local", "path": "widgets"}, {}


def offer_pypi(repo, site, files):
    data = site.pages["/files/widgets-1.0.tar.gz"] = as_tar(files)
    site.pages["/simple/widgets/"] = (
        '<a href="/files/widgets-1.0-py3-none-any.whl">widgets-1.0-py3-none-any.whl</a>'
        '<a href="/files/widgets-0.9.zip">widgets-0.9.zip</a>'
        '<a href="/files/widgets-extra-1.0.tar.gz">widgets-extra-1.0.tar.gz</a>'
        f'<a href="../../files/widgets-1.0.tar.gz#sha256={hashlib.sha256(data).hexdigest()}">widgets-1.0.tar.gz</a>'
    ).encode()
    return {"type": "pypi", "name": "widgets", "version": "1.0"}, {"PIP_INDEX_URL": f"{site.url}/simple"}


def offer_github(repo, site, files):
    site.pages[f"/acme/widgets/archive/{COMMIT}.zip"] = as_zip(files)
    source = {"type": "github", "owner": "acme", "name": "widgets", "revision": COMMIT}
    return source, {"GITHUB_SERVER_URL": f"{site.url}/", "GITHUB_TOKEN": "secret"}


def offer_git(repo, site, files):
    remote = type(repo)(repo.root.parent / "remote")
    write(remote.root, files)
    commit = remote.commit()
    remote.git("tag", "v1")
    remote.commit({"later": ""})
    remote.git("update-server-info")
    for path in (remote.root / ".git").rglob("*"):
        if path.is_file():
            site.pages[f"/acme/widgets.git/{path.relative_to(remote.root / '.git')}"] = path.read_bytes()
    return {"type": "git", "url": f"{site.url}/acme/widgets.git", "revision": commit}, {}


OFFERS = {"local": offer_local, "pypi": offer_pypi, "git": offer_git, "github": offer_github}
