"""What set-up borrows from the host to reach its package indexes, as the files and variables of a job."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ci_eval.masking import Secrets, without_logins
from ci_eval.sandbox.index_settings import (
    CREDENTIALS_VARIABLE,
    PROXY_VARIABLE,
    npm_options,
    pip_options,
    read_if_there,
    read_index_settings,
)
from ci_eval.sandbox.layout import Layout

_CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_JAVA_STORES = ("/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
# An installer's output holds no answer that masking could spoil, so short passwords are masked in it too.
_SHORTEST_PASSWORD = 3


@dataclass
class HostSettings:
    env: dict[str, str] = field(repr=False)
    secrets: Secrets
    withheld: Collection[str]  # whose credentials the host has, and set-up does not get
    files: dict[str, bytes] = field(default_factory=dict, repr=False)  # by their paths in the job
    # Put in place once `files` are gone: cargo finds its downloads only under the name of the mirror they came from.
    lasting_files: dict[str, bytes] = field(default_factory=dict)

    @property
    def proxies(self) -> dict[str, str]:
        return {name: value for name, value in self.env.items() if PROXY_VARIABLE.fullmatch(name)}

    @property
    def how_to_grant(self) -> str:
        """For any set-up that fails, since indexes refuse in many words, "not found" among them."""
        names = ", ".join(sorted(self.withheld))
        return names and (
            f". Set-up got none of this machine's credentials for {names}; if a download was refused, name them in "
            f"the base's `sandbox.credentials`, as [{names}], or in {CREDENTIALS_VARIABLE}. A fork never gets them"
        )

    def mask(self, text: str) -> str:
        return self.secrets.mask(without_logins(text), _SHORTEST_PASSWORD)


def certificates(environ: Mapping[str, str], *more: str) -> bytes:
    """Only certificates, as a PEM file may also hold a private key."""
    paths = dict.fromkeys([*(environ.get(name, "") for name in _CA_VARIABLES), *more, *_SYSTEM_BUNDLES])
    found = dict.fromkeys(each for path in paths if path for each in _CERTIFICATE.findall(read_if_there(Path(path))))
    return b"".join(each + b"\n" for each in found)


def borrow(environ: Mapping[str, str], layout: Layout, granted: Collection[str], *, sees_host: bool) -> HostSettings:
    indexes, folder = read_index_settings(environ, granted), f"{layout.scratch}/host"
    settings = HostSettings(indexes.env, Secrets.of(indexes.secrets), indexes.withheld)
    # Caches and logs name the index, so they go where the end of set-up wipes them.
    settings.env |= {"PIP_NO_CACHE_DIR": "1", "UV_CACHE_DIR": f"{folder}/uv", "NPM_CONFIG_CACHE": f"{folder}/npm"}
    settings.env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1", "GIT_TERMINAL_PROMPT": "0"}

    pip = pip_options(environ)
    if links := [link for link in indexes.find_links if sees_host or re.match("https?://", link)]:
        settings.env |= {"PIP_FIND_LINKS": " ".join(links), "PIP_NO_INDEX": pip.get("no-index", "0")}
    if indexes.npmrc:
        settings.files[f"{folder}/npmrc"] = indexes.npmrc.encode(errors="replace")
        settings.env["NPM_CONFIG_USERCONFIG"] = f"{folder}/npmrc"
    if indexes.maven:
        settings.files[f"{layout.home}/.m2/settings.xml"] = indexes.maven
    if indexes.cargo_addresses:
        settings.files[f"{layout.home}/.cargo/config.toml"] = indexes.cargo.encode()
        settings.lasting_files[f"{layout.home}/.cargo/config.toml"] = indexes.cargo_addresses.encode()

    if bundle := certificates(environ, pip.get("cert", ""), npm_options(environ).get("cafile", "")):
        settings.files[f"{folder}/ca.pem"] = bundle
        settings.env |= dict.fromkeys(_CA_VARIABLES, f"{folder}/ca.pem")
    if store := next(filter(None, (read_if_there(Path(path)) for path in _JAVA_STORES)), None):
        settings.files[f"{folder}/cacerts"] = store
        settings.env["JAVA_TOOL_OPTIONS"] = f"-Djavax.net.ssl.trustStore={folder}/cacerts"
    return settings
