"""Reads tar and zip archives in memory. No entry is ever written to disk."""

from __future__ import annotations

import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_eval.config.tree import File
from ci_eval.errors import Outage
from ci_eval.sources.limits import Allowance

# RuntimeError is zipfile's word for an encrypted entry, and its subclass for an unknown compression.
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
)
_MAX_HEADER_BYTES = 2**20


def unpack(name: str, data: bytes) -> list[File]:
    """The files and links, without the one folder that holds them all."""
    read = _read_zip if data.startswith(b"PK") else _read_tar
    try:
        files = [replace(file, path=file.path.removeprefix("./")) for file in read(data, Allowance(name))]
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise Outage(f"the download of {name} is not a sound archive ({cause}); check the source") from error
    tops = {file.path.partition("/")[:2] for file in files}
    if len(tops) == 1 and (top := tops.pop())[1] and top[0] not in ("", ".."):
        return [replace(file, path=file.path.partition("/")[2]) for file in files]
    return files


def pack(files: Iterable[File]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for file in files:
            entry = tarfile.TarInfo(f"source/{file.path}")
            entry.mode = 0o755 if file.executable else 0o644
            if file.is_link:
                entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(file.data)
            else:
                entry.size = len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()


class _Entry(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile's hook for subclasses. It reads a long name or an extended header whole, before the entry is seen.
        if self.size < 0 or (not self.isfile() and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header has an absurd size")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def _read_tar(data: bytes, allowance: Allowance) -> Iterator[File]:
    contents: dict[str, bytes] = {}
    with tarfile.open(fileobj=io.BytesIO(data), tarinfo=_Entry) as archive:
        for entry in archive:
            allowance.take(entry.name, len(contents.get(entry.linkname, b"")) if entry.islnk() else entry.size)
            if entry.issym():
                yield File(entry.name, os.fsencode(entry.linkname), is_link=True)
                continue
            if entry.islnk():
                if entry.linkname not in contents:
                    raise tarfile.ReadError(f"{entry.name!r:.200} is a hard link to something outside it")
                contents[entry.name] = contents[entry.linkname]
            elif entry.isfile() and (stream := archive.extractfile(entry)):
                contents[entry.name] = stream.read()
            else:
                continue
            yield File(entry.name, contents[entry.name], executable=bool(entry.mode & 0o100))


def _read_zip(data: bytes, allowance: Allowance) -> Iterator[File]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            allowance.take(entry.filename, entry.file_size)
            if entry.filename.endswith("/"):
                continue
            mode = entry.external_attr >> 16
            is_link = stat.S_ISLNK(mode)
            with archive.open(entry) as stream:
                contents = stream.read(entry.file_size + 1)  # bounded, should the stated size be a lie
            yield File(entry.filename, contents, executable=bool(mode & 0o100) and not is_link, is_link=is_link)
