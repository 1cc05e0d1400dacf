"""Writes a scenario's lines out as a test with a name that says what it does."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from ..state import Place, State, is_cache
from .api import Api
from .assertions import Line
from .expressions import Expr, write_literal
from .names import snake_case
from .scenario_runner import ScenarioRun

_FRESH_STATE = """\
@pytest.fixture{options}
def {label}(monkeypatch):
    owner = importlib.import_module("{module}"){path}
    {change}"""
_COPY = 'monkeypatch.setattr(owner, "{name}", copy.deepcopy(owner.{name}))'
# Code may ask whether the name exists, so `None` will not do. Setting it first has pytest delete it at the end.
_UNSET = 'monkeypatch.setattr(owner, "{name}", None, raising=False)\n    monkeypatch.delattr(owner, "{name}")'
# No fixture can unset a context variable.
_OWN_CONTEXT = """\
def in_own_context(test):
    return lambda: contextvars.copy_context().run(test)"""
_ISOLATED = '''\
def isolated(test):
    """Runs it in an empty folder, and puts standard input back."""

    def run():
        before, stdin = os.getcwd(), sys.stdin
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                test()
            finally:
                os.chdir(before)
                sys.stdin = stdin

    return run'''


def write_test(api: Api, trial: ScenarioRun, lines: Sequence[Line]) -> dict[str, Any]:
    label, case, manner = _name(api, trial)
    name, behaviour = (_as_words(f"test {label} {data} {manner}") for data in (case and f"of {case}", ""))
    code = f"def {name}():\n{textwrap.indent(_join(lines), '    ')}"
    fixtures = fresh_state_fixtures(api.subject.state, trial.changed)
    preamble = [*api.names.imports("\n".join([code, *fixtures.values()])), *fixtures.values()]
    if trial.recording.needs_isolation:
        code, preamble = f"@isolated\n{code}", [*preamble, "import os", "import sys", "import tempfile", _ISOLATED]
    if trial.recording.sets_context:
        code, preamble = f"@in_own_context\n{code}", [*preamble, "import contextvars", _OWN_CONTEXT]
    if fixtures:  # only for this test, as a copy may not do for another, which compares a part of it by identity
        code = f"@pytest.mark.usefixtures({', '.join(map(write_literal, fixtures))})\n{code}"
    return {"name": name, "code": code, "preamble": preamble, "behaviour": behaviour, "case": case}


def fresh_state_fixtures(state: State, changed: Iterable[Place], *, autouse: bool = False) -> dict[str, str]:
    """The source of each, by its name."""
    found: dict[str, str] = {}
    for module, dotted in sorted(each for each in changed if not is_cache(each)):
        *owners, name = dotted.split(".")
        label = "fresh_" + snake_case(dotted.replace("._", "_").replace(".", "_"))
        label += f"_of_{_as_words(module)}" * (label in found)
        found[label] = _FRESH_STATE.format(
            options="(autouse=True)" * autouse,
            label=label,
            module=module,
            path="".join(f".{each}" for each in owners),
            change=(_UNSET if state.starts_unset((module, dotted)) else _COPY).format(name=name),
        )
    return found


def _join(lines: Iterable[Line]) -> str:
    """With a result that is looked at only once folded into its assertion."""
    text = "\n".join(line.text for line in lines)
    once = (
        r"^result = (?P<call>[^\W\d][\w.]*\(.*\))\nassert result(?P<rest> (?:==|is) .*)$(?!\nassert [^\n]*\bresult\b)"
    )
    return re.sub(once, lambda match: f"assert {match['call']}{match['rest']}", text, flags=re.MULTILINE)


def _name(api: Api, trial: ScenarioRun) -> tuple[str, str, str]:
    """What is called, with what data, and how that goes. Tests that differ only in data share the first and last."""
    *earlier, last = trial.scenario.args
    entry = trial.recording.entries[-1]
    label = entry.label if entry and entry.label else snake_case(trial.recording.subject)
    if entry and entry.receiver == "function" and earlier[0].form == "call":
        label = f"{api.entries[earlier[0].value].label}_result"
    given = [(name, arg) for name, arg in zip(last.names, last.args, strict=False) if arg.form != "subject"]
    options = [name for name, _ in given[1:] if entry and (each := entry.parameter(name)) and each.optional]
    words = []
    if options := [name for name in options if name != "*"]:
        words += ["with", "_and_".join(options[:2])]
    if len(earlier) > 1:
        words += ["after", str(earlier[-1].value).rpartition(".")[2]]
    if failure := trial.recording.failure:
        words += ["does_not_raise" if trial.recording.suspect else "raises", snake_case(type(failure.error).__name__)]
    first = trial.scenario.args[0]
    data = given[0][1] if given else first.args[0] if first.args else None
    return label, _as_words(_describe(api, data)) if data else "", " ".join(words)


def _as_words(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def _describe(api: Api, expr: Expr) -> str:
    value = expr.value
    if expr.form == "part" or (expr.form == "call" and expr.args):
        return _describe(api, expr.args[0])
    if expr.form == "call":
        return snake_case(str(value).partition(".")[2 if value[0].islower() and "." in value else 0])
    if expr.form == "code":
        return "function" if value.startswith("lambda") else snake_case(value.partition("(")[0].rpartition(".")[2])
    if expr.form != "literal":
        return expr.form if expr.args else f"empty_{expr.form}"
    if isinstance(value, str):
        words = re.findall(r"[A-Za-z0-9]+", value)[:4]
        blank = "empty_string" if not value else "whitespace" if value.isspace() else "symbols"
        return "_".join(words)[:24] if words else blank
    if type(value) in (int, float):
        return str(value).replace("-", "minus_", 1).replace(".", "_point_")[:24]
    return "bytes" if isinstance(value, bytes) else str(value)
