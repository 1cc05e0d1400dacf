"""Finds every way into the code, and the constructors that its arguments need."""

from __future__ import annotations

import ast
import enum
import functools
import importlib.util
import inspect
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from ..inspecting import is_inspectable, signature_of
from ..subject import CodeUnderTest, Definition, SourceFile, local_name
from . import kinds
from .entries import BUILDERS, CALL_RESULT, OPERATOR_LABELS, OPERATORS, RECEIVER, EntryPoint, Parameter
from .expressions import Expr, write_collection, write_literal
from .kinds import ANY, ValueKind
from .names import Names, snake_case

_ASKS_TYPE = re.compile(r"isinstance|_?is_(\w+_)?(str|string|int|integer|number|list|dict|sequence|mapping)")
_STYLES = {"POSITIONAL_ONLY": "positional", "KEYWORD_ONLY": "keyword", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}


class Api:
    def __init__(self, subject: CodeUnderTest) -> None:
        self.subject = subject
        self.names = Names(subject)
        self.entries = {entry.key: entry for entry in (*BUILDERS, CALL_RESULT)}
        # By the name of a class: what can be called on its instances, and what makes them.
        self.methods: dict[str, list[EntryPoint]] = defaultdict(list, function=[CALL_RESULT])
        self.makers: dict[str, list[EntryPoint]] = defaultdict(list, {entry.key: [entry] for entry in BUILDERS})
        self.methods_named: dict[str, list[EntryPoint]] = defaultdict(list)
        self.reach = _call_graph(subject)
        self._for_type_checkers = {file.name: _for_type_checkers(file) for file in subject.files}
        self._mentions = {file.name: _mentions(file.tree) for file in subject.files}
        self._type_checkers = {
            subject.function_at(getattr(node, "lineno", 0) + file.offset)
            for file in subject.files
            for node in _type_checks(file)
        }
        # Inherited methods are met once for each class.
        self._parameters: dict[tuple[Any, ...], list[Parameter]] = {}
        uses = Counter(node.id for file in subject.files for node in ast.walk(file.tree) if isinstance(node, ast.Name))
        for name, value in list(self.names.namespace.items()):
            if inspect.ismodule(value) or name == "__builtins__":
                continue
            own = value.__module__ in subject.names
            is_export = subject.is_package and "." in name
            true_name = name.rpartition(".")[2] if is_export else getattr(value, "__name__", name)
            if isinstance(value, type):
                self._add_class(name, value, private=true_name.startswith("_"))
            # A private function that its own module never uses is there for the rest of the project.
            elif own and not (true_name.startswith("_") and (uses[true_name] or true_name.endswith("__"))):
                is_object = not isinstance(value, FunctionType) and not hasattr(value, "__wrapped__")
                self._add(name, f"{name}(", value.__call__ if is_object else value, snake_case(true_name))
        self.own = [entry for entry in self.entries.values() if entry.function]

    def write(self, expr: Expr, subject: str = "") -> str:
        if expr.form == "literal":
            return write_literal(expr.value)
        if expr.form in ("code", "subject"):
            return str(expr.value or subject)
        parts = [self.write(arg, subject) for arg in expr.args]
        if expr.form == "part":
            return parts[0] + str(expr.value)
        if expr.form == "call":
            return self.entries[expr.value].write(expr.names, parts)
        return write_collection("list" if expr.form == "scenario" else expr.form, parts)

    def reaching(self, function: str) -> list[EntryPoint]:
        direct = [entry for entry in self.own if entry.function == function]
        return direct or [entry for entry in self.own if function in self.reach.get(entry.function, ())]

    def add_defined_class(self, name: str, cls: type) -> None:
        """One that tests define for themselves."""
        self.names.namespace[name] = cls
        self._add_class(name, cls, private=False)
        self.makers[name] += [self.entries[name]] if name in self.entries else []
        self.own = [entry for entry in self.entries.values() if entry.function]

    def _add_class(self, name: str, cls: Any, private: bool) -> None:
        label = snake_case(cls.__name__)
        if not (private or inspect.isabstract(cls) or issubclass(cls, enum.Enum) or vars(cls).get("_is_protocol")):
            start = cls.__init__ if isinstance(cls.__init__, FunctionType) else cls.__new__
            if entry := self._add(name, f"{name}(", start, label, signed=cls):
                for base in filter(None, map(self.names.of, cls.__mro__[:-1])):
                    self.makers[base].append(entry)
        # An enum's `dir` leaves out its methods.
        for member in sorted({*dir(cls), *(name for base in cls.__mro__ for name in vars(base))}):
            value = inspect.getattr_static(cls, member, None)
            key, text = f"{name}.{member}", f"{label}_{OPERATOR_LABELS.get(member, snake_case(member))}"
            if (member.startswith("_") and member not in OPERATORS) or not is_inspectable(value):
                continue
            if isinstance(value, staticmethod | classmethod):
                is_offered = not private and callable(value.__func__)  # a class may have a property too
                entry = self._add(key, f"{key}(", getattr(cls, member), text) if is_offered else None
                if entry and isinstance(value, classmethod):
                    self.makers[name].append(entry)
            elif isinstance(value, property | functools.cached_property):
                getter = value.fget if isinstance(value, property) else value.func
                self._add(key, f"{{0}}.{member}", getter, text, name)
                if setter := getattr(value, "fset", None):
                    self._add(f"{key}=", f"{{0}}.{member} = {{1}};", setter, f"{label}_set_{member}", name)
            elif callable(value) and not isinstance(value, type):
                self._add(key, OPERATORS.get(member, f"{{0}}.{member}("), value, text, name)

    def _add(
        self, key: str, template: str, target: Any, label: str, receiver: str = "", signed: Any = None
    ) -> EntryPoint | None:
        try:
            inner = inspect.unwrap(getattr(target, "__func__", target))
            code = getattr(inner, "__code__", None)
            signature = signature_of(signed or target) if code or not signed else inspect.Signature()
            if signed and not code:
                with suppress(ValueError):
                    signature = signature_of(signed)
        except (TypeError, ValueError):
            return None
        subject = self.subject
        function = subject.function_of(code) if code else ""
        inherited = bool(code and receiver and self.names.namespace[receiver].__module__ in subject.names)
        if receiver and not function and not (inherited and not issubclass(self.names.namespace[receiver], enum.Enum)):
            return None
        module = getattr(signed or inner, "__module__", None)
        file = subject.homes.get(function) or next((f for f in subject.files if f.name == module), subject.files[0])
        home = getattr(inner, "__globals__", {})
        scope = {**self.names.namespace, **self._for_type_checkers[file.name], **vars(file.module), **home}
        hook = subject.qualified(file, f"{signed.__name__}.__post_init__") if signed else ""
        if not function and hook in subject.definitions:
            function = hook
        if (known := (id(inner), signed, bool(receiver))) not in self._parameters or not code:
            docstring = f"{inspect.getdoc(target) or ''}\n{inspect.getdoc(signed) if signed else ''}"
            listed = list(signature.parameters.values())[bool(receiver) :]
            own = [self._parameter(each, function, docstring, scope, file) for each in listed]
            self._parameters[known] = self._with_options(own, function)
        parameters = list(self._parameters[known])
        if receiver:
            same = ValueKind("instance", (receiver,))
            if not template.endswith("("):
                count = sum(f"{{{index}}}" in template for index in (1, 2))
                parameters = [*parameters, Parameter("other", same), Parameter("value", ANY)][:count]
                parameters = [_as_operand(each, same, template) for each in parameters]
            parameters.insert(0, Parameter(RECEIVER, same, declared=same))
        is_procedure = bool(
            function and not signed and template.endswith("(") and _returns_nothing(subject.definitions[function])
        )
        entry = EntryPoint(
            key,
            template.rstrip(";"),
            tuple(parameters),
            label,
            function,
            receiver,
            template.endswith(";"),
            is_procedure,
        )
        self.entries[key] = entry
        if receiver:
            self.methods[receiver].append(entry)
            self.methods_named[key.rpartition(".")[2]].append(entry)
        elif not signed and signature.return_annotation is not signature.empty:
            made = kinds.from_hint(signature.return_annotation, scope, self.names)
            if made.name == "instance":
                self.makers[made.parts[0]].append(entry)
        return entry

    def _with_options(self, parameters: list[Parameter], function: str) -> list[Parameter]:
        return parameters

    def _parameter(
        self, parameter: inspect.Parameter, function: str, doc: str, scope: dict[str, Any], file: SourceFile
    ) -> Parameter:
        name, style = parameter.name, _STYLES.get(parameter.kind.name, "either")
        has_default = parameter.default is not parameter.empty
        declared = kinds.from_docstring(doc, name, scope, self.names)
        if parameter.annotation is not parameter.empty:
            declared = kinds.from_hint(parameter.annotation, scope, self.names)
        node = self.subject.definitions.get(function)
        if declared != ANY:
            # A function that checks its arguments' types deserves a wrong one now and then.
            checks = not self._type_checkers.isdisjoint(self.reach.get(function, ()))
            kind = kinds.union([declared] * 15 + [ANY]) if checks else declared
        else:
            clues = kinds.from_use(ast.walk(node), name, scope, self.names) if node else []
            # A parameter that is only stored or passed on is used somewhere else, mostly under the same name.
            clues = clues or kinds.from_use(self._mentions[file.name][name], name, scope, self.names)[:12]
            if has_default and parameter.default is not None and is_inspectable(parameter.default):
                is_function = inspect.isroutine(parameter.default)
                usual = kinds.CALLABLE if is_function else kinds.from_hint(type(parameter.default), scope, self.names)
                clues += [usual] * 4 * (usual != ANY)
            clues += kinds.from_name(name) * 2
            kind = kinds.union([*clues, ANY]) if len(clues) < 3 else kinds.union(clues * 2 + [ANY])
        kind = self._with_made_up(kind, declared, name, function, scope, file)
        return Parameter(name, kind, has_default or "*" in style, style, None if declared == ANY else declared)

    def _with_made_up(
        self, kind: ValueKind, declared: ValueKind, name: str, function: str, scope: dict[str, Any], file: SourceFile
    ) -> ValueKind:
        """Also a file, a source text, a dictionary or a stand-in that is made to fit what the function does with it."""
        if not (node := self.subject.definitions.get(function)):
            return kind
        nodes, parts = _nodes_of(node), declared.parts if declared.name == "union" else (declared,)
        extra = []
        if kinds.STR in parts:
            clues = kinds.from_use(nodes, name, scope, self.names) + kinds.from_name(name)
            extra += [each for each in clues if each.name in ("path", "python")][:1]
        has_class = any(each.name == "instance" for each in (kind.parts if kind.name == "union" else [kind]))
        if not has_class and any(each.name in ("any", "dict") for each in parts):
            # What it is handed on to mostly knows it by the same name.
            users = [each for each in self.reach[function][:8] if self.subject.homes[each] is file]
            nodes = [inner for each in users for inner in _nodes_of(self.subject.definitions[each])]
            extra += kinds.from_members(nodes, name, scope, self.names) * 2
        return kinds.union([kind, *extra])


def _type_checks(file: SourceFile) -> Iterator[ast.AST]:
    """Where it names `TypeError` or a subclass, or asks something like `not is_string(text)`."""
    scope = {"TypeError": TypeError, **vars(file.module)}
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Name):
            if type(named := scope.get(node.id)) is type and issubclass(named, TypeError):
                yield node
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not) and isinstance(node.operand, ast.Call):
            yield from [node] * bool(_ASKS_TYPE.fullmatch(getattr(node.operand.func, "id", "")))


@functools.cache
def _nodes_of(tree: ast.AST) -> list[ast.AST]:
    return list(ast.walk(tree))


def _as_operand(parameter: Parameter, same: ValueKind, template: str) -> Parameter:
    kind = parameter.kind
    if "[" in template:
        kind = kinds.union([kind] * 5 + [ValueKind("instance", ("slice",))] * (parameter.name != "value"))
    elif template.startswith(("(", "operator")) and " in " not in template:
        kind = same if "hash" in template else kinds.union([kind, kind, same, same, same, ANY])
    return Parameter(parameter.name, kind, False, "positional", parameter.declared)


@functools.cache
def _returns_nothing(node: Definition) -> bool:
    gives = (ast.Return, ast.Yield, ast.YieldFrom)
    return not any(isinstance(each, gives) and each.value for each in ast.walk(node))


def _for_type_checkers(file: SourceFile) -> dict[str, Any]:
    """The aliases and names that hints use but only `if TYPE_CHECKING:` defines. Nothing new is imported for them."""
    scope = dict(vars(file.module))
    blocks = [node for node in file.tree.body if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)]
    for node in (each for block in blocks for each in block.body):
        with suppress(Exception):
            if isinstance(node, ast.ImportFrom):
                name = importlib.util.resolve_name("." * node.level + (node.module or ""), scope["__package__"])
                home = sys.modules[name.replace("typing_extensions", "typing")]
                scope |= {each.asname or each.name: getattr(home, each.name, Any) for each in node.names}
            elif isinstance(node, ast.Import):
                scope |= {each.asname or each.name: sys.modules[each.name] for each in node.names}
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                scope[ast.unparse(target)] = eval(ast.unparse(node.value), scope)
    return scope


def _mentions(tree: ast.Module) -> dict[str, list[ast.AST]]:
    """For each name, the nodes that have it as a direct part."""
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(tree):
        words = (getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.iter_child_nodes(node))
        for word in dict.fromkeys([node.arg] if isinstance(node, ast.arg) else words):
            found[word.lstrip("_")].append(node)
    return found


def by_called_name(subject: CodeUnderTest) -> dict[str, list[str]]:
    """The functions that a call of each word may mean."""
    found = defaultdict(list)
    for name, node in subject.definitions.items():
        # With `functools.singledispatch`, a call of one function leads to those that were registered with it.
        for dispatcher in re.findall(r"(\w+)\.register\b", "\n".join(map(ast.unparse, node.decorator_list))):
            found[dispatcher].append(name)
        owner, _, last = local_name(name).rpartition(".")
        found[owner.rpartition(".")[2] if last in ("__init__", "__new__", "__post_init__") else last].append(name)
    return found


def _call_graph(subject: CodeUnderTest) -> dict[str, list[str]]:
    """For each function, itself and all that it may call, going by names alone."""
    by_word = by_called_name(subject)
    direct = {}
    for name, node in subject.definitions.items():
        words = (getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node))
        direct[name] = [callee for word in dict.fromkeys(words) for callee in by_word.get(word, ())]
    graph = {}
    for name in direct:
        found, seen = [name], {name}
        for caller in found:
            fresh = [callee for callee in direct[caller] if callee not in seen]
            seen.update(fresh)
            found += fresh
        graph[name] = found
    return graph
