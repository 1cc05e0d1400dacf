"""What every sandbox does alike."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ci_eval.config.tree import File
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox.base import Ending, Recipe, WorkerLost

pytestmark = pytest.mark.slow(minutes=1)

PATIENCE = 120


def shell(job, script, **options):
    return job.run(["sh", "-c", script], **{"timeout": PATIENCE, **options})


def python(job, code, **options):
    return job.run(["python3", "-c", code], **{"timeout": PATIENCE, **options})


def count_sleepers(job, marker):
    code = f"""
import glob, contextlib
count = 0
for path in glob.glob('/proc/[0-9]*/cmdline'):
    with contextlib.suppress(OSError):
        count += open(path, 'rb').read() == b'sleep\\0{marker}\\0'
print(count)"""
    return int(python(job, code).stdout)


def spawn(job, source):
    """A worker of the test's own, in a package that also holds the real workers."""
    job.put(
        {
            "extra/ci_eval_worker/__init__.py": f"__path__.append({job.layout.library!r} + '/ci_eval_worker')".encode(),
            "extra/ci_eval_worker/probe.py": f"import os, time\nfrom .core.channel import *\n{source}".encode(),
        }
    )
    return job.spawn("probe", env={"PYTHONPATH": "${CI_EVAL_ROOT}/extra"})


def test_streams_and_status_are_bytes_and_data(job):
    data = bytes(range(256)) * 2000
    done = shell(job, "cat; echo oops >&2; exit 7", stdin=data)
    assert (done.ending, done.status, done.stdout, done.stderr) == (Ending.EXITED, 7, data, b"oops\n")
    assert not done.truncated
    assert shell(job, "true", stdin=data).status == 0


def test_a_missing_program_and_a_signal_are_data(job):
    missing = job.run(["no-such-program"], timeout=PATIENCE)
    assert (missing.status, b"no-such-program" in missing.stderr) == (127, True)
    killed = shell(job, "kill -9 $$")
    assert (killed.ending, killed.status) == (Ending.EXITED, -9)


def test_files_go_in_and_only_small_regular_ones_come_out(job):
    job.put({"a/b.bin": b"\0\xff" * 2**20, f"{job.scratch}/s": b"s"})
    job.put({"tool": b"#!/bin/sh\npwd"}, executable=True)
    assert job.run(["./tool"], timeout=PATIENCE).stdout.decode().strip() == job.root
    assert job.get("a/b.bin") == b"\0\xff" * 2**20
    assert job.get(f"{job.scratch}/s") == b"s"
    shell(job, "ln -s tool link; mkfifo pipe")
    assert [job.get(path) for path in ("a", "link", "pipe", "absent")] == [None] * 4
    assert job.get("a/b.bin", max_bytes=100) is None
    job.put({"link": b"new", "pipe": b"new"})
    assert (job.get("link"), job.get("pipe"), job.get("tool")[:2]) == (b"new", b"new", b"#!")
    with pytest.raises(SandboxError, match="could not do"):
        job.put({"tool/below": b""})


def test_no_variable_of_the_host_gets_in(job):
    listed = job.run(["env"], timeout=PATIENCE, env={"MINE": "${HOME}/x ${OPENAI_API_KEY}"}).stdout.decode()
    variables = dict(line.split("=", 1) for line in listed.splitlines())
    assert variables["MINE"] == variables["HOME"] + "/x ${OPENAI_API_KEY}"
    assert "sk-of-the-host" not in listed
    assert not [name for name in variables if name.startswith(("PIP_", "DOCKER_", "GITHUB_", "SSL_"))]


def test_an_endless_loop_times_out_and_the_job_lives_on(job):
    done = shell(job, "trap '' TERM; while :; do :; done", timeout=0.3)
    assert (done.ending, done.status) == (Ending.TIMED_OUT, None)
    assert shell(job, "echo alive").stdout == b"alive\n"


def test_a_memory_hog_runs_out_of_memory(job):
    done = python(job, "import time\nheld = [b'x' * 2**24 for _ in range(24)]\ntime.sleep(60)")
    assert done.ending is Ending.OUT_OF_MEMORY
    assert shell(job, "exit 1").ending is Ending.EXITED


def test_detached_children_end_with_their_command(job):
    assert shell(job, "setsid sleep 91.5 & (setsid sleep 91.5 &); sleep 0.1").status == 0
    assert count_sleepers(job, "91.5") == 0


def test_runaway_children_are_stopped(job):
    done = shell(job, "set -e; for n in $(seq 150); do setsid sleep 92.5 & done; sleep 60")
    assert done.ending is Ending.EXITED and done.status != 0
    assert count_sleepers(job, "92.5") == 0


def test_a_flood_of_output_keeps_its_tail(job):
    done = shell(job, "head -c 30000000 /dev/zero; echo end", max_output=1000)
    assert (len(done.stdout), done.stdout[-4:], done.truncated) == (1000, b"end\n", True)
    assert shell(job, "yes", timeout=0.2, max_output=10).ending is Ending.TIMED_OUT


@pytest.mark.parametrize(
    "script",
    [
        "head -c 100000000 /dev/zero > big",
        "for n in $(seq 12); do head -c 8000000 /dev/zero > $HOME/$n; done",
        'cd $TMPDIR; for n in 3 4 5 6 7 8; do eval "exec $n>f"; rm f; head -c 16000000 /dev/zero >&$n; done',
    ],
    ids=["one file", "many files", "deleted files"],
)
def test_a_full_disk_ends_the_command(job, script):
    assert shell(job, f"{script}; sleep 60").ending is Ending.OUT_OF_DISK
    assert shell(job, "echo room > again").status == 0


def test_a_worker_talks_undisturbed_by_what_it_prints(job):
    source = (
        "def main():\n for m in (host := connect()): host.send({'got': m, 'x': os.system('echo {}; cat') or print({})})"
    )
    with closing(spawn(job, source)) as worker:
        for message in ({"text": "é\n\ud800"}, {"large": "x" * 3_000_000}):
            worker.send(message)
            assert worker.receive(PATIENCE)["got"] == message
            assert shell(job, "true").status == 0  # the end of a command spares the worker


@pytest.mark.parametrize(
    ("body", "timeout", "ending", "log"),
    [
        ("print('last words', flush=True); os._exit(3)", PATIENCE, Ending.EXITED, "last words"),
        ("os.write(connect()._writer.fileno(), b'[1]\\n'); time.sleep(99)", PATIENCE, Ending.EXITED, "garbled"),
        (
            "[connect()._writer.write(b'x' * 2**20) for _ in range(70)]; time.sleep(99)",
            PATIENCE,
            Ending.EXITED,
            "flood",
        ),
        ("held = b'x' * 2**29; time.sleep(99)", PATIENCE, Ending.OUT_OF_MEMORY, ""),
        ("time.sleep(99)", 0.3, Ending.TIMED_OUT, ""),
    ],
    ids=["exit", "garble", "flood", "memory", "deadline"],
)
def test_a_lost_worker_says_how_and_leaves_no_child(job, body, timeout, ending, log):
    worker = spawn(job, f"def main(): os.system('setsid sleep 93.5 &'); {body}")
    for _ in range(2):
        with pytest.raises(WorkerLost) as lost:
            worker.receive(timeout)
        assert (lost.value.ending, log in lost.value.log) == (ending, True)
    assert count_sleepers(job, "93.5") == 0


def test_closing_a_worker_wakes_the_thread_that_waits_for_it(job):
    worker = spawn(job, "def main(): time.sleep(99)")
    threading.Timer(0.1, worker.close).start()
    with pytest.raises(WorkerLost):
        worker.receive(PATIENCE)


def test_closing_a_job_is_a_fault_for_what_it_was_doing(job):
    threading.Timer(0.1, job.close).start()
    with pytest.raises(SandboxError):
        shell(job, "sleep 99")
    with pytest.raises(SandboxError):
        job.get("anything")


def test_set_up_is_done_once_and_each_job_has_its_own_copy(sandbox, unique):
    script = 'echo $$$(date +%N) > ~/built; pwd > where; ln -s "$PWD/tool" absolute; touch -d @1000000 where $TMPDIR/t'
    recipe = Recipe(
        name="project",
        files=(File("tool", b"#!/bin/sh\n" + script.encode(), executable=True), File("link", b"tool", is_link=True)),
        commands=(("./link",),),
        env={"UNIQUE": unique},
    )
    with ThreadPoolExecutor(3) as threads:
        environments = list(threads.map(sandbox.prepare, [recipe] * 3))
    assert environments[0] == environments[1] == environments[2]
    assert sandbox.fingerprint(recipe) != sandbox.fingerprint(Recipe(name="project"))
    with closing(sandbox.start(environments[0])) as first:
        built = shell(first, "cat ~/built; echo dirty | tee ~/built where >/dev/null").stdout
    with closing(sandbox.start(sandbox.prepare(recipe))) as second:
        seen = shell(second, "cat ~/built where; readlink absolute; stat -c %Y where; echo $UNIQUE; ls -A $TMPDIR")
        assert seen.stdout.decode() == f"{built.decode()}{second.root}\n{second.root}/tool\n1000000\n{unique}\n"


@pytest.mark.parametrize(
    ("script", "timeout", "cause"),
    [("echo http://me:hunter2@index; exit 4", PATIENCE, "exited with status 4"), ("sleep 99", 0.3, "still running")],
)
def test_a_failing_set_up_gives_its_log_without_credentials(sandbox, script, timeout, cause):
    with pytest.raises(SetupError, match=f"set-up of broken failed.*{cause}") as failure:
        sandbox.prepare(Recipe(name="broken", commands=(("sh", "-c", script),), timeout=timeout))
    assert failure.value.log.startswith("$ sh")
    assert "hunter2" not in failure.value.log + str(failure.value)


def test_restore_undoes_files_and_processes(job):
    job.put({"keep/data.txt": b"intact", "gone/deep/file": b"back", "build/out": b"old"})
    script = """
import os, subprocess
from ci_eval_worker.core.restore import RestorePoint
def state():
    return subprocess.getoutput("find . ~ $TMPDIR ! -path './build*' -printf '\\n%p %y %m %l' -type f -printf '%T@'"
                                "| sort; cat keep/* gone/deep/*")
os.symlink("keep", "link")
before, snapshot = state(), RestorePoint(skip=["build"])
for _ in range(2):
    os.system("setsid sleep 94.5 & echo edited > keep/data.txt; mv gone moved; rm link; mkdir link; "
              "touch ~/h $TMPDIR/t; mkdir -p a/b; chmod 0 a/b a keep; echo new > build/out")
    assert snapshot.restore()
    assert state() == before, state()
    assert snapshot.restore() == []
for script in ("rm -r keep; mkdir keep", "touch keep/later"):
    os.system(script)
    assert snapshot.restore() and state() == before
print(subprocess.getoutput("cat /proc/%d/task/*/children build/out" % os.getpid()).split()[1:])
"""
    done = python(job, script)
    assert done.stdout == b"['new']\n", done.stderr.decode()
