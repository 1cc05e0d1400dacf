"""A release's source distribution, read from the simple index: `pip download` would run its build backend."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator

from ci_eval.config.tree import File, Tree
from ci_eval.download import NotFound, download
from ci_eval.errors import Outage, SetupError
from ci_eval.masking import without_logins
from ci_eval.sandbox.index_settings import pip_options
from ci_eval.sources.base import Access, SourceOptions
from ci_eval.sources.kept import cached_archive

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage


def _word(text: str) -> str:
    if not re.fullmatch(r"[a-z\d][\w.!+-]{0,199}", text, re.ASCII | re.IGNORECASE):
        raise ValueError(f"{text!r:.80} is not valid; give a plain name and an exact version, such as toolz and 1.0.0")
    return text


class PyPISource(SourceOptions):
    """A release's source distribution, from `PIP_INDEX_URL`, or else pip's config, or else the public index."""

    type: Literal["pypi"]
    name: Annotated[str, AfterValidator(_word)]
    """The package's name."""
    version: Annotated[str, AfterValidator(_word)]
    """An exact version that has a source distribution."""

    @property
    def label(self) -> str:
        return self.name

    def names(self, environ: Mapping[str, str]) -> list[str]:
        return [self.name]

    def fetch(self, tree: Tree, access: Access) -> list[File]:
        key = ("pypi", access.environ.get("PIP_INDEX_URL"), _canonical(self.name), self.version)
        return cached_archive(self.label, access, key, lambda: self._download(access))

    def _download(self, access: Access) -> bytes:
        indexes, ca_file = _pip_settings(access.environ)
        indexes = list(map(without_logins, indexes)) if access.is_anonymous else indexes
        releases: dict[str, DistributionPackage] = {}
        for index in indexes:
            releases = self._releases(index, ca_file) | releases
            for version, release in releases.items():
                if _padded(version) == _padded(self.version):
                    return self._verified(release, ca_file)
        known = f"it has one for {', '.join(list(releases)[-5:])}" if releases else "check the name"
        raise SetupError(
            f"{without_logins(indexes[0])} has no source distribution of {self.name} {self.version}; "
            f"{known}, or use a `git` or `github` source"
        )

    def _releases(self, index: str, ca_file: str | None) -> dict[str, DistributionPackage]:
        """Each version's source distribution."""
        from pypi_simple import ProjectPage

        try:
            page = download(
                f"{index.rstrip('/')}/{_canonical(self.name)}/", headers={"Accept": "text/html"}, ca_file=ca_file
            )
        except NotFound:
            return {}
        releases = {}
        for each in ProjectPage.from_html(self.name, page.data, page.url).packages:
            # Otherwise `name-extra-1.0` would be the version `extra-1.0` of `name`.
            if each.package_type == "sdist" and each.version and each.version[0].isdigit():
                releases[each.version] = replace(each, url=_with_login_of(index, each.url))
        return releases

    def _verified(self, release: DistributionPackage, ca_file: str | None) -> bytes:
        data = download(release.url, ca_file=ca_file).data
        for algorithm in release.digests.keys() & hashlib.algorithms_guaranteed - {"shake_128", "shake_256"}:
            if hashlib.new(algorithm, data).hexdigest() != release.digests[algorithm].lower():
                raise Outage(f"{self.name} {self.version} does not have the hash that its index gives; try again")
        return data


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
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    options = pip_options(environ)
    indexes = [options.get("index-url") or PYPI_SIMPLE_ENDPOINT, *options.get("extra-index-url", "").split()]
    return indexes, options.get("cert")
