"""Has Node.js load scripts of this folder into every process that a command starts."""

from __future__ import annotations

import json
import os
from pathlib import Path


def quoted_path(script: str) -> str:
    return json.dumps(str(Path(__file__).with_name(script)), ensure_ascii=False)


def node_options(*scripts: str) -> str:
    """The user's own come first."""
    options = [os.environ.get("NODE_OPTIONS", ""), *(f"--require {quoted_path(each)}" for each in scripts)]
    return " ".join(options).strip()
