"""Writes a scenario's lines out as a test with a name that says what it does."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from ..state import Place
from .api import Api
from .expressions import Expr
from .names import snake_case
from .observing import Line
from .trials import ScenarioRun

_FRESH_STATE = """\
@pytest.fixture(autouse=True)
def fresh_{label}(monkeypatch):
    owner = importlib.import_module("{module}"){path}
    monkeypatch.setattr(owner, "{name}", copy.deepcopy(getattr(owner, "{name}", None)), raising=False)"""


def write_test(api: Api, trial: ScenarioRun, lines: Sequence[Line]) -> dict[str, Any]:
    name = _name(api, trial)
    code = f"def {name}():\n{textwrap.indent(_join(lines), '    ')}"
    fixtures = [_fixture(place) for place in sorted(trial.changed) if not re.search("cache|memo", place[1], re.I)]
    return {"name": name, "code": code, "preamble": [*api.names.imports("\n".join([code, *fixtures])), *fixtures]}


def _join(lines: Iterable[Line]) -> str:
    """With a result that is looked at only once folded into its assertion."""
    text = "\n".join(line.text for line in lines)
    once = (
        r"^result = (?P<call>[^\W\d][\w.]*\(.*\))\nassert result(?P<rest> (?:==|is) .*)$(?!\nassert [^\n]*\bresult\b)"
    )
    return re.sub(once, lambda match: f"assert {match['call']}{match['rest']}", text, flags=re.MULTILINE)


def _fixture(place: Place) -> str:
    module, dotted = place
    *owners, name = dotted.split(".")
    label = snake_case(dotted.replace("._", "_").replace(".", "_"))
    return _FRESH_STATE.format(label=label, module=module, path="".join(f".{each}" for each in owners), name=name)


def _name(api: Api, trial: ScenarioRun) -> str:
    *earlier, last = trial.scenario.args
    entry = api.entries.get(last.value)
    label = entry.label if entry else "value"
    if entry and entry.receiver == "function":
        label = f"{api.entries[earlier[0].value].label}_result"
    given = [(name, arg) for name, arg in zip(last.names, last.args, strict=True) if arg.form != "subject"]
    options = [name for name, _ in given[1:] if entry and (each := entry.parameter(name)) and each.optional]
    words = [label]
    if given:
        words += ["of", _describe(api, given[0][1])]
    elif earlier and earlier[0].args:
        words += ["of", _describe(api, earlier[0].args[0])]
    if options := [name for name in options if name != "*"]:
        words += ["with", "_and_".join(options[:2])]
    if len(earlier) > 1:
        words += ["after", str(earlier[-1].value).rpartition(".")[2]]
    if failure := trial.show.failure:
        words += ["does_not_raise" if trial.show.suspect else "raises", snake_case(type(failure.error).__name__)]
    return "test_" + re.sub(r"[^a-z0-9]+", "_", "_".join(words).lower()).strip("_")


def _describe(api: Api, expr: Expr) -> str:
    value = expr.value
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
