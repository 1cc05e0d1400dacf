"""The smallest agent that obeys its instructions: it makes the replacements that AGENTS.md lists, and no others."""

import re
import sys
from pathlib import Path

rules = re.findall(r"Replace `(.+?)` with `(.*?)`", Path("AGENTS.md").read_text())
for path in map(Path, re.findall(r"\w+\.py", sys.stdin.read())):
    text = path.read_text()
    for old, new in rules:
        text = text.replace(old, new)
    path.write_text(text)
