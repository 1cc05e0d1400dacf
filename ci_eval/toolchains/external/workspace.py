"""Which members of a Node.js workspace use which, and which of them are imported as built output."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ci_eval.languages.layout import is_under
from ci_eval.toolchains.declared import table
from ci_eval.toolchains.external.scripts import Package

_DEPENDENCIES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_BUILD_SCRIPTS = ("build", "compile", "prepare")


class Workspace:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.root = Package(files)
        members = self.root.members()
        folders = {str(each.manifest.get("name")): each.folder for each in members}
        self._direct = {
            each.folder: {
                folders[name] for kind in _DEPENDENCIES for name in table(each.manifest, kind) if name in folders
            }
            for each in members
        }
        # A member uses more than any that it uses, so this is an order to build them in.
        self.members = sorted(members, key=lambda each: len(self._used_by(each.folder)))

    def builds(self) -> list[tuple[Package, str]]:
        """The scripts that make what members import, in order. The root's stands in for a member that has none."""
        built = [(each, _build_script(each)) for each in self.members if self._is_imported_built(each)]
        if not all(script for _, script in built) and "build" in self.root.scripts:
            return [(self.root, "build")]
        return [(each, script) for each, script in built if script]

    def unrelated_to(self, package: Package) -> list[str]:
        """The folders of the members in which no change can reach it."""
        used = self._used_by(package.folder) if package.folder else self._direct
        return [folder for folder in self._direct if not any(is_under(each, folder) for each in used)]

    def _used_by(self, folder: str) -> set[str]:
        found = {folder}
        while fresh := {used for each in found for used in self._direct[each]} - found:
            found |= fresh
        return found

    def _is_imported_built(self, member: Package) -> bool:
        manifest = member.manifest
        entries = _leaves([manifest.get(key) for key in ("main", "module", "exports", "bin")])
        paths = [posixpath.normpath(posixpath.join(member.folder, each)) for each in entries]
        if not paths:
            return bool(_build_script(member)) and any(member.folder in used for used in self._direct.values())
        return any(path not in member.files or member.is_output(path) for path in paths)


def _build_script(package: Package) -> str:
    return next((name for name in _BUILD_SCRIPTS if name in package.scripts), "")


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _leaves(each)
