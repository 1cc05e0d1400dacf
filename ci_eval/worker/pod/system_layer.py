"""What root has changed in a container. It is run from its text, so it stands alone."""

from __future__ import annotations

import io
import json
import os
import shutil
import sys
import tarfile
from contextlib import suppress

# The names in each folder that changed, since an archive cannot say what was removed.
_LISTINGS = "/.ci-eval-listings.json"
_LEFT_OUT = ("/tmp", "/job", "/var/cache/apt")


def pack(marker: str) -> None:
    """Writes all that is newer than the marker to stdout, as a tar file."""
    since, skipped = os.stat(marker).st_ctime_ns, {*_LEFT_OUT, *_mounts()}
    listings = {}
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=2**18) as archive:
        for parent, folders, files in os.walk("/"):
            if parent != "/" and os.lstat(parent).st_ctime_ns >= since:
                listings[parent] = folders + files
            folders[:] = [name for name in folders if os.path.join(parent, name) not in skipped]
            for path in (os.path.join(parent, name) for name in folders + files):
                if path not in skipped and os.lstat(path).st_ctime_ns >= since:
                    archive.add(path, recursive=False)
        entry, data = tarfile.TarInfo(_LISTINGS[1:]), json.dumps(listings).encode()
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))


def remove_stale() -> None:
    """As root, once such an archive has been unpacked."""
    if not os.path.exists(_LISTINGS):
        return
    with open(_LISTINGS) as file:
        listings = json.load(file)
    os.unlink(_LISTINGS)
    for folder, names in listings.items():
        for path in (os.path.join(folder, name) for name in set(os.listdir(folder)) - set(names)):
            with suppress(OSError):
                (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)


def _mounts() -> set[str]:
    with open("/proc/mounts") as file:
        return {line.split()[1] for line in file}
