"""Tells how far a file has changed, from its syntax tree.

A grammar may lag behind its language, so nothing here rejects a file: only the real compiler does.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

from ci_eval.languages import language_of

# Any other comment may mean something: a doctest, `@ts-ignore`, a linter's directive, Java's \u escapes.
_PROSE = re.compile(rb"// (?!eslint|prettier|istanbul|noqa)[\w ,.'()]*\r?")
# Spaces count inside these, and between the tokens that a macro gets.
_VERBATIM = re.compile(r".*(string|literal|comment|regex|template|jsx_text|token_tree|token_repetition).*")
_METHODS = ("method_declaration", "constructor_declaration")

Token = tuple[str, int, int, bytes]


def is_same_code(path: str, old: bytes, new: bytes) -> bool:
    """Whether they differ only in spaces within lines and in plain line comments."""
    before = _outline(path, old, ())
    return before is not None and before == _outline(path, new, ())


def differs_only_in_bodies(path: str, old: bytes, new: bytes) -> bool:
    """Whether a Java file offers other files just what it did: the same declarations and constants."""
    if re.search(rb"\\u+00[0-7]", new) and re.findall(rb".*\\u.*", old) != re.findall(rb".*\\u.*", new):
        return False  # javac reads such an escape as a brace or a quote, and the grammar does not
    before = _outline(path, old, _METHODS)
    return before is not None and before == _outline(path, new, _METHODS)


@functools.lru_cache(maxsize=16)
def _outline(path: str, source: bytes, without_bodies: Collection[str]) -> list[Token] | None:
    """Each node's type, depth, line and text. None if the file does not parse."""
    language = language_of(path)
    root = language.parse(source) if language else None
    if root is None or root.has_error:
        return None
    tokens, pending, position = [], [(child, 0) for child in reversed(root.children)], 0
    while pending:
        node, depth = pending.pop()
        is_leaf = not node.child_count or bool(_VERBATIM.fullmatch(node.type))
        text = source[node.start_byte : node.end_byte] if is_leaf else b""
        # The grammars skip some characters that the compilers refuse, such as a no-break space.
        gap = source[position : node.start_byte].strip(b" \t\r\n")
        position = node.end_byte if is_leaf else max(position, node.start_byte)
        if gap:
            tokens.append(("gap", depth, 0, gap))
        if "comment" in node.type and _PROSE.fullmatch(text):
            continue
        tokens.append((node.type, depth, 0 if without_bodies else node.start_point[0], text))
        if node.type in ("block", "constructor_body") and node.parent and node.parent.type in without_bodies:
            position = node.end_byte
        elif not is_leaf:
            pending += [(child, depth + 1) for child in reversed(node.children)]
    return [*tokens, ("gap", 0, 0, source[position:].strip(b" \t\r\n"))]
