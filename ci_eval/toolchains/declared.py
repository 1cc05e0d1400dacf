"""Reads values out of a project's own settings, which may have any shape."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from ci_eval.config.text import decode_leniently

WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")


def file_text(files: Mapping[str, bytes], path: str) -> str:
    """Empty if there is no such file."""
    return decode_leniently(files.get(path, b""))


def read_json(data: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return table(json.loads(data))
    return {}


def table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def texts(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def is_listed(folder: str, globs: Any) -> bool:
    """As a workspace lists its members: `*` stays within a folder, and `**` does not."""
    normal = map(posixpath.normpath, texts(globs))
    return any(fnmatchcase(folder, each) and ("**" in each or each.count("/") == folder.count("/")) for each in normal)
