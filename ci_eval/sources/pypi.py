"""A release's source distribution, read from the simple index: `pip download` would run its build backend."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from html.parser import HTMLParser
from typing import Annotated, Literal
from urllib.parse import unquote, urljoin, urlsplit

from pydantic import AfterValidator

from ci_eval.cache import Cache
from ci_eval.config.tree import File, Tree
from ci_eval.errors import SetupError
from ci_eval.sources.base import SourceOptions
from ci_eval.sources.download import NotFound, cached_archive, download, without_credentials

# pip has no command that prints a setting whether it is configured or the default.
_ASK_PIP = (
    "import json; from pip._internal.commands import create_command; o = create_command('download').parse_args([])[0];"
    "print(json.dumps([[o.index_url, *o.extra_index_urls], o.cert]))"
)
_SDIST = re.compile(r"-(\d.*?)\.(?:tar\.gz|tgz|tar\.bz2|tar\.xz|zip)")


def _word(text: str) -> str:
    if not re.fullmatch(r"[a-z\d][\w.!+-]{0,199}", text, re.ASCII | re.IGNORECASE):
        raise ValueError(f"{text!r:.80} is not valid; give a plain name and an exact version, such as toolz and 1.0.0")
    return text


class PyPISource(SourceOptions):
    type: Literal["pypi"]
    name: Annotated[str, AfterValidator(_word)]
    version: Annotated[str, AfterValidator(_word)]
    """An exact version that has a source distribution."""

    @property
    def label(self) -> str:
        return self.name

    def fetch(self, tree: Tree, cache: Cache, environ: Mapping[str, str]) -> list[File]:
        key = ("pypi", environ.get("PIP_INDEX_URL"), _canonical(self.name), self.version)
        return cached_archive(self.label, cache, key, lambda: self._download(environ))

    def _download(self, environ: Mapping[str, str]) -> bytes:
        indexes, ca_file = _pip_settings(environ)
        releases: dict[str, str] = {}
        for index in indexes:
            releases = self._releases(index, ca_file) | releases
            for version, url in releases.items():
                if _padded(version) == _padded(self.version):
                    return self._verified(url, ca_file)
        known = f"it has one for {', '.join(list(releases)[-5:])}" if releases else "check the name"
        raise SetupError(
            f"{without_credentials(indexes[0])} has no source distribution of {self.name} {self.version}; "
            f"{known}, or use a `git` or `github` source"
        )

    def _releases(self, index: str, ca_file: str | None) -> dict[str, str]:
        """The address of each version's source distribution."""
        page_url = f"{index.rstrip('/')}/{_canonical(self.name)}/"
        try:
            page = download(page_url, headers={"Accept": "text/html"}, ca_file=ca_file)
        except NotFound:
            return {}
        links = _Links()
        links.feed(page.data.decode(errors="replace"))
        releases = {}
        for url in (urljoin(page.url, href) for href in links.found):
            filename = unquote(urlsplit(url).path.rpartition("/")[2])
            prefix = len(_canonical(self.name))
            if _canonical(filename[:prefix]) == _canonical(self.name) and (
                match := _SDIST.fullmatch(filename[prefix:])
            ):
                releases[match[1]] = _with_login_of(index, url)
        return releases

    def _verified(self, url: str, ca_file: str | None) -> bytes:
        data = download(url, ca_file=ca_file).data
        algorithm, _, expected = urlsplit(url).fragment.partition("=")
        is_known = algorithm in ("sha256", "sha384", "sha512", "sha1", "md5")
        if is_known and hashlib.new(algorithm, data).hexdigest() != expected.lower():
            raise SetupError(f"{self.name} {self.version} does not have the hash that its index gives; try again")
        return data


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (href := dict(attrs).get("href")):
            self.found.append(href)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _padded(version: str) -> str:
    """1.0 and 1.0.0 are one version."""
    return re.sub(r"(\.0+)+$", "", version.lower().removeprefix("v"))


def _with_login_of(index: str, url: str) -> str:
    """A private index's password goes to its own server only."""
    home, target = urlsplit(index), urlsplit(url)
    is_same = (home.scheme, home.netloc.rpartition("@")[2]) == (target.scheme, target.netloc)
    return target._replace(netloc=home.netloc).geturl() if is_same else url


def _pip_settings(environ: Mapping[str, str]) -> tuple[list[str], str | None]:
    if index := environ.get("PIP_INDEX_URL"):
        return [index, *environ.get("PIP_EXTRA_INDEX_URL", "").split()], environ.get("PIP_CERT")
    # An environment made by uv or pipx has no pip, but the Python that it came from usually has.
    pythons = (sys.executable, shutil.which("python3", path=f"{sys.base_prefix}/bin"), shutil.which("python3"))
    for python in filter(None, pythons):
        # -I, or a folder named pip in the checkout would be imported.
        done = subprocess.run([python, "-I", "-c", _ASK_PIP], env=dict(environ), capture_output=True)
        if done.returncode == 0:
            indexes, ca_file = json.loads(done.stdout)
            return indexes, ca_file
    raise SetupError("cannot ask pip which package index to use; install pip, or set PIP_INDEX_URL")
