"""The project that a release's fixtures were made on, and a way to run that release."""

import io
import os
import shutil
import subprocess
import sys
import tarfile

from ci_eval.config.git import git
from ci_eval.errors import EXIT_UNMEASURED
from tests.support.needs import PROJECT
from tests.support.repos import Repo

COMMIT = "8e79a74"
FIXTURES = PROJECT / "tests/fixtures/release-1.0.0"
# Replies are stored under their URL. Nothing listens here during a test, so a call that is made again fails.
PORT = 47613


def lay_out(folder):
    """A repository whose last commit is the base, with a reworded prompt in the working tree."""
    shutil.copytree(FIXTURES / "project", folder / "repo", ignore=shutil.ignore_patterns("__pycache__"))
    repo = Repo(folder / "repo")
    repo.commit()
    repo.write({"multiply.j2": "Please: Multiply by {{ n }}.\n"})
    return repo


def environment(folder):
    """The configs name their Python by this script, as a path would tie what is stored to one machine."""
    script = folder / "bin/python-with-tools"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}", "KEY": "sk-only-for-the-loopback-model"}


def check_out_release(folder):
    with tarfile.open(fileobj=io.BytesIO(git(PROJECT, "archive", COMMIT))) as archive:
        archive.extractall(folder / "release", filter="data")
    return folder / "release"


def run_release(release, folder, environ, *arguments):
    """`arguments` are Python's."""
    command, env = [sys.executable, *map(str, arguments)], {**os.environ, **environ, "PYTHONPATH": str(release)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    # A model that scores 0 on both sides leaves its suite unmeasured, and its replies are stored all the same.
    assert done.returncode in (0, EXIT_UNMEASURED) and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout
