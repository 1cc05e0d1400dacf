"""`schema`: the output is valid under a JSON Schema."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ci_eval.config import strict_json
from ci_eval.config.document import read_yaml
from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.suites.codegen.attempt import FULL_MARKS, Attempt, Mark, ValidationStep
from ci_eval.suites.codegen.cases import CodegenCase, Pair
from ci_eval.suites.codegen.runner import CodeRunner
from ci_eval.suites.codegen.scorers.base import Scorer, ScorerOptions, need_input, read_file

_SHOWN = 5
# RFC 3339, which allows fewer forms than Python reads.
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.IGNORECASE)


class SchemaOptions(ScorerOptions):
    """Checks the output against a JSON Schema. A `$ref` must stay inside the schema. These values of `format` are
    checked: `date`, `date-time`, `email`, `ipv4`, `ipv6` and `uuid`."""

    type: Literal["schema"]
    file: str | None = None
    """JSON or YAML. The default is each case's `desired_schema`."""


@dataclass(frozen=True)
class Schema(Scorer):
    options: SchemaOptions
    shared: Section | None

    def basis(self, task: CodegenCase) -> Any:
        need_input(task, "schema")
        schema = self.shared.value if self.shared else task.variables.get("desired_schema")
        try:
            schema = strict_json.parse(schema) if isinstance(schema, str) else schema
        except ValueError as error:
            raise self._place(task).error(f"not valid JSON ({error}); fix it") from error
        if not isinstance(schema, dict):
            raise self._place(task).error("the `schema` scorer needs a JSON Schema here; add one")
        return schema

    def check(self, tasks: list[CodegenCase], runner: CodeRunner) -> None:
        from jsonschema import SchemaError

        for task in {repr(self.basis(task)): task for task in tasks}.values():
            validator = self._validator(task)
            try:
                validator.check_schema(validator.schema)
            except SchemaError as error:
                raise self._place(task).error(f"not a JSON Schema: {error.message:.200}; fix it") from error

    def mark(self, attempt: Attempt) -> Mark:
        from referencing.exceptions import Unresolvable

        validator = self._validator(attempt.task)

        def judge(output: Any, pair: Pair) -> Mark:
            try:
                errors = list(itertools.islice(validator.iter_errors(output), _SHOWN))
            except (Unresolvable, RecursionError) as error:
                problem = f"a `$ref` leads nowhere ({error}); refer only to parts of the same schema"
                raise self._place(attempt.task).error(problem) from error
            places = "; ".join(f"{error.json_path:.200}: {error.message:.200}" for error in errors)
            return Mark.failing(ValidationStep.MATCH, f"it breaks the schema at {places}") if errors else FULL_MARKS

        return attempt.mark_outputs(judge, partial=False)

    def _validator(self, task: CodegenCase) -> Any:
        from jsonschema import FormatChecker
        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry

        # By name, as jsonschema's own list depends on what else is installed.
        formats = FormatChecker(("date", "email", "ipv4", "ipv6", "uuid"))
        formats.checks("date-time", ValueError)(_is_date_time)
        schema = self.basis(task)
        # With a registry of its own, a `$ref` is never fetched from the network.
        return validator_for(schema, Draft202012Validator)(schema, registry=Registry(), format_checker=formats)

    def _place(self, task: CodegenCase) -> Section:
        return self.shared or task.place.at("desired_schema")


def _is_date_time(value: object) -> bool:
    return not isinstance(value, str) or bool(_DATE_TIME.fullmatch(value) and datetime.fromisoformat(value.upper()))


def load(section: Section, tree: Tree) -> Schema:
    options = section.parse(SchemaOptions)
    if options.file is None:
        return Schema(options, None)
    text, path = read_file(section.at("file"), tree), tree.locate(options.file)
    is_json = path.lower().endswith(".json")
    return Schema(options, Section.from_value(text if is_json else read_yaml(text.encode(), path).value, path, 1))
