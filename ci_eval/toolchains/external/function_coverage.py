"""Which files of tests run which functions of a JavaScript or TypeScript project, seen by a probe in each function.

An edit within a function's body cannot alter a file of tests that never calls it, unless the edit breaks its module.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ci_eval.languages import language_of
from ci_eval.syntax_nodes import node_text, walk
from ci_eval.toolchains.base import FileEdit, IntactRun
from ci_eval.toolchains.external.builder import Builder, file_of

if TYPE_CHECKING:
    from tree_sitter import Node

# The place of the probe that tells that a module was loaded. Any other is named by the offset of a function's body.
_LOADED = "loaded"
# A compiler acts on these wherever they stand, whether or not they run.
_COMPILE_TIME = re.compile(rb"\b(import|require|vi|vitest|jest)\b|@jsx|/// *<")


@dataclass(frozen=True)
class Selection:
    files: list[str]
    # Among `files`. It loads the module and does not call the function, so it fails only if others like it would.
    loads_only: str


@dataclass(frozen=True)
class FunctionCoverage:
    """Stored as JSON with the reference run."""

    reached: Mapping[str, Sequence[str]]  # the files of tests, by probe; "" is code outside any of them
    steady: Sequence[str]  # the files of tests that passed whole, also with the probes; the smallest first

    def select(self, edit: FileEdit, candidates: Collection[str]) -> Selection | None:
        """Those of the candidates that the edit can affect. None if that may be all."""
        if (body := _edited_body(edit)) is None:
            return None
        calling, loading = (self.reached.get(probe_name(edit.path, place), ()) for place in (body, _LOADED))
        skipped = [file for file in self.steady if file in candidates and file not in calling]
        loads_only = next((file for file in skipped if file in loading), None)
        if "" in calling or loads_only is None:
            return None
        return Selection(sorted({*candidates} - {*skipped} | {loads_only}), loads_only)

    def unreached_lines(self, path: str, source: bytes) -> frozenset[int]:
        """From 1. A body's first and last lines may hold other code too."""
        bodies = (body for body in _bodies(path, source) if probe_name(path, body.start_byte) not in self.reached)
        return frozenset(line for body in bodies for line in range(body.start_point[0] + 2, body.end_point[0] + 1))


def measure_coverage(
    builder: Builder, intact: IntactRun, sources: Mapping[str, bytes], followed: Collection[str]
) -> FunctionCoverage | None:
    """`followed` are the files of tests that reach the sources by plain imports alone."""
    probed = {path: _with_probes(path, source) for path, source in sources.items()}
    outcome = builder.run(probed, shortcuts={"probes": True}, limits=intact.data["limits"])
    # Under the probe "", two files of tests shared their modules, so each may depend on what the other called.
    if not outcome.learned or "" in outcome.learned:
        return None
    lost = set(intact.passing) - outcome.passed
    unsteady = set(map(file_of, (*lost, *intact.failing, *intact.flaky)))
    sizes = Counter(map(file_of, intact.passing))
    steady = sorted((file for file in followed if file not in unsteady), key=lambda file: (sizes[file], file))
    return FunctionCoverage(outcome.learned, steady)


def probe_name(path: str, place: int | str) -> str:
    return f"{path.encode().hex()}:{place}"


def _with_probes(path: str, source: bytes) -> bytes:
    """Each adds a line, so that a test which depends on line numbers fails, and is never skipped."""
    if not (bodies := _bodies(path, source)):
        return source
    statements = _root_of(bodies[0]).children
    start = next(each for each in statements if not _must_come_first(each)).start_byte
    places: list[tuple[int, int | str]] = [
        (start, _LOADED),
        *((each.start_byte + 1, each.start_byte) for each in bodies),
    ]
    scope = "(globalThis as any)" if path.endswith((".ts", ".tsx", ".mts", ".cts")) else "globalThis"
    probed = bytearray(source)
    for offset, place in reversed(places):
        probed[offset:offset] = f'\n;{scope}.process.ciEvalProbe({scope}, "{probe_name(path, place)}");'.encode()
    return bytes(probed)


def _must_come_first(statement: Node) -> bool:
    is_directive = statement.type == "expression_statement" and statement.children[0].type == "string"
    return is_directive or statement.type in ("hash_bang_line", "comment", "import_statement")


def _bodies(path: str, source: bytes) -> list[Node]:
    """Those in braces, in order. None at all if the grammar cannot read the file."""
    language = language_of(path)
    if language is None or (root := language.parse(source)).has_error:
        return []
    blocks = (node for node in walk(root) if node.type == "statement_block")
    return [block for block in blocks if block.parent and block.parent.type in language.functions]


def _root_of(node: Node) -> Node:
    while node.parent:
        node = node.parent
    return node


def _edited_body(edit: FileEdit) -> int | None:
    """The offset of the innermost body outside which nothing has changed, in text or in meaning."""
    old, new = edit.before, edit.after
    bodies = _bodies(edit.path, old)
    around = [b for b in bodies if new.startswith(old[: b.start_byte + 1]) and new.endswith(old[b.end_byte - 1 :])]
    if not around:
        return None
    before = around[-1]
    span = (before.start_byte, before.end_byte + len(new) - len(old))
    after = next((body for body in _bodies(edit.path, new) if body.byte_range == span), None)
    if after is None or _COMPILE_TIME.search(old[slice(*before.byte_range)] + new[slice(*span)]):
        return None
    return before.start_byte if _keeps_imports(before, after) else None


def _keeps_imports(before: Node, after: Node) -> bool:
    """TypeScript drops an import that no value uses, and with it what loading that module does."""
    imports = (each for each in _root_of(before).children if each.type == "import_statement")
    gained_or_lost = (_names(before) ^ _names(after)) & {name for each in imports for name in _names(each)}
    return not gained_or_lost or gained_or_lost <= _called(_root_of(before)) & _called(_root_of(after))


def _names(top: Node) -> set[str]:
    return {node_text(node) for node in walk(top) if node.type in ("identifier", "shorthand_property_identifier")}


def _called(top: Node) -> set[str]:
    calls = (node for node in walk(top) if node.type == "call_expression")
    return {node_text(call.child_by_field_name("function")).partition(".")[0] for call in calls}
