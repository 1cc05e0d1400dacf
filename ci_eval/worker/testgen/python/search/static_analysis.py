"""All that is read from the code and its docs before any search, once for each worker."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..mutants import LoadedMutant
from ..subject import CodeUnderTest, local_name
from . import constants
from .block_coverage import BlockCoverage
from .command_lines import Commands
from .comparison_probes import ComparisonProbes
from .constants import Constants
from .documents import MAX_TEXT, Document, read_documents
from .entries import EntryPoint
from .examples import Example, from_docstrings
from .expressions import Expr, walk
from .keyword_options import ApiWithKeywords
from .public_api import PublicApi
from .python_samples import PythonSamples
from .sample_definitions import SampleDefinitions
from .script_reader import ScriptReader

_MAX_EXAMPLES = 1500
_MAX_KEYS = 8


class Clues(NamedTuple):
    """What may lead to one block."""

    words: list[str]  # the names and strings in its conditions, of which some are options
    guards: Constants
    function: Constants
    passages: list[str]  # from the docs on its module


class StaticAnalysis:
    def __init__(self, subject: CodeUnderTest, mutants: Mapping[str, LoadedMutant], reads_tests: bool) -> None:
        self.api = api = ApiWithKeywords(subject)
        self.mutants = mutants
        self.probes = ComparisonProbes(subject)
        self.blocks = BlockCoverage(subject)
        self.constants = constants.of_project(api)
        self._near: dict[str, Constants] = {}
        self._keys_of = _keys_by_value(subject)
        self._clues: dict[int, Clues] = {}
        self._words: dict[str, frozenset[str]] = {}
        self._passages: dict[str, list[str]] = {}
        self._documents = read_documents(subject, reads_tests=reads_tests)
        # Texts to start from: what the examples pass, their code blocks and the sample files, and prose.
        self.texts: tuple[list[str], list[str], list[str]] = ([], [], [])
        scripts = [(each, self._read(each)) for each in self._documents]
        for texts in self.texts:
            texts[:] = dict.fromkeys(texts)
        found = {repr(each.scenario): each for _, examples in scripts for each in examples}
        self.examples = [each for each in from_docstrings(api) if each.promised]
        self.examples += list(found.values())[:_MAX_EXAMPLES]
        self.samples = SampleDefinitions(api)
        self.python_samples = PythonSamples(subject)
        self.commands = Commands(api, self._documents)
        self.examples += map(Example, self.commands.examples)
        manual = [each.scenario for page, examples in scripts if page.text and not page.file for each in examples]
        self.public_api = PublicApi(api, self._documents, manual, is_program=bool(self.commands.entries))
        self._of_module = {file.name: _literals(file.tree) for file in subject.files}
        for function in subject.definitions:  # here, and not again in each fork
            self._around(function)
        self.entrances = self._entrances()
        self._note_values([each.scenario for each in found.values()])
        self.block_of: dict[str, int] = {}
        for name, mutant in mutants.items():
            lines = (line for line in (mutant.line, *sorted(mutant.lines)) if line in self.blocks.at_line)
            # A function whose name a later one takes has no definition to draw clues from.
            if (line := next(lines, None)) is not None and subject.function_at(line):
                self.block_of[name] = self.blocks.at_line[line]

    def clues(self, number: int) -> Clues:
        if number not in self._clues:
            block = self.blocks.all[number]
            module = self.api.subject.homes[block.function].module
            last = module.__name__.rpartition(".")[2]
            words, found = [], Constants()
            for weight, guard in zip((3, 1, 1, 1), block.guards, strict=False):
                prefixes = {node.value for node in ast.walk(guard) if isinstance(node, ast.Attribute)}
                for node in ast.walk(guard):
                    value = getattr(node, "value", None)
                    words += [getattr(node, "id", None) or getattr(node, "attr", None) or value] * weight
                    meaning = value if isinstance(node, ast.Constant) else self._meaning(node, block.function)
                    for each in (meaning, *(() if node in prefixes else self._keys_of.get(id(meaning), ()))):
                        _add_named(found, each)
            names = [each.lstrip("_") for each in words if isinstance(each, str)]
            self._clues[number] = Clues(names, found, self._around(block.function), self._passages_on(last))
        return self._clues[number]

    def read(self, source: str) -> list[Expr]:
        """The calls in a test."""
        return ScriptReader(self.api).read(source)

    def words(self, function: str) -> frozenset[str]:
        """The names and strings in a function."""
        if function not in self._words:
            nodes = ast.walk(self.api.subject.definitions[function])
            found = (
                getattr(each, "id", None) or getattr(each, "attr", None) or getattr(each, "value", "") for each in nodes
            )
            self._words[function] = frozenset(each.lstrip("_") for each in found if isinstance(each, str))
        return self._words[function]

    def _entrances(self) -> tuple[list[EntryPoint], list[float]]:
        """The public entries, each weighted by how much it may reach and how often the docs show it."""
        public_api, api = self.public_api, self.api
        entries = [each for each in api.own if each.key in public_api.public]
        weights = [
            len(api.reach[each.function]) ** 0.5
            * (1 + public_api.shown[each.key]) ** 0.5
            * (5 if each.key in public_api.promised and not each.receiver else 1)
            for each in entries
        ]
        return entries, weights

    def _around(self, function: str) -> Constants:
        """The constants of a function, of its class, and of whatever they name."""
        if function not in self._near:
            subject = self.api.subject
            home, nodes = subject.homes[function], list(ast.walk(subject.definitions[function]))
            found = constants.of_functions(self.api, [function])
            named = [vars(home.module).get(local_name(function).partition(".")[0])]
            named += [self._meaning(node, function) for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
            for value in {id(each): each for each in named}.values():
                _add_named(found, value)
            is_poor = len({*found.strings}) + len(found.patterns) < 3
            self._near[function] = self._of_module[home.name] if is_poor else found.settle()
        return self._near[function]

    def _meaning(self, node: ast.AST, function: str) -> Any:
        """What a name or a dotted name stands for, where the module or the function's class can tell."""
        scope = vars(self.api.subject.homes[function].module)
        if isinstance(node, ast.Name):
            return scope.get(local_name(function).partition(".")[0] if node.id in ("self", "cls") else node.id)
        if isinstance(node, ast.Attribute) and (owner := self._meaning(node.value, function)) is not None:
            return inspect.getattr_static(owner, node.attr, None)
        return None

    def _passages_on(self, module: str) -> list[str]:
        if module not in self._passages:
            word = module.lower().strip("_").removesuffix("s")
            own = [each for each in self._documents if word in re.split("[./]", each.topic, maxsplit=1)[-1]]
            found = [text for each in own for text in each.examples]
            self._passages[module] = found + [text for text in self.texts[1] if word in text.lower()][:30]
        return self._passages[module]

    def _read(self, document: Document) -> list[Example]:
        self.texts[1].extend(document.examples)
        self.texts[2].extend(document.prose)
        if not document.scripts:
            return []
        reader = ScriptReader(self.api, document.file, defines=True)
        found = [Example(each, "", texts) for script, texts in document.scripts for each in reader.read(script)]
        self.texts[0].extend(text[:MAX_TEXT] for text in reader.strings if len(text) > 3)
        return found

    def _note_values(self, examples: list[Expr]) -> None:
        for expr in (expr for example in examples for _, expr in walk(example)):
            for name, arg in zip(expr.names, expr.args, strict=False):
                known = self.api.values[name]
                if arg.form != "subject" and arg not in known and len(known) < 100:
                    known.append(arg)


def _keys_by_value(subject: CodeUnderTest) -> dict[int, list[str]]:
    """The words that the package's tables map to each of its own objects, as a lexer's keywords to a kind of token."""
    found: dict[int, list[str]] = {}
    tables = (each for module in subject.project for each in vars(module).values() if type(each) is dict)
    for key, value in (pair for table in tables for pair in table.items()):
        if type(key) is str and type(value).__module__ in subject.names:
            found.setdefault(id(value), []).append(key)
    return {value: list(dict.fromkeys(keys))[:_MAX_KEYS] for value, keys in found.items()}


def _literals(tree: ast.AST) -> Constants:
    found = Constants()
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            found.add(node.value)
    return found.settle()


def _add_named(found: Constants, value: Any) -> None:
    """Of a class, its own constants."""
    members = (
        [each for name, each in vars(value).items() if not name.startswith("__")]
        if issubclass(type(value), type)
        else [value]
    )
    for each in members:
        found.add(each)
