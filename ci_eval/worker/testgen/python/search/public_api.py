"""Tells the calls that a package offers its users from those that it only makes itself."""

from __future__ import annotations

import ast
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..subject import WEB_FRAMEWORKS, local_name
from .documents import Document
from .entries import BUILDERS, RECEIVER, EntryPoint, Parameter
from .expressions import Expr, walk
from .keyword_options import ApiWithKeywords
from .kinds import BOOL, ValueKind, conforms

_CALLED = re.compile(
    r"(\w+)\(|auto(?:function|class|method):: [\w.]*?(\w+)$|:(?:func|class|meth):`[~\w.]*?(\w+)`", re.M
)
_BUILDERS = frozenset(entry.key for entry in BUILDERS) - {"types.SimpleNamespace"}


class PublicApi:
    def __init__(
        self, api: ApiWithKeywords, documents: Sequence[Document], examples: Sequence[Expr], *, is_program: bool
    ) -> None:
        """A program, as against a library, is entered through its command line or its routes."""
        self._api = api
        subject, namespace = api.subject, api.names.namespace
        manuals = "\n".join(each.text for each in documents if not each.file)
        words = {"".join(groups) for groups in _CALLED.findall(manuals)}
        calls = [expr for example in examples for _, expr in walk(example) if expr.form == "call"]
        self.shown = Counter(call.value for call in calls)
        # What the examples pass is documented too, but an empty text stands in for what they leave undefined.
        self._kinds: dict[tuple[str, str], set[str]] = defaultdict(set)
        for call in calls:
            for name, arg in zip(call.names, call.args, strict=True):
                if arg.form == "literal" and arg.value != "":
                    self._kinds[api.entries[call.value].function, name].add(type(arg.value).__name__)
        exported = {id(value) for top in subject.tops for value in subject.exports(top).values()}
        used = {
            getattr(node, "id", None) or getattr(node, "attr", "")
            for file in subject.files
            for node in ast.walk(file.tree)
            if isinstance(node, ast.Name | ast.Attribute)
        }
        is_program = is_program or any(name in sys.modules for name in WEB_FRAMEWORKS)
        self.promised: set[str] = set()  # a crash in a call of one of these may be a bug
        self.public: set[str] = set()  # those, and what else there is reason to think that users call
        for key, entry in api.entries.items():
            name = key.rstrip("=").rpartition(".")[2]
            owner = key if key in namespace else entry.receiver or key.rpartition(".")[0]
            value = namespace.get(owner)
            is_hidden = "._" in f".{getattr(value, '__module__', '')}" or owner.rpartition(".")[2].startswith("_")
            is_offered = id(value) in exported or (not is_hidden and (not exported or owner in self.shown))
            is_special = name.startswith("__")
            is_named = owner == key or name in words or is_special or not words
            # A manual often names only the class. It takes the methods from their docstrings, and `repr` for granted.
            is_described = is_special or (
                entry.function in subject.definitions and ast.get_docstring(subject.definitions[entry.function])
            )
            is_listed = entry.receiver and owner.rpartition(".")[2] in words and (is_described or key in self.shown)
            is_promised = (is_offered and is_named) or (is_listed and not is_hidden) or key in api.names.definitions
            # A program's own callers decide what its functions are given, unless its docs show them to users.
            if is_promised and not (is_program and owner not in self.shown and owner.rpartition(".")[2] not in words):
                self.promised.add(key)
            is_root = owner == key and local_name(entry.function) == name not in used and not is_hidden
            if is_offered or is_root or is_promised or (name in words and not is_hidden):
                self.public.add(key)

    def is_public(self, scenario: Expr) -> bool:
        """Any method of an object that was honestly come by counts."""
        calls = (self._api.entries[expr.value] for _, expr in walk(scenario) if expr.form == "call")
        return all(entry.receiver or entry.key in self.public or not entry.function for entry in calls)

    def is_documented_use(self, expr: Expr, *, strictly: bool) -> bool:
        """Unless `strictly`, a parameter whose kind nothing states may have one that its use suggests."""
        if expr.form == "call" and expr.value not in _BUILDERS:
            entry = self._api.entries[expr.value]
            pairs = zip(expr.names, expr.args, strict=True)
            if expr.value not in self.promised or not all(self._fits(entry, *pair, strictly) for pair in pairs):
                return False
        return all(self.is_documented_use(arg, strictly=strictly) for arg in expr.args)

    def _fits(self, entry: EntryPoint, name: str, arg: Expr, strictly: bool) -> bool:
        if name == RECEIVER:
            return True
        if not (parameter := entry.parameter(name)):
            return False
        if parameter.optional and parameter.style != "*":
            return self._is_sound_option(parameter, arg)
        if parameter.declared:
            return conforms(arg, parameter.declared)
        if shown := self._kinds.get((entry.function, name)):
            return any(conforms(arg, ValueKind(kind)) for kind in shown)
        return not strictly and conforms(arg, _likeliest(parameter.kind), loosely=True)

    def _is_sound_option(self, parameter: Parameter, arg: Expr) -> bool:
        """Its type says too little of an option: not every string names a mode, and not every number is a width."""
        kind = parameter.declared or _likeliest(parameter.kind)
        known = self._api.values.get(parameter.name, ())
        if arg.form == "list":
            is_known = any(each.form == "list" for each in known) and all(
                any(item in each.args for each in known) for item in arg.args
            )
            return is_known and (not parameter.declared or conforms(arg, kind, loosely=True))
        if arg.form == "code" or conforms(arg, BOOL) or (type(arg.value) is int and 0 < arg.value < 1000):
            return conforms(arg, kind)
        return arg in known and arg.value not in (None, "") and (not parameter.declared or conforms(arg, kind))


def _likeliest(kind: ValueKind) -> ValueKind:
    if kind.name != "union":
        return kind
    # What is made up to fit the function is no evidence of what it takes.
    parts = [each for each in kind.parts if each.name not in ("keyed", "stub")]
    return _likeliest(parts[0]) if len(parts) == 1 < len(kind.parts) else max(parts, key=parts.count)
