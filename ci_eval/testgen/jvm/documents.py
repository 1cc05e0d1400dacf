"""The texts that a project's README and docs show being passed to its code."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ci_eval.config.tree import File

_PAGE = re.compile(r"(?i)(?:readme[^/]*|(?:docs?|src/site)/.*\.(?:md|adoc|rst|apt))")
_ARGUMENT = re.compile(r'[(,] ?"([^"\\\n]{1,48})"(?= ?[,)])')
_MAX_TEXTS = 200


def documented_texts(files: Sequence[File]) -> list[str]:
    pages = (file.data.decode(errors="replace") for file in files if _PAGE.fullmatch(file.path))
    return list(dict.fromkeys(text for page in pages for text in _ARGUMENT.findall(page)))[:_MAX_TEXTS]
