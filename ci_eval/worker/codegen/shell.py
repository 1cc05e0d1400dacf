"""Runs a shell script, in the fork that was made for it, and reports all that it did."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any

from .effects import Snapshot, TooLarge, contents

_FOLDER = Path("work")
_SCRIPT = Path("solution.sh")
# Bash calls this for a program that it cannot find, also in a pipeline or with its errors hidden.
_ON_MISSING = '() {{ echo "$1" >> {notes}; echo "bash: $1: command not found" >&2; return 127; }}'
# How the programs that start other programs say the same.
_NOT_FOUND = re.compile(
    r"(?m)^(?:sh: \d+: (\S+): not found|\S+: line \d+: \S*/s?bin/(\S+): No such file"
    r"|(?:xargs|env|timeout|nohup|nice|ionice|setsid|stdbuf|taskset|flock): [^\n]*?([\w.+-]+)\W*: No such file)"
)
# `find` says the same of a missing program and of a missing folder, so its programs are taken from the script.
_STARTED_BY_FIND = re.compile(r"-(?:exec|ok)(?:dir)?\s+([\w.+-]+)(?=\s)")


class SetupFailed(Exception):
    pass


def run_script(request: dict[str, Any], results: int) -> dict[str, Any]:
    try:
        before = _furnish(request["input"])
        # To files, as a process that it leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr, _notes() as notes:
            env = os.environ | {
                "BASH_FUNC_command_not_found_handle%%": _ON_MISSING.format(notes=shlex.quote(notes.name))
            }
            started = _STARTED_BY_FIND.findall(_SCRIPT.read_text(errors="replace"))
            status = _run(request["input"], stdout=stdout, stderr=stderr, env=env)
            errors = _tail(stderr)
            os.write(2, errors.encode())
            missing = [*_tail(notes).split(), *("".join(names) for names in _NOT_FOUND.findall(errors))]
            missing += [name for name in started if not shutil.which(name)]
            printed = contents(stdout)
        effects = Snapshot.take(_FOLDER, skip=_SCRIPT).since(before)
    except (SetupFailed, TooLarge) as error:
        return {"error": str(error)}
    except (OSError, RecursionError) as error:
        return {"error": f"a file that it left cannot be read: {error}"}
    return {"value": json.dumps({"stdout": printed, "status": status, "missing": sorted(set(missing)), **effects})}


def run_script_with_test(request: dict[str, Any], results: int) -> dict[str, Any]:
    """It passes only if the test's last command is reached and succeeds, so an `exit 0` inside it is a failure."""
    with _notes() as notes:
        note, folder = f">> {shlex.quote(notes.name)}", shlex.quote(str(_FOLDER.absolute()))
        # The test starts in the case's folder, and with the script's status.
        start = f"ci_eval_status=$?; echo began {note}; cd {folder}; (exit $ci_eval_status) && :"
        test = f"\n\n{start}\n{request['test']}\n\n[ $? = 0 ] && echo passed {note}\n"
        with _SCRIPT.open("a") as script:
            script.write(test)
        try:
            _furnish(request["input"])
        except (SetupFailed, TooLarge) as error:
            return {"error": str(error)}
        status = _run(request["input"])
        if not status and not _tail(notes):  # the script ends with its own `exit`
            _SCRIPT.write_text(test)
            status = _run(request["input"])
        has_passed = "passed" in _tail(notes)
    problem = None if has_passed else f"it ended with status {status}, and not after a test that passed"
    return {"value": json.dumps({"test": problem})}


def _furnish(given: dict[str, Any]) -> Snapshot:
    os.umask(0o022)
    _FOLDER.mkdir()
    for name, text in given["files"].items():
        (_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (_FOLDER / name).write_bytes(text.encode(errors="replace"))
    if given["setup"]:
        with tempfile.TemporaryFile() as log:
            command = ["bash", "-ec", given["setup"]]
            if subprocess.run(command, cwd=_FOLDER, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                raise SetupFailed(f"the case's `setup` fails: {_tail(log).strip()[-300:]}")
    return Snapshot.take(_FOLDER, skip=_SCRIPT, backdate=True)


def _run(given: dict[str, Any], **streams: Any) -> int:
    command = ["bash", str(_SCRIPT.absolute()), *given["args"]]
    return subprocess.run(command, cwd=_FOLDER, input=given["stdin"].encode(errors="replace"), **streams).returncode


def _notes() -> IO[bytes]:
    """Its name is always the same, as a script can print its own environment."""
    return Path(os.environ["CI_EVAL_SCRATCH"], "notes").open("w+b")


def _tail(file: IO[bytes], size: int = 2**14) -> str:
    return os.pread(file.fileno(), size, max(0, os.fstat(file.fileno()).st_size - size)).decode(errors="replace")
