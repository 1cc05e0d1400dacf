"""Runs a query or a shell script, in the fork that was made for it."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .values import plain

_FOLDER = Path("work")
_SCRIPT = "solution.sh"
_MAX_ROWS = 1_000_000
_MAX_BYTES = 16 * 2**20


def run_query(request: dict[str, Any], results: int) -> dict[str, Any]:
    database = sqlite3.connect(":memory:")
    try:
        database.executescript(request["script"])
        database.execute("PRAGMA query_only = ON")
        rows = database.execute(request["query"])
        if rows.description is None:
            return {"error": "it is not a query"}
        found = rows.fetchmany(_MAX_ROWS + 1)
        if len(found) > _MAX_ROWS:
            return {"error": f"it gives over {_MAX_ROWS:,} rows"}
        return {"value": json.dumps(plain(found), allow_nan=False)}
    except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
        return {"error": f"SQLite says: {error}"}


def run_script(request: dict[str, Any], results: int) -> dict[str, Any]:
    given = request["input"]
    _FOLDER.mkdir()
    for name, text in given["files"].items():
        (_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (_FOLDER / name).write_bytes(text.encode(errors="replace"))
    # To a file, as a process that it leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as printed:
        command = ["bash", os.path.abspath(_SCRIPT), *given["args"]]
        done = subprocess.run(command, cwd=_FOLDER, input=given["stdin"].encode(errors="replace"), stdout=printed)
        printed.seek(0)
        stdout = printed.read(_MAX_BYTES + 1)
    try:
        paths = sorted(Path(parent, name) for parent, _, names in os.walk(_FOLDER) for name in names)
        paths = [path for path in paths if path.is_file()]
        if len(stdout) + sum(path.stat().st_size for path in paths) > _MAX_BYTES:
            return {"error": f"its output and files are over {_MAX_BYTES // 2**20} MiB"}
        files = {path.relative_to(_FOLDER).as_posix(): _text(path.read_bytes()) for path in paths}
    except OSError as error:
        return {"error": f"a file that it left cannot be read: {error}"}
    return {"value": json.dumps({"stdout": _text(stdout), "status": done.returncode, "files": files})}


def run_script_with_test(request: dict[str, Any], results: int) -> dict[str, Any]:
    """It passes only if its last command is reached and succeeds, so an early `exit 0` is a failure."""
    _FOLDER.mkdir()
    mark = Path(secrets.token_hex(8)).absolute()
    with open(_SCRIPT, "a") as script:
        script.write(f'\n[ $? = 0 ] && : > "{mark}"\n')
    done = subprocess.run(["bash", os.path.abspath(_SCRIPT)], cwd=_FOLDER, stdin=subprocess.DEVNULL)
    problem = None if mark.exists() else f"it ended with status {done.returncode}, and not after a test that passed"
    return {"value": json.dumps({"test": problem})}


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
