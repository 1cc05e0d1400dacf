"""Turns entries into tasks, parting what a prompt may see from what it may not."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ci_eval.config import strict_json
from ci_eval.config.document import Node, read_yaml
from ci_eval.config.section import Section
from ci_eval.config.text import decode
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.entry import FILE_KEY, CaseEntry, PairEntry
from ci_eval.suites.codegen.options import CodegenOptions
from ci_eval.suites.codegen.stored_input import StoredInput, dialect_of_file

_VISIBLE = ("id", "name", "description", "tags", "csv_sample", "desired_schema", "starter", "suffix")
_TEXT = ("name", "description", "csv_sample", "csv_full", "starter", "suffix", "test", "reference")
_HIDDEN = ("input", "args", "expected", "pairs", "csv_full", "expected_json_out", "test", "reference")


@dataclass(frozen=True)
class Tie:
    """Expected rows that a reference's ORDER BY leaves in any order."""

    start: int
    stop: int
    choices: tuple[list[Any], ...] = ()  # if a LIMIT keeps only some of the rows that tie, all of those


@dataclass(frozen=True)
class Pair:
    arguments: tuple[Any, ...]
    has_expected: bool
    expected: Any
    is_list: bool = False  # the arguments were given as `args`
    # The audit fills these in.
    is_from_reference: bool = False
    reference_value: Any = None  # as the reference returned it
    ties: tuple[Tie, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CodegenCase:
    id: str
    name: str
    tags: tuple[str, ...]
    must_pass: bool
    variables: Mapping[str, Any]
    function: str
    starter: str
    suffix: str | None
    ordered: bool | None
    columns: str
    compare_as: str | None
    pairs: tuple[Pair, ...]
    test: str
    reference: str
    reference_code: str = ""  # the audit finds it, as in a reply
    place: Section = field(repr=False)


class CaseReader:
    def __init__(self, tree: Tree, options: CodegenOptions) -> None:
        self._tree = tree
        self._options = options
        # From the repository's root, the files that hold inputs or answers.
        self.hidden_files: set[str] = set()
        self._texts: dict[str, str] = {}

    def read(self, entries: Iterable[Section]) -> list[CodegenCase]:
        tasks: dict[str, CodegenCase] = {}
        for section in entries:
            task = self._task(section)
            if first := tasks.get(task.id):
                line = first.place.at("id").node.line
                where = f"{first.place.file}:{line}" if line else first.place.file
                raise section.at("id").error(f"`{task.id}` is also the id at {where}; give each case its own")
            tasks[task.id] = task
        return list(tasks.values())

    def _task(self, section: Section) -> CodegenCase:
        entry = self._with_files(section).parse(CaseEntry)
        if entry.id != entry.id.strip() or not entry.id.isprintable():
            raise section.at("id").error("has a control character, or a space at one end; remove it")
        own = {key: value for key in _VISIBLE if (value := getattr(entry, key)) is not None}
        if clash := [key for key in entry.vars if key in own and key in entry.model_fields_set]:
            raise section.at("vars", clash[0]).error("is also a field of the case; keep one")
        return CodegenCase(
            id=entry.id,
            name=entry.name or entry.id,
            tags=entry.tags,
            must_pass=entry.must_pass,
            variables=own | {"tags": list(entry.tags)} | entry.vars,
            function=entry.function or self._options.function,
            starter=entry.starter,
            suffix=entry.suffix,
            ordered=entry.ordered,
            columns=self._options.columns,
            compare_as=entry.compare_as,
            pairs=_pairs(entry, section, needs_input=self._options.language != "none"),
            test=entry.test,
            reference=entry.reference,
            place=section,
        )

    def _with_files(self, section: Section) -> Section:
        if not isinstance(section.value, dict):
            return section
        children = {}
        for key in section.value:
            part = section.at(key)
            if part.value is None and key in (*_TEXT, "tags", "vars"):
                continue  # left blank
            value = self._expand(part.value, part, key)
            children[key] = part.node if value == part.value else Node(value, part.node.line)
        value = {key: child.value for key, child in children.items()}
        return replace(section, node=Node(value, section.node.line, children))

    def _expand(self, value: Any, place: Section, key: str) -> Any:
        if isinstance(value, list):
            return [self._expand(each, place, key) for each in value]
        if not isinstance(value, dict):
            return value
        if FILE_KEY not in value:
            return {name: self._expand(each, place, key) for name, each in value.items()}
        if len(value) > 1 or not isinstance(value[FILE_KEY], str):
            raise place.error(f"`{FILE_KEY}` takes a path, with no other key beside it; write it so")
        try:
            return self._load(value[FILE_KEY], place.file, key)
        except (ConfigError, ValueError) as error:
            fix = "" if isinstance(error, ConfigError) else f"; fix the JSON in `{value[FILE_KEY]}`"
            raise place.error(f"{error}{fix}") from error

    def _load(self, name: str, cases_file: str, key: str) -> Any:
        """Looked up beside the cases file, then beside the config."""
        beside = Tree(self._tree.store, posixpath.dirname(cases_file))
        tree = beside if beside.exists(name) else self._tree
        path = tree.locate(name)
        if path not in self._texts:
            if (data := tree.read(name)).startswith(b"PGDMP"):
                raise ConfigError(f"`{name}` is an archive of pg_dump; make a script of it with `pg_restore -f FILE`")
            self._texts[path] = self._database(tree, name, data) if dialect_of_file(data) else decode(data, path)
        text = self._texts[path]
        if key in _HIDDEN:
            self.hidden_files.add(path)
        if isinstance(text, StoredInput):
            if self._options.language != "sql" or key not in ("input", "args", "pairs"):
                raise ConfigError(f"`{name}` is a database, which can only be the `input` of a case in SQL; move it")
            return text
        suffix = "" if key in _TEXT else posixpath.splitext(name)[1].lower()
        if suffix in (".yml", ".yaml"):
            return read_yaml(text.encode(), path).value
        return strict_json.parse(text) if suffix == ".json" else text

    def _database(self, tree: Tree, name: str, data: bytes) -> StoredInput:
        for log in (f"{name}-wal", f"{name}.wal"):
            if tree.exists(log) and tree.read(log):
                raise ConfigError(
                    f"some of the data of `{name}` is in `{log}`; open and close the database to join them"
                )
        return StoredInput(data)


def _pairs(entry: CaseEntry, section: Section, *, needs_input: bool) -> tuple[Pair, ...]:
    given = entry.model_fields_set
    forms = [{"csv_full", "expected_json_out"}, {"input", "args", "expected"}, {"pairs"}]
    if len(used := [min(form & given) for form in forms if form & given]) > 1:
        raise section.at(used[1]).error(f"cannot go with `{used[0]}`; keep one way of giving the input")
    if entry.pairs:
        return tuple(_pair(pair, section.at("pairs", index)) for index, pair in enumerate(entry.pairs))
    if not needs_input and not given & {"input", "args", *forms[0]}:
        return (Pair((), "expected" in given, entry.expected),)
    if given & forms[1]:
        return (_pair(entry, section),)
    if not given & forms[0]:
        return ()
    if entry.csv_full is None and needs_input:
        raise section.error("`csv_full` is missing; add it")
    expected = entry.expected_json_out
    if isinstance(expected, str):
        try:
            expected = strict_json.parse(expected)
        except ValueError as error:
            raise section.at("expected_json_out").error(f"not valid JSON ({error}); fix it") from error
    return (Pair(({"data": entry.csv_full},), entry.expected_json_out is not None, expected),)


def _pair(entry: PairEntry, section: Section) -> Pair:
    if ("input" in entry.model_fields_set) == (entry.args is not None):
        raise section.error("give either `input` or `args`")
    arguments = (entry.input,) if entry.args is None else entry.args
    return Pair(arguments, "expected" in entry.model_fields_set, entry.expected, entry.args is not None)
