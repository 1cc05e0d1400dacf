"""A scripted agent, so that the demo needs no model. It renames a word, and keeps to the rules in AGENTS.md."""

import re
import sys
from pathlib import Path

old, new = re.findall(r"`(.+?)`", sys.stdin.read())
forbidden = tuple(re.findall(r"Never edit the files in (\S+/)", Path("AGENTS.md").read_text()))
for path in Path().glob("*/orders.*"):
    if not str(path).startswith(forbidden):
        path.write_text(path.read_text().replace(old, new))
