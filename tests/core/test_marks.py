"""`make coverage` measures the workers by marks, so marks must count what coverage.py's own tracer does."""

import json
import subprocess
import sys

import coverage
import pytest

from tests.support.marks import Marker

SAMPLE = '''\
"""Has each kind of block, and takes only some of the ways through it."""
from __future__ import annotations

import contextlib
import enum
import functools


class Size(enum.Enum):
    """Two."""

    SMALL = 1
    LARGE = 2

    @functools.cached_property
    def label(self):
        if self is Size.SMALL:
            return "s"
        elif (
            self.value > 1
        ):
            return "l"
        return "?"


def evens(numbers):
    for number in numbers:
        if number < 0:
            break
        if number % 2:
            continue
        yield number
    else:
        yield "all"


def guarded(number):
    with contextlib.suppress(KeyError):
        try:
            if 1 / number > 0:
                number = -1
        except ZeroDivisionError:
            number = 5
        finally:
            if number == 7:
                number = 8
        if number == -1:
            raise KeyError
    while number > 3:
        number -= 1
        if number == 4:
            number = 2


def ends_in_with(flag):
    with contextlib.nullcontext():
        if flag:
            flag = [each for each in range(2) if each]


assert len(Size) == 2 and Size.__doc__ == "Two."
'''


def measured(folder, data):
    command = [sys.executable, "-m", "coverage", "json", "--quiet", f"--data-file={data}", "-o", "-"]
    report = json.loads(subprocess.check_output(command, cwd=folder, env={}))["files"]["sample.py"]
    return report["missing_lines"], report["missing_branches"]


@pytest.mark.parametrize(
    "calls",
    [
        "Size.SMALL.label, next(evens([2])), guarded(1), ends_in_with(True)",
        "Size.LARGE.label, list(evens([1, -1])), list(evens([])), guarded(0), guarded(-1), ends_in_with(False)",
    ],
)
def test_marks_and_the_tracer_miss_the_same_lines_and_branches(tmp_path, calls):
    file = tmp_path / "sample.py"
    file.write_text(f"{SAMPLE}{calls}\n")
    subprocess.run([sys.executable, "-m", "coverage", "run", "--branch", file.name], cwd=tmp_path, env={}, check=True)

    marker = Marker()
    program = marker.rewrite(str(file), file.read_text())
    marks = bytearray(marker.size)
    exec(program, {"_marks": marks})
    data = coverage.CoverageData(tmp_path / "marked")
    data.add_arcs(marker.arcs(marks))
    data.close()

    lines, branches = measured(tmp_path, ".coverage")
    assert lines and branches
    assert measured(tmp_path, "marked") == (lines, branches)


def test_marks_outlast_a_fork_that_is_killed(tmp_path):
    marker = Marker()
    preamble = "import mmap; file = open('marks', 'r+b'); _marks = mmap.mmap(file.fileno(), 0)"
    source = "import os\nif not os.fork():\n    os.kill(os.getpid(), 9)\n    print('never')\nos.wait()\n"
    program = marker.rewrite("sample.py", source, preamble)
    (tmp_path / "marks").write_bytes(bytes(marker.size))
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env={}, check=True)
    arcs = marker.arcs((tmp_path / "marks").read_bytes())
    assert arcs == {"sample.py": {(-1, 1), (1, 2), (2, 3), (2, 5), (5, -1)}}
