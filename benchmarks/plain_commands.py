"""One hole as testbed judges it outside Python: copy the set-up project, write the file, build, run every test.

Runs inside a job and shares no code with ci-eval. Arguments: the file's path, the most seconds that a command may
take, and the commands as JSON. The file's new contents come on stdin, and "passed" or "failed" goes to stdout.

Unlike testbed it keeps the times of the files that it copies, so that dependencies are not built again, and it ends
an endless loop. Both make it faster.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


def succeeds(command, folder, seconds):
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet, start_new_session=True) as process:
        try:
            return process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return False


if __name__ == "__main__":
    copy = tempfile.mkdtemp()
    try:
        subprocess.run(["cp", "-a", ".", copy], check=True)
        Path(copy, sys.argv[1]).write_bytes(sys.stdin.buffer.read())
        passed = all(succeeds(command, copy, float(sys.argv[2])) for command in json.loads(sys.argv[3]))
        print("passed" if passed else "failed")
    finally:
        shutil.rmtree(copy)
