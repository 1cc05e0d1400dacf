"""One hole as llm-ls's testbed judges it: copy the set-up project, write the file, build, run every test.

Runs inside a container and shares no code with ci-eval. Arguments: the file's path, the most CPU and wall seconds
that the tests may take, and pytest's arguments.
The file's new contents come on stdin; pytest's counts go to stdout.

Unlike testbed it keeps the times of the files that it copies, so that only the changed file is compiled again, and
it ends an endless loop. Both make it faster.
"""

import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PYTHON = ".ci-eval/venv/bin/python"


def judge(copy, path, seconds, wall_seconds, arguments):
    subprocess.run(["cp", "-a", ".", copy], check=True)
    Path(copy, path).write_bytes(sys.stdin.buffer.read())
    if subprocess.run([PYTHON, "-m", "compileall", "-q", "."], cwd=copy, capture_output=True).returncode:
        return {"unbuilt": 1}
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    command = [PYTHON, "-m", "pytest", *arguments, "-q", "--disable-warnings", "--no-header"]
    try:
        output = subprocess.run(command, cwd=copy, capture_output=True, timeout=wall_seconds).stdout
    except subprocess.TimeoutExpired:
        output = b""
    summary = output.decode(errors="replace").strip().rpartition("\n")[2]
    counts = {word: int(count) for count, word in re.findall(r"(\d+) (passed|failed|error)", summary)}
    return counts or {"stopped": 1}


if __name__ == "__main__":
    folder = tempfile.mkdtemp()
    try:
        print(json.dumps(judge(folder, sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])))
    finally:
        shutil.rmtree(folder)
