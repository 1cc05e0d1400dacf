"""Runs the scripts of a task in Harbor's layout in a job, and reads the reward."""

from __future__ import annotations

import json
import math
import posixpath
import re
from statistics import fmean
from typing import Any

from ci_eval.config.text import decode_leniently
from ci_eval.models.providers.fetches import NO_NETWORK
from ci_eval.results import Record
from ci_eval.sandbox.base import Completed, Ending, Job
from ci_eval.suites.agent.harbor import TaskFolder
from ci_eval.suites.agent.images import REWARDS
from ci_eval.suites.agent.snapshots import AS_ROOT
from ci_eval.suites.agent.workspace import Grade

_READ_BYTES = 2**18
_LOG_CHARACTERS = 4000
_SOLUTION_SECONDS = 1800
# A reward that cannot be overwritten was put there by the code under test, ahead of the script.
_READ_REWARD = f'cd {REWARDS} && [ -w . ] && [ -f "$0" ] && [ ! -L "$0" ] && [ -w "$0" ] && head -c 65536 "$0"'
_EMPTY = 'rm -rf "$@" && mkdir -p "$@" && chmod 777 "$@"'
# Only for messages. The score never comes from the log.
_FAILING_LINE = re.compile(r"^(?:FAILED|FAIL:?|ERROR:?|--- FAIL:|not ok) .*|^test .* FAILED$", re.MULTILINE)


class ScriptEnding(Record):
    trouble: str = ""  # how it ended, unless with status 0
    stalled: bool = False
    missed_network: bool = False


class Verification(ScriptEnding):
    grade: Grade
    reward_file: str | None = None


def run_solution(job: Job, folder: TaskFolder) -> ScriptEnding:
    seconds = folder.settings.agent.timeout_sec or _SOLUTION_SECONDS
    done = _run(job, folder, "solution/solve.sh", seconds, folder.settings.solution.variables)
    job.run(("sh", "-c", _EMPTY, "sh", "/solution"), timeout=60, env=AS_ROOT)
    last_words = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
    return ScriptEnding(
        trouble=f"solve.sh {_ending(done)}: {last_words:.200}" if done.status != 0 else "",
        stalled=done.ending is not Ending.EXITED,
        missed_network=bool(NO_NETWORK.search(_log(done))),
    )


def run_collect_commands(job: Job, folder: TaskFolder) -> None:
    for each in folder.settings.verifier.collect:
        job.run(("sh", "-c", each.command), timeout=each.timeout_sec, env={"CI_EVAL_USER": each.user or ""})


def run_tests(job: Job, folder: TaskFolder, reward_file: str | None) -> Verification:
    """`reward_file` is the one that the solution got. The code under test could write the other, and it would stay."""
    verifier = folder.settings.verifier
    env = {**verifier.variables, "CI_EVAL_USER": verifier.user or ""}
    job.run(("sh", "-c", _EMPTY, "sh", REWARDS, *["/tests"] * (not folder.has_verifier_image)), timeout=60, env=AS_ROOT)
    if folder.has_verifier_image:
        start = "chmod +x $0 2>/dev/null; if [ -x $0 ]; then exec $0; else exec bash $0; fi"
        done = job.run(("sh", "-c", start, "/tests/test.sh"), timeout=verifier.timeout_sec, env=env)
    else:
        done = _run(job, folder, "tests/test.sh", verifier.timeout_sec, env)
    name, reward = _read_reward(job, [reward_file] if reward_file else ["reward.json", "reward.txt"], env)
    log = _log(done)
    has_ended = done.ending is Ending.EXITED and (done.status or 0) >= 0
    score = min(1.0, max(0.0, reward)) if has_ended and reward is not None else 0.0
    if not has_ended or reward is None:
        reason = f"test.sh {_ending(done)}" + (f" and left no reward in {REWARDS}" if has_ended else "")
    else:
        lines = _FAILING_LINE.findall(log)[:1] or log.strip().splitlines()[-1:]
        reason = "" if score == 1 else ": ".join([f"the reward is {reward:g}", *lines])[:300]
    return Verification(
        grade=Grade(score=score, reason=reason, log=log[-_LOG_CHARACTERS:]),
        reward_file=name,
        stalled=done.ending is not Ending.EXITED,
        missed_network=bool(NO_NETWORK.search(log)),
    )


def _run(job: Job, folder: TaskFolder, path: str, seconds: float, env: dict[str, str]) -> Completed:
    top = posixpath.dirname(path)
    script = _for_a_shell(folder.files[path].data)
    files = {f"/{top}/{file.path}": file.data for file in folder.below(top)}
    job.put(files | {f"/{path}": script}, executable=True)
    shell = () if script.startswith(b"#!") else ("bash",)
    return job.run((*shell, f"/{path}"), timeout=seconds, env=env, max_output=_READ_BYTES)


def _for_a_shell(data: bytes) -> bytes:
    """No shell reads a script as Windows saves it. Any other keeps its bytes, since it may hold a patch with CRLF."""
    text = decode_leniently(data).encode()
    return data if data.startswith(text.partition(b"\n")[0] + b"\n") else text


def advice_on_line_ends(folder: TaskFolder) -> str:
    """For a task whose solution does not pass. To a shell, a CR is part of the line's last word."""
    for path, file in folder.files.items():
        script = _for_a_shell(file.data) if path in ("solution/solve.sh", "tests/test.sh") else file.data
        if path.endswith(".sh") and b"\r\n" in script:
            line = script.count(b"\n", 0, script.index(b"\r\n")) + 1
            return f"{path}:{line} ends in CRLF, which a shell misreads; save it with LF line ends"
    return ""


def _log(done: Completed) -> str:
    """Installers write much to stderr, and test runners sum up on stdout."""
    return (done.stderr + done.stdout).decode(errors="replace")


def _ending(done: Completed) -> str:
    if done.ending is Ending.EXITED:
        return f"exited with status {done.status}"
    return "timed out" if done.ending is Ending.TIMED_OUT else f"ran {done.ending}"


def _read_reward(job: Job, names: list[str], env: dict[str, str]) -> tuple[str | None, float | None]:
    """Of several rewards, the one called `reward`, or else their mean."""
    for name in names:
        if (done := job.run(("sh", "-c", _READ_REWARD, name), timeout=60, env=env)).status != 0:
            continue
        try:
            found: Any = json.loads(done.stdout) if name.endswith(".json") else {"reward": done.stdout}
            reward = float(found["reward"]) if "reward" in found else fmean(found.values())
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            return name, None
        return name, reward if math.isfinite(reward) else None
    return None, None
