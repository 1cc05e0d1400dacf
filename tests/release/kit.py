"""The project that a release's fixtures were made on, and a way to run that release."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass

from ci_eval.config.git import git
from ci_eval.errors import EXIT_UNMEASURED
from tests.support.needs import PROJECT
from tests.support.repos import Repo

# Replies are stored under their URL. Nothing listens here during a test, so a call that is made again fails.
PORT = 47613


@dataclass(frozen=True)
class Release:
    commit: str
    name: str

    @property
    def fixtures(self):
        return PROJECT / "tests/fixtures" / self.name


RELEASES = (Release("8e79a74", "release-1.0.0"), Release("699da22", "release-699da22"))
SAMPLE_PROJECT = RELEASES[0].fixtures / "project"


def lay_out(release, folder):
    """A repository whose last commit is the base, with a reworded prompt in the working tree.

    Each release's project is laid over those of the earlier ones.
    """
    for each in RELEASES[: RELEASES.index(release) + 1]:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(each.fixtures / "project", folder / "repo", ignore=ignore, dirs_exist_ok=True)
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


def check_out_release(release, folder):
    with tarfile.open(fileobj=io.BytesIO(git(PROJECT, "archive", release.commit))) as archive:
        archive.extractall(folder / "release", filter="data")
    return folder / "release"


def run_release(release, folder, environ, *arguments):
    """`arguments` are Python's."""
    command, env = [sys.executable, *map(str, arguments)], {**os.environ, **environ, "PYTHONPATH": str(release)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    # A model that scores 0 on both sides leaves its suite unmeasured, and its replies are stored all the same.
    assert done.returncode in (0, EXIT_UNMEASURED) and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout
