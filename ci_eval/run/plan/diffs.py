"""Shows an edit as a unified diff, of a size that a report can hold."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping

from ci_eval.masking import may_hold_secrets
from ci_eval.spooled import Contents

_MAX_CHARACTERS = 6000
_MAX_FILES = 20
_MAX_LINES = 5000  # difflib takes quadratic time


def diff_texts(before: Mapping[str, str], after: Mapping[str, str], hidden: Collection[str] = ()) -> str:
    """Both are by name, and a name that one lacks was added or removed."""
    names = [name for name in dict.fromkeys([*after, *before]) if before.get(name) != after.get(name)]
    lines: list[str] = []
    for name in names[:_MAX_FILES]:
        old, new = (side.get(name, "").splitlines() for side in (before, after))
        is_readable = "\0" not in before.get(name, "") + after.get(name, "") and len(old) + len(new) <= 2 * _MAX_LINES
        holds_secrets = name in hidden or may_hold_secrets(name)
        is_readable = is_readable and not holds_secrets
        lines += [
            f"--- {name}",
            *(list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:] if is_readable else ["(not shown)"]),
        ]
    text = "\n".join(lines)
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}\n[…]"


def diff_contents(
    before: Mapping[str, Contents], after: Mapping[str, Contents], is_public: Callable[[str], bool] = lambda path: True
) -> str:
    changed = [path for path in dict.fromkeys([*after, *before]) if before.get(path) != after.get(path)][:_MAX_FILES]
    old, new = (
        {path: bytes(side[path]).decode(errors="replace") for path in changed if path in side}
        for side in (before, after)
    )
    return diff_texts(old, new, [path for path in new if not is_public(path)])
