"""Records what a person made of suspected bugs."""

from __future__ import annotations

import re
from pathlib import Path

from ci_eval.cache import write_atomically
from ci_eval.cli.optimize.config import project_folder
from ci_eval.cli.terminal import say
from ci_eval.config.text import decode
from ci_eval.errors import ConfigError
from ci_eval.testgen.marks import DEFAULT_FILE, ID_PATTERN, read_marks, write_marks


def mark_bugs(project: Path, confirmed: list[str], dismissed: list[str]) -> None:
    path = project_folder(project) / DEFAULT_FILE
    for id in (*confirmed, *dismissed):
        if not re.fullmatch(ID_PATTERN, id):
            raise ConfigError(f"{id!r:.40} is not the id of a suspected bug; give the 12 characters that a run printed")
        if id in confirmed and id in dismissed:
            raise ConfigError(f"{id} cannot be both confirmed and dismissed; choose one")
    earlier = path.read_bytes() if path.is_file() else write_marks({})
    marks = read_marks(earlier, str(path))
    marks.update(dict.fromkeys(confirmed, "confirmed"))
    marks.update(dict.fromkeys(dismissed, "dismissed"))
    write_atomically(path, write_marks(marks, decode(earlier, str(path))))
    say(f"Marked in {path}; commit it, and later runs will remember.")
