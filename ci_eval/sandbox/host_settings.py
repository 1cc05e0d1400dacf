"""What set-up borrows from the host to reach its package indexes. It may hold credentials, so none of it is kept."""

from __future__ import annotations

import configparser
import json
import re
import sys
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ci_eval.sandbox.layout import Layout

_PROXIES = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_INDEX_VARIABLES = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|INDEX_\w+_(USERNAME|PASSWORD)|HTTP_TIMEOUT)"
    r"|(NPM_CONFIG|npm_config|YARN|COREPACK_NPM)_(?i:registry|proxy|https_proxy|noproxy|strict_ssl)"
    r"|CARGO_(REGISTRIES_\w+|HTTP_(PROXY|TIMEOUT|MULTIPLEXING)|NET_(RETRY|GIT_FETCH_WITH_CLI))"
    r"|GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|INSECURE)"
)
_PIP_KEYS = ("index-url", "extra-index-url", "trusted-host", "proxy", "timeout", "default-timeout", "retries")
_NPM_LINE = re.compile(r"\s*(//|(@[^:]+:)?registry\b|(https-|no)?proxy\b|strict-ssl\b|_auth)")
_CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_JAVA_STORES = ("/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_USER_INFO = re.compile(r"(?<=://)[^/@\s]+(?=@)")


@dataclass
class HostSettings:
    env: dict[str, str] = field(default_factory=dict, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)  # by their paths in the job
    # Put in place once `files` are gone: cargo finds its downloads only under the name of the mirror they came from.
    lasting_files: dict[str, bytes] = field(default_factory=dict)


def hide_credentials(text: str) -> str:
    return _USER_INFO.sub("***", text)


def proxies(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if _PROXIES.fullmatch(name)}


def certificates(environ: Mapping[str, str], *more: str) -> bytes:
    """Only certificates, as a PEM file may also hold a private key."""
    paths = dict.fromkeys([*(environ.get(name, "") for name in _CA_VARIABLES), *more, *_SYSTEM_BUNDLES])
    found = dict.fromkeys(each for path in paths if path for each in _CERTIFICATE.findall(_read(Path(path))))
    return b"".join(each + b"\n" for each in found)


def borrow(environ: Mapping[str, str], layout: Layout, *, sees_host: bool) -> HostSettings:
    home = Path(environ.get("HOME") or "/nonexistent")
    folder = f"{layout.scratch}/host"
    settings = HostSettings(proxies(environ))
    settings.env |= {name: value for name, value in environ.items() if _INDEX_VARIABLES.fullmatch(name)}
    # Caches and logs name the index, so they go where the end of set-up wipes them.
    settings.env |= {"PIP_NO_CACHE_DIR": "1", "UV_CACHE_DIR": f"{folder}/uv", "NPM_CONFIG_CACHE": f"{folder}/npm"}
    settings.env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1", "GIT_TERMINAL_PROMPT": "0"}

    pip = pip_options(environ)
    settings.env |= {f"PIP_{key.upper().replace('-', '_')}": pip[key] for key in _PIP_KEYS if key in pip}
    if links := [link for link in pip.get("find-links", "").split() if sees_host or re.match("https?://", link)]:
        settings.env |= {"PIP_FIND_LINKS": " ".join(links), "PIP_NO_INDEX": pip.get("no-index", "0")}

    npmrc = _read(Path(environ.get("NPM_CONFIG_USERCONFIG") or home / ".npmrc")).decode(errors="replace")
    if lines := [line for line in npmrc.splitlines() if _NPM_LINE.match(line)]:
        text = re.sub(r"\$\{(\w+)\}", lambda match: environ.get(match[1], ""), "\n".join(lines))
        settings.files[f"{folder}/npmrc"] = text.encode(errors="replace")
        settings.env["NPM_CONFIG_USERCONFIG"] = f"{folder}/npmrc"

    if bundle := certificates(environ, pip.get("cert", ""), *re.findall(r"(?m)^cafile\s*=\s*(.+)$", npmrc)):
        settings.files[f"{folder}/ca.pem"] = bundle
        settings.env |= dict.fromkeys(_CA_VARIABLES, f"{folder}/ca.pem")
    if store := next(filter(None, (_read(Path(path)) for path in _JAVA_STORES)), None):
        settings.files[f"{folder}/cacerts"] = store
        settings.env["JAVA_TOOL_OPTIONS"] = f"-Djavax.net.ssl.trustStore={folder}/cacerts"
    if maven := _read(home / ".m2/settings.xml"):
        settings.files[f"{layout.home}/.m2/settings.xml"] = re.sub(rb"<localRepository>[^<]*<[^>]*>", b"", maven)
    _borrow_cargo(Path(environ.get("CARGO_HOME") or home / ".cargo"), f"{layout.home}/.cargo/config.toml", settings)
    return settings


def pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    home = Path(environ.get("HOME") or "/nonexistent")
    user = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    options: dict[str, str] = {}
    files = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", home / ".pip/pip.conf", user / "pip/pip.conf")
    for path in (*files, Path(sys.prefix, "pip.conf"), environ.get("PIP_CONFIG_FILE", "")):
        parser = configparser.RawConfigParser()
        with suppress(configparser.Error, UnicodeError):
            parser.read(path)
            for section in filter(parser.has_section, ("global", "install")):
                options |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    given = {name[4:].lower().replace("_", "-"): value for name, value in environ.items() if name.startswith("PIP_")}
    return options | given


def _borrow_cargo(cargo_home: Path, target: str, settings: HostSettings) -> None:
    try:
        config = tomllib.loads((_read(cargo_home / "config.toml") or _read(cargo_home / "config")).decode())
    except ValueError:
        return

    def select(wanted: dict[str, tuple[str, ...]]) -> str:
        return "".join(
            f"{table}.{json.dumps(name)}.{key} = {json.dumps(entry[key])}\n"
            for table, keys in wanted.items()
            for name, entry in config.get(table, {}).items()
            for key in keys
            if isinstance(entry, dict) and key in entry
        )

    if places := select({"source": ("registry", "replace-with"), "registries": ("index",)}):
        settings.files[target] = (places + select({"registries": ("token",)})).encode()
        settings.lasting_files[target] = re.sub(r"(?<=://)[^/@\s]+@", "", places).encode()
    if proxy := config.get("http", {}).get("proxy"):
        settings.env.setdefault("CARGO_HTTP_PROXY", str(proxy))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
