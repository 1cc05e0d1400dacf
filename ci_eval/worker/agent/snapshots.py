"""Packs what changed anywhere in a job, with owners and modes, and unpacks that in another job. It runs as root."""

from __future__ import annotations

import fnmatch
import json
import os
import stat
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..core.rpc import serve
from ..core.trees import remove

_KERNELS = ("/proc", "/sys", "/dev")


class SnapshotServer:
    """Paths are absolute, or from the workspace. Its own files lie in the job's scratch folder."""

    def __init__(self, archive: str, max_bytes: int) -> None:
        self._archive, self._max_bytes = archive, max_bytes
        self._stamps = Path(f"{archive}.stamps")

    def mark(self, roots: Sequence[str]) -> None:
        self._stamps.write_text(json.dumps(dict(_stamped(roots))))

    def changes(self, roots: Sequence[str]) -> dict[str, str]:
        """Since `mark`, each path that is `new`, `changed` or `removed`. With no mark, all are new."""
        marked = json.loads(self._stamps.read_text()) if self._stamps.exists() else {}
        tops = tuple(f"{os.path.abspath(root).rstrip('/')}/" for root in roots)
        before, now = {path: marked[path] for path in marked if f"{path}/".startswith(tops)}, dict(_stamped(roots))
        changes = {path: "changed" if path in before else "new" for path in now if now[path] != before.get(path)}
        return changes | dict.fromkeys(sorted(before.keys() - now.keys()), "removed")

    def pack(self, roots: Sequence[str], excluded: Sequence[str], is_whole: bool) -> list[str] | None:
        """Writes the archive, and gives the paths to remove before it is unpacked. None if it is too large."""
        if is_whole:
            self._stamps.unlink(missing_ok=True)
        changes = self.changes(roots)
        patterns = [each for pattern in excluded for name in (pattern.strip("/"),) for each in (name, f"{name}/*")]
        with tarfile.open(self._archive, "w:gz", compresslevel=1) as archive:
            for path in sorted(path for path, change in changes.items() if change != "removed"):
                if not any(fnmatch.fnmatch(path, f"*/{each}") for each in patterns):
                    with suppress(FileNotFoundError):
                        archive.add(path, recursive=False)
                if os.path.getsize(self._archive) > self._max_bytes:
                    return None
        if is_whole:
            return [os.path.abspath(root) for root in roots if os.path.lexists(root)]
        return [path for path, change in changes.items() if change == "removed"]

    def unpack(self, roots: Sequence[str], removed: Sequence[str]) -> None:
        """The archive comes from a job that an agent had, so nothing may lead outside `roots`."""
        tops = tuple(f"{os.path.abspath(root).rstrip('/')}/" for root in roots)
        real_tops = tuple(f"{_without_links(top[:-1])}/" for top in tops)

        def is_inside(path: str) -> bool:
            return f"{_without_links(os.path.normpath(path))}/".startswith(real_tops)

        for path in filter(is_inside, removed):
            if os.path.realpath(path) == os.getcwd():
                for name in os.listdir():
                    remove(name)
            else:
                remove(path)
        with tarfile.open(self._archive) as archive:
            archive.extraction_filter = lambda member, _: member
            for member in archive:
                path = f"/{member.name}"
                if not is_inside(path) or member.isdev() or (member.islnk() and not is_inside(f"/{member.linkname}")):
                    continue
                if not (member.isdir() and os.path.isdir(path) and not os.path.islink(path)):
                    remove(path)
                archive.extract(member, "/", numeric_owner=True)


def _without_links(path: str) -> str:
    """The place of the entry itself, which may be a link."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _stamped(roots: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A folder's stamp does not follow its contents."""
    skipped = (*_KERNELS, os.path.dirname(os.environ["CI_EVAL_SCRATCH"]))
    pending = [os.path.abspath(root) for root in roots]
    while pending:
        if (path := pending.pop()) in skipped or path.endswith("/__pycache__"):
            continue
        with suppress(OSError):
            status = os.lstat(path)
            stamp = f"{status.st_mode} {status.st_uid} {status.st_gid}"
            if stat.S_ISDIR(status.st_mode):
                pending += (os.path.join(path, name) for name in os.listdir(path))
                yield path, stamp
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, f"{stamp} {status.st_size} {status.st_ctime_ns}"


def main() -> None:
    serve(SnapshotServer)
