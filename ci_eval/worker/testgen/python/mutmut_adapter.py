"""The only code that touches mutmut. Its internals move between releases, so the version is pinned.

mutmut decides which mutants exist and what they are called. Its rewritten files, with a copy of the function for
each mutant, take seconds to make and to import; a mutant here is only an edit to the source. So the functions that
mutmut cannot copy, such as decorated ones, can have mutants too.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

REQUIREMENT = "mutmut==3.10.0"


def find_mutants(module: str, source: str) -> list[dict[str, Any]]:
    """Call this in a fork: it changes the working folder."""
    import libcst
    from mutmut.mutation.trampoline_templates import mangle_function_name

    tree, visitor = _visit(module, source)
    starts = [0]
    for line in source.split("\n"):
        starts.append(starts[-1] + len(line) + 1)
    homes = {
        line: (function, owner)
        for function, owner in _outermost_functions(tree, None)
        for line in visitor.lines_of(function)
    }
    # Inside brackets, how the lines are indented means nothing.
    spliceable = (libcst.BaseExpression, libcst.BaseSmallStatement)
    found = {}
    numbers: Counter[object] = Counter()
    for mutation, line, is_skipped_by_mutmut in visitor.found:
        if line not in homes:
            continue
        (function, owner), span = homes[line], mutation.source_span
        name = f"{module}.{mangle_function_name(name=function.name.value, class_name=owner)}"
        # mutmut's own keep their numbers, so that a plain `mutmut run` can be asked about each.
        is_mutmuts = mutation.contained_by_top_level_function is function and not is_skipped_by_mutmut
        numbers[series := function if is_mutmuts else name] += 1
        mutant: dict[str, Any] = {
            "id": f"{name}__{'mutmut' if is_mutmuts else 'extra'}_{numbers[series]}",
            "owner": owner,
            "inside": line,
            "line": span.start_line if span else 0,
            "old": tree.code_for_node(mutation.original_node),
            "new": tree.code_for_node(mutation.mutated_node),
        }
        mutant["at"] = _locate(source, starts, span, mutant["old"])
        if mutant["at"] is None and span and isinstance(mutation.original_node, spliceable):
            mutant |= _indented(source, starts, span, mutant)
        if mutant["at"] is None:
            mutant["whole"] = tree.code_for_node(function.deep_replace(mutation.original_node, mutation.mutated_node))
        found[mutant["id"]] = mutant
    return list(found.values())


def _visit(module: str, source: str) -> tuple[Any, Any]:
    """The tree, and a visitor that has `found` its mutations."""
    import libcst
    from libcst.metadata import MetadataWrapper, PositionProvider
    from mutmut.configuration import config
    from mutmut.mutation.file_mutation import MutationVisitor
    from mutmut.mutation.mutators import mutation_operators
    from mutmut.mutation.pragma_handling import get_ignored_lines

    # The project's own settings for mutmut are left aside, so that they cannot move the score.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("src")
        config()
        os.chdir(os.sep)
    wrapper = MetadataWrapper(libcst.parse_module(source))
    ignored = get_ignored_lines(module, source, wrapper, None)
    positions = wrapper.resolve(PositionProvider)

    class EveryFunctionVisitor(MutationVisitor):
        def __init__(self) -> None:
            super().__init__(mutation_operators, ignored)
            self.found: list[tuple[Any, int, bool]] = []  # each with its line, and whether mutmut skips it
            self._line = self._skipped_until = 0

        def lines_of(self, node: Any) -> range:
            return range(positions[node].start.line, positions[node].end.line + 1)

        def _create_mutations(self, node: Any) -> None:
            super()._create_mutations(node)
            self.found += [(each, self._line, self._is_skipped) for each in self.mutations[len(self.found) :]]

        def _skip_node_and_children(self, node: Any) -> bool:
            self._line = positions[node].start.line if node in positions else self._line
            is_skipped = super()._skip_node_and_children(node)
            is_definition = isinstance(node, libcst.FunctionDef | libcst.ClassDef)
            if is_skipped and is_definition and self._line not in ignored.ignore_node_lines:
                self._skipped_until = max(self._skipped_until, self.lines_of(node)[-1])
                return False
            # A decorator may have read the defaults already, and those of a stub decide nothing.
            return is_skipped or (self._is_skipped and isinstance(node, libcst.Parameters))

        @property
        def _is_skipped(self) -> bool:
            return self._line <= self._skipped_until

    visitor = EveryFunctionVisitor()
    return wrapper.visit(visitor), visitor


def _outermost_functions(node: Any, owner: str | None) -> Iterator[tuple[Any, str | None]]:
    """Each with the name of the class that it is in."""
    import libcst

    for child in node.children:
        if isinstance(child, libcst.FunctionDef):
            yield child, owner
        elif not isinstance(child, libcst.SimpleStatementLine | libcst.BaseExpression):
            yield from _outermost_functions(child, child.name.value if isinstance(child, libcst.ClassDef) else owner)


def _indented(source: str, starts: list[int], span: Any, mutant: dict[str, Any]) -> dict[str, Any]:
    """The edit of a node of several lines, whose text lacks its block's indentation. It spares copying the function."""
    first = source[starts[span.start_line - 1] : starts[span.start_line]]
    margin = first[: len(first) - len(first.lstrip())]
    for width in range(len(margin), 0, -1):
        old, new = (re.sub(r"\n(?=.)", f"\n{margin[:width]}", mutant[side]) for side in ("old", "new"))
        if (at := _locate(source, starts, span, old)) is not None:
            return {"old": old, "new": new, "at": at}
    return {}


def _locate(source: str, starts: list[int], span: Any, text: str) -> int | None:
    """Where `text` lies. A span leaves out the brackets and spaces that a node's text has."""
    if span is None:
        return None
    start = starts[span.start_line - 1] + span.start_column
    end = starts[span.end_line - 1] + span.end_column
    lead = text.find(source[start:end])
    return start - lead if lead >= 0 and source.startswith(text, start - lead) else None
