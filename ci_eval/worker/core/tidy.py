"""Ends set-up: removes the host's settings, whose paths are the arguments, and all temporary files."""

from __future__ import annotations

import glob
import os
import sys

from .trees import remove


def main() -> None:
    for path in sys.argv[1:]:
        remove(path)
        if path.endswith("/.m2/settings.xml"):
            # Offline, Maven refuses what these files say came from a mirror that it no longer knows.
            for note in glob.glob(f"{glob.escape(os.path.dirname(path))}/**/_remote.repositories", recursive=True):
                remove(note)
    for folder in (os.environ["CI_EVAL_SCRATCH"], os.environ["TMPDIR"]):
        for name in os.listdir(folder):
            if os.lstat(f"{folder}/{name}").st_uid == os.getuid():
                remove(f"{folder}/{name}")
