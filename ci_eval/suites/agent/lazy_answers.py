"""Bodies for a missing function that do none of its work. A task counts only if its tests fail them all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ci_eval.languages import language_of
from ci_eval.syntax_nodes import node_text

if TYPE_CHECKING:
    from tree_sitter import Node

_JAVA_VALUES = {
    "void|": [""],
    "[bB]oolean": ["true", "false"],
    "int|long|short|byte|char|float|double": ["0"],
    "String": ['""', "null"],
    ".*": ["null"],
}


def lazy_answers(path: str, shown: bytes, intact: bytes) -> Iterator[tuple[str, bytes]]:
    """Each body, and the file with it in place of the stub."""
    if (language := language_of(path)) is None:
        return
    stub = language.stub.encode()
    # The file may have had such stubs of its own. Ours is where the two texts part.
    shared = next((at for at, (one, other) in enumerate(zip(shown, intact, strict=False)) if one != other), len(shown))
    start = shown.rfind(stub, 0, shared + len(stub))
    node = language.parse(shown).descendant_for_byte_range(start, start + 1) if start >= 0 else None
    while node and node.type not in language.functions:
        node = node.parent
    for body in _bodies(language.family, node) if node else ():
        yield body or "{}", shown[:start] + body.encode() + shown[start + len(stub) :]


def _bodies(family: str, function: Node) -> list[str]:
    declared = next(filter(None, map(function.child_by_field_name, ("type", "result", "return_type"))), None)
    returned = node_text(declared)
    match family:
        case "python":
            return ["pass", *(f"return {value}" for value in ("True", "False", '""', "[]", "{}"))]
        case "java":
            values = next(each for pattern, each in _JAVA_VALUES.items() if re.fullmatch(pattern, returned, re.DOTALL))
            return [value and f"return {value};" for value in values]
        case "go":
            listed = declared.named_children if declared and declared.type == "parameter_list" else []
            kinds = [node_text(each.child_by_field_name("type")) for each in listed] or [returned] * bool(returned)
            return ["return " + ", ".join(f"*new({kind})" for kind in kinds), *["return true"] * (returned == "bool")]
        case "rust":
            zero = "Ok(Default::default())" if re.search(r"\bResult\b", returned) else "Default::default()"
            return [zero, *["true"] * (returned == "bool")]
    typed = {": boolean": ["true", "false"], ": number": ["0"], ": string": ['""'], ": void": [""]}
    values = typed.get(returned, ["undefined as any", "[]"] if returned else ["", "true", "false", "0", '""', "[]"])
    return [value and f"return {value};" for value in values]
