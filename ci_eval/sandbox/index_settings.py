"""Where the host's package managers find their indexes. Only what is known to be an address is passed on freely."""

from __future__ import annotations

import base64
import configparser
import json
import re
import sys
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from ci_eval.config.schema import CredentialOwner
from ci_eval.masking import logins_in, without_logins

CREDENTIALS_VARIABLE = "CI_EVAL_CREDENTIALS"
PROXY_VARIABLE = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)

_ADDRESS_VARIABLES: dict[CredentialOwner, str] = {
    "proxy": rf"(?i:{PROXY_VARIABLE.pattern})|(NPM_CONFIG|npm_config|YARN)_(?i:proxy|https_proxy)|CARGO_HTTP_PROXY",
    "uv": r"UV_(DEFAULT_INDEX|INDEX|INDEX_URL|EXTRA_INDEX_URL|HTTP_TIMEOUT)",
    "npm": r"(NPM_CONFIG|npm_config|YARN|COREPACK_NPM)_(?i:registry|noproxy|strict_ssl)",
    "cargo": r"CARGO_(REGISTRIES_\w+_(INDEX|PROTOCOL)|HTTP_(TIMEOUT|MULTIPLEXING)|NET_(RETRY|GIT_FETCH_WITH_CLI))",
    "go": r"GO(PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|INSECURE)",
}
_LOGIN_VARIABLES: dict[CredentialOwner, str] = {
    "uv": r"UV_INDEX_\w+_(USERNAME|PASSWORD)",
    "cargo": r"CARGO_REGISTRIES_\w+",
}
_PIP_KEYS = ("index-url", "extra-index-url", "trusted-host", "proxy", "timeout", "default-timeout", "retries")
_NPM_ADDRESS = re.compile(r"(@[^:]+:)?registry|(https-|no)?proxy|strict-ssl")
# By their paths below <settings>. Properties and servers hold passwords under any name.
_MAVEN_ADDRESS = re.compile(
    r"/(mirrors|activeProfiles|pluginGroups)(/.*)?|/offline"
    r"|/proxies(/proxy(/(id|active|protocol|host|port|nonProxyHosts))?)?"
    r"|/profiles(/profile(/(id|activation|repositories|pluginRepositories)(/.*)?)?)?"
)
_SECRET_NAME = re.compile(r"token|pass(word|phrase)|secret|auth$|key$|httpHeaders/.*/value$", re.IGNORECASE)
_QUERY = re.compile(r"(://[^\s?]*)\?([^\s,|]*)")
_URL_PATH = re.compile(r"://[^\s/]*(/[^\s?,|]*)")
# Some hosts put the token into the path. A part of a path is taken for a name if it is short, or is made of words.
_SHORTEST_PATH_TOKEN = 16
_WORD = re.compile(r"[a-z]*\d{0,8}|[A-Z]{0,8}|[a-z]*([A-Z][a-z]{2,})+\d{0,4}|[a-z\d]{1,7}")


@dataclass
class IndexSettings:
    granted: Collection[str]
    env: dict[str, str] = field(default_factory=dict, repr=False)
    npmrc: str = field(default="", repr=False)
    maven: bytes = field(default=b"", repr=False)
    cargo: str = field(default="", repr=False)
    cargo_addresses: str = ""  # `cargo` with no credential
    find_links: list[str] = field(default_factory=list, repr=False)
    secrets: list[str] = field(default_factory=list, repr=False)  # whether granted or not
    withheld: set[str] = field(default_factory=set)

    def address(self, owner: CredentialOwner, text: str) -> str:
        """The login and the query of each URL in it are credentials, and so is a token in its path."""
        if owner == "proxy" and "@" in text and "://" not in text:
            text = f"http://{text}"  # a proxy may be written with no scheme
        bare, tokens = _bare(text), _tokens_in_paths(text)
        if bare == text:
            return text
        self.secrets += (*logins_in(text), *tokens)
        self.secrets += (value for _, query in _QUERY.findall(text) for _, value in parse_qsl(query))
        return text if self.allows(owner) else bare

    def login(self, owner: CredentialOwner, name: str, value: str) -> bool:
        """Whether set-up may have this setting, which is not known to be an address."""
        self.secrets += logins_in(value)
        if _SECRET_NAME.search(name):
            self.secrets += (value, value.rpartition(" ")[2])  # as in "Bearer …"
        return self.allows(owner)

    def allows(self, owner: CredentialOwner) -> bool:
        if owner not in self.granted:
            self.withheld.add(owner)
        return owner in self.granted


def read_index_settings(environ: Mapping[str, str], granted: Collection[str] = ()) -> IndexSettings:
    settings = IndexSettings(granted)
    for read in (_read_variables, _read_pip, _read_npm, _read_maven, _read_cargo):
        read(environ, settings)
    return settings


def pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    user = Path(environ.get("XDG_CONFIG_HOME") or _home(environ) / ".config")
    options: dict[str, str] = {}
    files = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", _home(environ) / ".pip/pip.conf", user / "pip/pip.conf")
    for path in (*files, Path(sys.prefix, "pip.conf"), environ.get("PIP_CONFIG_FILE", "")):
        parser = configparser.RawConfigParser()
        with suppress(configparser.Error, UnicodeError):
            parser.read(path)
            for section in filter(parser.has_section, ("global", "install")):
                options |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    given = {name[4:].lower().replace("_", "-"): value for name, value in environ.items() if name.startswith("PIP_")}
    return options | given


def npm_options(environ: Mapping[str, str]) -> dict[str, str]:
    path = Path(environ.get("NPM_CONFIG_USERCONFIG") or _home(environ) / ".npmrc")
    text = re.sub(
        r"\$\{(\w+)\??\}", lambda match: environ.get(match[1], ""), read_if_there(path).decode(errors="replace")
    )
    rows = (line.partition("=") for line in text.splitlines())
    return {key.strip(): value.strip() for key, is_set, value in rows if is_set}


def read_if_there(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _read_variables(environ: Mapping[str, str], settings: IndexSettings) -> None:
    def owner_of(name: str, patterns: Mapping[CredentialOwner, str]) -> CredentialOwner | None:
        return next((owner for owner, pattern in patterns.items() if re.fullmatch(pattern, name)), None)

    for name, value in environ.items():
        if owner := owner_of(name, _ADDRESS_VARIABLES):
            settings.env[name] = settings.address(owner, value)
        elif (owner := owner_of(name, _LOGIN_VARIABLES)) and settings.login(owner, name, value):
            settings.env[name] = value


def _read_pip(environ: Mapping[str, str], settings: IndexSettings) -> None:
    pip = pip_options(environ)
    for key in (key for key in _PIP_KEYS if key in pip):
        settings.env[f"PIP_{key.upper().replace('-', '_')}"] = settings.address(_owner(key, "pip"), pip[key])
    settings.find_links = settings.address("pip", pip.get("find-links", "")).split()


def _read_npm(environ: Mapping[str, str], settings: IndexSettings) -> None:
    for key, value in npm_options(environ).items():
        if _NPM_ADDRESS.fullmatch(key):
            settings.npmrc += f"{key}={settings.address(_owner(key, 'npm'), value)}\n"
        elif key.startswith(("//", "_")):
            secret = value.strip("\"'")
            if key.endswith(("_auth", "_password")):
                with suppress(ValueError):
                    settings.secrets.append(base64.b64decode(secret).decode().rpartition(":")[2])
            settings.npmrc += f"{key}={value}\n" * settings.login("npm", key, secret)


def _read_maven(environ: Mapping[str, str], settings: IndexSettings) -> None:
    def filled_in(match: re.Match[bytes]) -> bytes:
        return escape(environ.get(match[1].decode(), "")).encode(errors="replace")

    def keep(element: ElementTree.Element, path: str) -> bool:
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.clear()
        path, text = f"{path}/{element.tag}", (element.text or "").strip()
        element[:] = [child for child in element if keep(child, path)]
        below = path.removeprefix("/settings")
        if not below or _MAVEN_ADDRESS.fullmatch(below):
            element.text = settings.address("maven", text)
            return True
        if below in ("/localRepository", "/interactiveMode") or not (text or len(element)):
            return False
        return settings.login("proxy" if below.startswith("/proxies") else "maven", below, text)

    text = re.sub(rb"\$\{env\.(\w+)\}", filled_in, read_if_there(_home(environ) / ".m2/settings.xml"))
    with suppress(ElementTree.ParseError):
        keep(root := ElementTree.fromstring(text), "")
        settings.maven = ElementTree.tostring(root)


def _read_cargo(environ: Mapping[str, str], settings: IndexSettings) -> None:
    home = Path(environ.get("CARGO_HOME") or _home(environ) / ".cargo")
    try:
        config = tomllib.loads((read_if_there(home / "config.toml") or read_if_there(home / "config")).decode())
    except ValueError:
        return
    for table, keys in {"source": ("registry", "replace-with"), "registries": ("index", "token")}.items():
        entries = ((name, entry) for name, entry in config.get(table, {}).items() if isinstance(entry, dict))
        for name, key, value in (
            (name, key, str(entry[key])) for name, entry in entries for key in keys if key in entry
        ):
            start = f"{table}.{json.dumps(name)}.{key} = "
            if key != "token":
                address = settings.address("cargo", value)
                settings.cargo += f"{start}{json.dumps(address)}\n"
                settings.cargo_addresses += f"{start}{json.dumps(_bare(address))}\n"
            elif settings.login("cargo", key, value):
                settings.cargo += f"{start}{json.dumps(value)}\n"
    if proxy := config.get("http", {}).get("proxy"):
        settings.env.setdefault("CARGO_HTTP_PROXY", settings.address("proxy", str(proxy)))


def _owner(key: str, manager: CredentialOwner) -> CredentialOwner:
    return "proxy" if key.endswith("proxy") else manager


def _tokens_in_paths(text: str) -> list[str]:
    parts = (part for path in _URL_PATH.findall(without_logins(text)) for part in path.split("/"))
    return [
        part
        for part in parts
        if len(part) >= _SHORTEST_PATH_TOKEN and not all(map(_WORD.fullmatch, re.split(r"%\w\w|[\W_]", part)))
    ]


def _bare(text: str) -> str:
    bare = _QUERY.sub(r"\1", without_logins(text))
    for token in _tokens_in_paths(text):
        bare = bare.replace(token, "withheld")
    return bare


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or "/nonexistent")
