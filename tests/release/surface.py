"""Lists all that a program or a workflow can rely on, one line for each. As a script it prints them."""

import inspect
import re
from pathlib import Path

import typer
import yaml

import ci_eval
from ci_eval import errors
from ci_eval.cli.app import build_app
from ci_eval.cli.schemas import config_schema, report_schema
from ci_eval.study.design import StudyOptions


def list_surface():
    action = yaml.safe_load(Path(ci_eval.__file__).parent.with_name("action.yml").read_text())
    lines = {f"action {part} {name}" for part in ("inputs", "outputs") for name in action[part]}
    lines |= set(_commands("ci-eval", typer.main.get_command(build_app())))
    schemas = {"config": config_schema(), "report": report_schema(), "study": StudyOptions.model_json_schema()}
    for name, schema in schemas.items():
        lines |= set(_keys(f"{name} ", schema, schema["$defs"]))
    lines |= {f"python {name}" for name in ci_eval.__all__}
    lines |= {f"python evaluate_codegen {name}" for name in inspect.signature(ci_eval.evaluate_codegen).parameters}
    for name, value in vars(errors).items():
        if name.startswith("EXIT_"):
            lines.add(f"python errors.{name} = {value}")
        elif isinstance(value, type):
            lines |= {f"python errors.{name}({each.__name__}) exits {value.exit_code}" for each in value.__mro__[1:-2]}
    return sorted(lines)


def _commands(path, command):
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        names = [f"argument {arguments.index(parameter)}"] if parameter in arguments else parameter.opts
        usage, _ = parameter.get_help_record(typer.Context(command)) or ("", "")
        choices = re.search(r"(\w+(\|\w+)+)", usage)
        for name in (*names, *parameter.secondary_opts):
            yield f"{path} {name}"
            yield from (f"{path} {name} {choice}" for choice in (choices[1].split("|") if choices else ()))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)


def _keys(path, schema, definitions, seen=()):
    if not isinstance(schema, dict) or schema.get("$ref") in seen:
        return
    if reference := schema.get("$ref"):
        yield from _keys(path, definitions[reference.rpartition("/")[2]], definitions, (*seen, reference))
    yield from (f"{path} = {value}" for value in schema.get("enum", [schema["const"]] if "const" in schema else []))
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _keys(f"{path}.{name}", inner, definitions, seen)
    for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        yield from _keys(path, inner, definitions, seen)
    for choice in schema.get("allOf", ()):
        [chosen] = choice["if"]["properties"].values()
        yield from _keys(f"{path}<{chosen['const']}>", choice["then"], definitions, seen)
    yield from _keys(f"{path}.*", schema.get("additionalProperties"), definitions, seen)


if __name__ == "__main__":
    print("\n".join(list_surface()))
