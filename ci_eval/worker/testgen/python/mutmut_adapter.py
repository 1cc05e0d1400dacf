"""The only code that touches mutmut. Its internals move between releases, so the version is pinned.

mutmut decides which mutants exist and what they are called. Its rewritten files, with a copy of the function for
each mutant, take seconds to make and to import; a mutant here is only an edit to the source.
"""

from __future__ import annotations

import os
import re
import tempfile
from typing import Any

REQUIREMENT = "mutmut==3.10.0"


def find_mutants(module: str, source: str) -> list[dict[str, Any]]:
    """Call this in a fork: it changes the working folder."""
    import libcst
    from mutmut.configuration import config
    from mutmut.mutation.file_mutation import create_mutations, group_by_top_level_node
    from mutmut.mutation.trampoline_templates import mangle_function_name

    # The project's own settings for mutmut are left aside, so that they cannot move the score.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("src")
        config()
        os.chdir(os.sep)
    tree, mutations, _, _ = create_mutations(module, source)
    by_function = group_by_top_level_node(mutations)
    starts = [0]
    for line in source.split("\n"):
        starts.append(starts[-1] + len(line) + 1)

    # Inside brackets, how the lines are indented means nothing.
    spliceable = (libcst.BaseExpression, libcst.BaseSmallStatement)
    found = {}
    for statement in tree.body:
        owner = statement.name.value if isinstance(statement, libcst.ClassDef) else None
        members: Any = statement.body.body if isinstance(statement, libcst.ClassDef) else [statement]
        for function in members:
            if not isinstance(function, libcst.FunctionDef):
                continue
            mangled = mangle_function_name(name=function.name.value, class_name=owner)
            group = by_function.get(function, [])
            inside = next((each.source_span.start_line for each in group if each.source_span), 0)
            for number, mutation in enumerate(group, 1):
                span = mutation.source_span
                mutant: dict[str, Any] = {
                    "id": f"{module}.{mangled}__mutmut_{number}",
                    "owner": owner,
                    "inside": inside,
                    "line": span.start_line if span else 0,
                    "old": tree.code_for_node(mutation.original_node),
                    "new": tree.code_for_node(mutation.mutated_node),
                }
                mutant["at"] = _locate(source, starts, span, mutant["old"])
                if mutant["at"] is None and span and isinstance(mutation.original_node, spliceable):
                    mutant |= _indented(source, starts, span, mutant)
                if mutant["at"] is None:
                    whole = function.deep_replace(mutation.original_node, mutation.mutated_node)
                    mutant["whole"] = tree.code_for_node(whole)
                found[mutant["id"]] = mutant
    return list(found.values())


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
