"""System V shared memory, queues and semaphores, which outlive their processes and are not files."""

from __future__ import annotations

import os

from .processes import libc, read_kernel_file

_REMOVE = 0  # IPC_RMID


def objects() -> set[tuple[str, int]]:
    """None outside a container, where they could be any program's."""
    if not os.environ.get("CI_EVAL_CONTAINER"):
        return set()
    tables = {kind: read_kernel_file(f"/proc/sysvipc/{kind}").splitlines()[1:] for kind in ("shm", "msg", "sem")}
    return {(kind, int(row.split()[1])) for kind, rows in tables.items() for row in rows}


def remove(found: set[tuple[str, int]]) -> None:
    for kind, number in found:
        # semctl takes an index before the command, and the others a buffer after it.
        getattr(libc, f"{kind}ctl")(number, *((0, _REMOVE) if kind == "sem" else (_REMOVE, None)))
