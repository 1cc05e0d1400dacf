"""Works out the constants of a JavaScript or TypeScript file without running it. What code may alter is not known."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from ci_eval.config.python_constants import MAX_CHARACTERS, Computed
from ci_eval.syntax_nodes import node_text, walk

_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
# These give the value that is first inside them.
_WRAPPERS = ("parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression")
_PATTERNS = ("array_pattern", "object_pattern", "pair_pattern", "rest_pattern")
_MEMBERS = ("member_expression", "subscript_expression")
_SPACES = " \t\n\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
_TRIMS = {"trim": str.strip, "trimStart": str.lstrip, "trimEnd": str.rstrip}
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]+)\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(0(?!\d)|[^\dux])|)")
_ESCAPED = dict(zip("nrtbfv0", "\n\r\t\b\f\v\0", strict=True)) | dict.fromkeys("\n\u2028\u2029", "")
_REFLECTION = ("eval", "Function", "globalThis", "__proto__")


def read_constants(source: str, file: str) -> dict[str, Any]:
    """As they stand once the file has run, and any of its functions after that. Raises `SyntaxError`."""
    is_typescript = file.endswith((".ts", ".mts", ".cts"))
    grammar = tree_sitter_typescript.language_typescript() if is_typescript else tree_sitter_typescript.language_tsx()
    root = Parser(Language(grammar)).parse(source.encode(errors="replace")).root_node
    if root.has_error:
        place = next((node for node in walk(root) if node.is_error or node.is_missing), root)
        raise SyntaxError("it does not parse", (file, place.start_point[0] + 1, 1, ""))
    return _Module(root).names


class _Module:
    def __init__(self, root: Node) -> None:
        self.names: dict[str, Any] = {}
        self._uses: defaultdict[str, list[Node]] = defaultdict(list)
        reflection = None
        for node in walk(root):
            if node.type in _NAMES:
                self._uses[node_text(node)].append(node)
            is_reflective = node.type.endswith("identifier") and node_text(node) in _REFLECTION
            if is_reflective or node.type == "with_statement" or _is_built_in_prototype(node):
                reflection = node
        exports = [self._declare(statement) for statement in _children(root)]
        self._add_common_js([each for each in exports if each])
        if reflection:
            self.names = dict.fromkeys(self.names, _unknown(reflection))

    def _declare(self, statement: Node) -> Node | None:
        """Gives the assignment, if the statement is one."""
        if statement.type == "export_statement":
            if value := statement.child_by_field_name("value"):
                self.names["default"] = self._entry(value)
            statement = statement.child_by_field_name("declaration") or statement
        first = next(iter(_children(statement)), statement)
        match statement.type:
            case "lexical_declaration" | "variable_declaration":
                for each in _children(statement):
                    self._bind(_field(each, "name"), self._entry(each.child_by_field_name("value") or each))
            case "class_declaration" | "enum_declaration":
                self._bind(_field(statement, "name"), self._entry(statement))
            case "function_declaration":
                self.names[node_text(_field(statement, "name"))] = _unknown(statement)
            case "expression_statement" if first.type == "assignment_expression":
                return first
        return None

    def _bind(self, name: Node, value: Any) -> None:
        """Every mention of the name counts, even where it means another variable."""
        others = (each for each in self._uses[node_text(name)] if each != name)
        altering = next((each for each in others if _is_written(each) or not _is_only_read(each, [value])), None)
        self.names[node_text(name)] = _unknown(altering) if altering else value

    def _add_common_js(self, assignments: list[Node]) -> None:
        exported: dict[str, Any] = {}
        followed = []
        for each in assignments:
            if found := re.fullmatch(r"module\.exports|(?:module\.)?exports\.(\w+)", node_text(_field(each, "left"))):
                value = self._entry(_field(each, "right"))
                exported |= {found[1]: value} if found[1] else value if isinstance(value, dict) else {"default": value}
                followed.append((each.start_byte, found[1]))
        starts = {start for start, _ in followed}
        others = [each for name in ("module", "exports") for each in self._uses[name] if each.start_byte not in starts]
        if others or (len(followed) > 1 and not all(name for _, name in followed)):
            unknown = _unknown([*others, *assignments][0])
            # Through `module`, code can alter a list or an object that the file also holds under a name.
            if any(isinstance(each, list | dict) for each in self.names.values()) and followed:
                self.names = dict.fromkeys(self.names, unknown)
            exported = dict.fromkeys(exported, unknown)
        self.names = exported | self.names

    def _entry(self, node: Node) -> Any:
        try:
            return self._value(node)
        except Computed as unknown:
            return unknown

    def _value(self, node: Node) -> Any:
        value: Any = _unknown(node)
        parts = _children(node)
        match node.type:
            case "string":
                value = _unescaped(node_text(node)[1:-1], node)
            case "template_string":
                value = self._template(node, is_raw=False)
            case "number" if re.fullmatch(r"0|[1-9]\d{0,14}", node_text(node)):
                value = int(node_text(node))
            case "identifier" | "shorthand_property_identifier":
                value = self.names.get(node_text(node), value)
            case kind if kind in _WRAPPERS:
                value = self._value(parts[0])
            case "binary_expression" if node_text(_field(node, "operator")) == "+":
                sides = [self._value(each) for each in parts]
                value = _joined("", sides, node) if any(isinstance(each, str) for each in sides) else value
            case "array" if not any(map(_is_gap, node.children)) and "spread_element" not in _types(parts):
                value = list(map(self._entry, parts))
            case "object" | "enum_declaration" | "class_declaration":
                value = self._members(node)
            case kind if kind in _MEMBERS:
                value = _member(self._value(parts[0]), _key(node), value)
            case "call_expression":
                value = self._call(node)
        if isinstance(value, Computed):
            raise value
        return value

    def _members(self, node: Node) -> dict[str, Any]:
        members = {}
        # Through `this`, a method can alter any member.
        if {"this", "super", "decorator", "class_heritage"} & _types(walk(node)):
            raise _unknown(node)
        for each in _children(node.child_by_field_name("body") or node):
            key = each.child_by_field_name("key") or each.child_by_field_name("name") or each
            if key.type not in ("property_identifier", "shorthand_property_identifier", "string", "number"):
                raise _unknown(each)
            if node.type != "class_declaration" or "static" in _types(each.children):
                name = self._value(key) if key.type in ("string", "number") else node_text(key)
                members[str(name)] = self._entry(each.child_by_field_name("value") or each)
        return members

    def _call(self, node: Node) -> Any:
        function, given = _field(node, "function"), _field(node, "arguments")
        if node_text(function) == "String.raw" and given.type == "template_string" and self._is_built_in("String"):
            return self._template(given, is_raw=True)
        if function.type != "member_expression" or given.type != "arguments":
            raise _unknown(node)
        arguments = list(map(self._value, _children(given)))
        if node_text(function) == "Object.freeze" and len(arguments) == 1 and self._is_built_in("Object"):
            return arguments[0]
        match self._value(_field(function, "object")), _key(function), arguments:
            case str(text), method, [] if method in _TRIMS:
                return _TRIMS[method](text, _SPACES)
            case list(items), "join", [] | [str()]:
                return _joined(arguments[0] if arguments else ",", items, node)
        raise _unknown(node)

    def _template(self, node: Node, *, is_raw: bool) -> str:
        data, position, pieces = node.text or b"", 1, []
        for part in (*(each for each in node.children if each.type == "template_substitution"), None):
            text = data[position : part.start_byte - node.start_byte if part else -1].decode()
            pieces.append(text if is_raw else _unescaped(text, node))
            if part:
                pieces.append(self._value(_children(part)[0]))
                position = part.end_byte - node.start_byte
        return _joined("", pieces, node)

    def _is_built_in(self, name: str) -> bool:
        """Whether the file only calls it and its methods."""
        return all(
            _is_called(each) or (_parent(each).type in _MEMBERS and _is_called(_parent(each)))
            for each in self._uses[name]
        )


def _is_only_read(node: Node, values: list[Any]) -> bool:
    """`node` gives one of these values. Unless it is known to be only read, it may be altered."""
    holders = [each for each in values if isinstance(each, list | dict)]
    parent = _parent(node)
    if not holders or parent.type in ("export_specifier", "export_statement", "type_query"):
        return True
    if parent.type in _WRAPPERS:
        return _is_only_read(parent, holders)
    holder = _parent(parent) if parent.type == "object" else parent
    is_assigned = holder.type == "assignment_expression" and node_text(_field(holder, "left")) == "module.exports"
    if holder.type == "export_statement" or (is_assigned and _parent(_parent(holder)).type == "program"):
        return True  # `_add_common_js` sees to other uses of `module`
    if parent.type not in _MEMBERS or _field(parent, "object") != node or _is_written(parent):
        return False
    key = _key(parent)
    if key in ("join", "length") and all(isinstance(each, list) for each in holders):
        return True
    members = [each.values() if isinstance(each, dict) else each for each in holders]
    found = (
        [each for listed in members for each in listed]
        if key is None
        else [_member(each, key, None) for each in holders]
    )
    is_own = key is None or None not in found
    return is_own and not (_is_called(parent) and key is None) and _is_only_read(parent, found)


def _is_written(node: Node) -> bool:
    parent = _parent(node)
    if parent.type in (*_WRAPPERS, *_PATTERNS, "assignment_pattern", "object_assignment_pattern"):
        return _is_written(parent)
    if parent.type == "variable_declarator":  # `var` may declare a name again, in any block
        return _field(parent, "name") == node and _parent(parent).type == "variable_declaration"
    is_target = parent.type in ("assignment_expression", "augmented_assignment_expression", "for_in_statement")
    is_deleted = parent.type == "unary_expression" and node_text(parent).startswith("delete")
    return (is_target and _field(parent, "left") == node) or is_deleted or parent.type == "update_expression"


def _is_called(node: Node) -> bool:
    return _parent(node).type == "call_expression" and _field(_parent(node), "function") == node


def _is_built_in_prototype(node: Node) -> bool:
    return (
        node.type == "member_expression"
        and _key(node) == "prototype"
        and node_text(node).startswith(("String", "Array"))
    )


def _is_gap(node: Node) -> bool:
    return node.type == "," and node.prev_sibling is not None and node.prev_sibling.type in ("[", ",")


def _key(member: Node) -> str | None:
    """None if it is computed."""
    if name := member.child_by_field_name("property"):
        return node_text(name)
    found = re.fullmatch(r"""(0|[1-9]\d*)|"([^"\\]*)"|'([^'\\]*)'""", node_text(_field(member, "index")))
    return found and (found[1] or found[2] or found[3] or "")


def _member(holder: Any, key: str | None, otherwise: Any) -> Any:
    members = {str(index): each for index, each in enumerate(holder)} if isinstance(holder, list) else holder
    return members.get(key, otherwise) if isinstance(members, dict) else otherwise


def _joined(separator: str, parts: list[Any], node: Node) -> str:
    for each in parts:
        if not isinstance(each, str | int):
            raise each if isinstance(each, Computed) else _unknown(node)
    if sum(len(str(each)) + len(separator) for each in parts) > MAX_CHARACTERS:
        raise _unknown(node)
    return separator.join(map(str, parts))


def _unescaped(text: str, node: Node) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[4]:
            return _ESCAPED.get(escape[4], escape[4])
        if not (digits := escape[1] or escape[2] or escape[3]) or int(digits, 16) > 0x10FFFF:
            raise _unknown(node)  # an octal escape, or one that is not valid
        return chr(int(digits, 16))

    # Two escapes may be the halves of one character.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unknown(node: Node) -> Computed:
    return Computed(node.start_point[0] + 1)


def _children(node: Node) -> list[Node]:
    return [each for each in node.named_children if each.type != "comment"]


def _types(nodes: Iterator[Node] | list[Node]) -> set[str]:
    return {each.type for each in nodes}


def _field(node: Node, name: str) -> Node:
    return node.child_by_field_name(name) or node


def _parent(node: Node) -> Node:
    return node.parent or node
