"""A project's Compose files, and its dev container."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ci_eval.languages.layout import is_under
from ci_eval.projects.declared.containers import Container, kind_named_in
from ci_eval.projects.declared.documents import json_table, listed, text_of, yaml_table
from ci_eval.projects.declared.env_files import EXAMPLES, Files, fill_in, first_of, read_env_file
from ci_eval.toolchains.declared import table

_NAME = re.compile(r"(?:docker-)?compose(?:[.-](override|tests?|testing|ci|dev|development|local))?\.ya?ml")
_FOLDERS = ("docker", ".docker", "compose", "tests", "test", "dev", "infra", "deploy")
_DEV_CONTAINERS = (".devcontainer/devcontainer.json", ".devcontainer.json")
_INIT_FOLDER = "/docker-entrypoint-initdb.d"


@dataclass(frozen=True, kw_only=True)
class Composition:
    paths: Sequence[str]
    containers: Sequence[Container]  # but for those that are built from the project
    variables: Mapping[str, str] = field(default_factory=dict)  # of the project's own container
    folder: str = ""  # which that is built from


def find_composition(files: Files, workdir: str, named: Sequence[str] = ()) -> Composition | None:
    """The first that has a known server: of the `named` files, the usual ones, or the dev container."""
    folders = dict.fromkeys((workdir, ""))
    choices = [
        *([_read(files, named)] if named else []),
        *(_read(files, _usual(files, each)) for each in folders),
        *_of_dev_containers(files),
        *(_read(files, _usual(files, posixpath.join(top, each))) for top in folders for each in _FOLDERS),
    ]
    return next((each for each in choices if any(container.kind for container in each.containers)), None)


def composition_files(files: Files, workdir: str, named: Sequence[str] = ()) -> list[str]:
    """All that `find_composition` may read."""
    folders = (posixpath.join(top, each).rstrip("/") for top in (workdir, "") for each in ("", *_FOLDERS))
    paths = [*named, *(path for folder in folders for path in _usual(files, folder))]
    paths += (path for each in _of_dev_containers(files) for path in each.paths)
    return [path for path in dict.fromkeys(paths) if path in files]


def _usual(files: Files, folder: str) -> list[str]:
    """The main one, and what is laid over it for tests or else for development."""
    inside = (path for path in files if posixpath.dirname(path) == folder)
    found = {match[1] or "": path for path in inside if (match := _NAME.fullmatch(posixpath.basename(path)))}
    over = next((found[each] for each in ("test", "tests", "testing", "ci") if each in found), None)
    over = over or next((found[each] for each in ("override", "dev", "development", "local") if each in found), None)
    return list(filter(None, (found.get(""), over)))


def _of_dev_containers(files: Files) -> Iterator[Composition]:
    for path in (each for each in _DEV_CONTAINERS if each in files):
        settings = json_table(files[path])
        paths = [_beside(path, text_of(each)) for each in listed(settings.get("dockerComposeFile"))]
        found = _read(files, paths, text_of(settings.get("service")))
        own = table(settings, "containerEnv") | table(settings, "remoteEnv")
        own = {name: value for name, value in own.items() if isinstance(value, str) and "${" not in value}
        features = (each.rpartition("/")[2] for each in table(settings, "features") if not re.search("cli|sh\\b", each))
        installed = [Container(name=kind, image=kind) for kind in map(kind_named_in, features) if kind]
        yield replace(
            found,
            paths=[path, *found.paths],
            containers=[*found.containers, *installed],
            variables={**found.variables, **own},
        )


def _read(files: Files, paths: Sequence[str], own_name: str = "") -> Composition:
    paths = [each for each in paths if each in files]
    if not paths:
        return Composition(paths=(), containers=())
    known = _env_file(files, _beside(paths[0], ".env"))
    merged: dict[str, dict[str, Any]] = {}
    for path in paths:
        for name, given in table(yaml_table(files[path]), "services").items():
            given, before = table(_filled(given, known)), merged.get(name, {})
            env = {**before.get("environment", {}), **_variables(files, paths[0], given, known)}
            lists = {key: [*listed(given.get(key)), *before.get(key, ())] for key in ("ports", "volumes")}
            merged[name] = before | given | lists | {"environment": env}
    containers = [_container(files, paths[0], *each) for each in merged.items()]
    servers = {each.name for each in containers if each.kind}
    others = [name for name in merged if name not in servers]
    built = [name for name in others if "build" in merged[name]]
    users = [name for name in others if servers & set(map(str, merged[name].get("depends_on") or ()))]
    ranked = sorted(built, key=lambda name: ("test" not in name, name not in users))
    own = merged.get(own_name or next(iter(ranked), ""), {})
    context = text_of(table(own, "build").get("context", own.get("build")))
    return Composition(
        paths=paths,
        containers=[each for each in containers if each.name not in (*built, own_name)],
        variables=own.get("environment", {}),
        folder=_beside(paths[0], context) if context else "",
    )


def _container(files: Files, path: str, name: str, given: Mapping[str, Any]) -> Container:
    ports = (text_of(each) or f"{table(each).get('published')}:{table(each).get('target')}" for each in given["ports"])
    scripts: list[str] = []
    for each in given["volumes"]:
        source, _, target = (text_of(each) or f"{table(each).get('source')}:{table(each).get('target')}").partition(":")
        if target.startswith(_INIT_FOLDER):
            inside = (each for each in files if is_under(each, _beside(path, source)))
            scripts += [each for each in inside if each.endswith((".sql", ".sql.gz", ".sh", ".js"))]
    image = text_of(given.get("image"))
    if not image and (kind := kind_named_in(" ".join(map(str, given["environment"])))):
        # An image of the project's own, made from the server's.
        is_server = re.fullmatch(r"db|database|postgres\w*|mysql|mariadb|mongo\w*|redis", name)
        image = kind if is_server else ""
    return Container(
        name=name,
        image=image,
        env=given["environment"],
        ports=list(ports),
        aliases=list(filter(None, (text_of(given.get(key)) for key in ("container_name", "hostname")))),
        command=" ".join(map(str, listed(given.get("command")))),
        init_scripts=sorted(scripts, key=posixpath.basename),
    )


def _variables(files: Files, path: str, given: Mapping[str, Any], known: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in listed(given.get("env_file")):
        found |= _env_file(files, _beside(path, text_of(each) or text_of(table(each).get("path"))))
    entries = given.get("environment")
    if not isinstance(entries, dict):
        pairs = (text_of(each).partition("=") for each in listed(entries))
        entries = {name: value if sign else None for name, sign, value in pairs}
    values = {name: known.get(name) if value is None else value for name, value in entries.items()}
    return found | {name: value for name, value in values.items() if isinstance(value, str)}


def _env_file(files: Files, path: str) -> dict[str, str]:
    """If it is not committed, the example that a developer would copy it from."""
    folder, name = posixpath.split(path)
    found = first_of(files, [folder], (name, f"{name}.example", f"{name}.sample", *EXAMPLES))
    return read_env_file(files, found, {}) if found else {}


def _filled(value: Any, known: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, known) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, known) for each in value]
    return fill_in(value, known) if isinstance(value, str) else value


def _beside(path: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))
