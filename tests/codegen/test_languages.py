"""TypeScript, JavaScript's warm worker, and the values that programs return."""

import pytest

from tests.codegen.conftest import judged
from tests.support.needs import need_program

pytestmark = pytest.mark.slow(minutes=1)


def test_typescript_is_checked_unless_told_not_to(evaluator_of):
    need_program("npm")
    cases = [
        {"id": "a", "input": [1, 2], "expected": 2},
        {"id": "t", "test": "if (execute([5]) !== 5) throw Error('no');"},
    ]
    right = "enum Nth { Last = -1 }\nexport function execute(xs: number[]): number { return xs.at(Nth.Last)!; }"
    mistyped = right.replace("): number", "): string")
    checked = evaluator_of(cases, language="typescript", returns="value")
    assert [judged(checked, case, f"```ts\n{right}\n```").score for case in "at"] == [1, 1]
    assert judged(checked, "t", right.replace("-1", "1")).score == 0
    assert "TS2322" in judged(checked, "a", mistyped).reason
    lax = evaluator_of(cases, language="typescript", returns="value", compiler_options={"noCheck": True})
    assert judged(lax, "a", mistyped).score == 1


SCRIPTS = [
    "function execute(x) { Array.prototype.seen = (Array.prototype.seen || 0) + 1; count = 1; return [].seen; }",
    "function execute(x) { return typeof count === 'undefined' && !('seen' in []) ? 1 : 0; }",
    "function execute(x) { try { return Buffer.from('a').length; } catch { return 0; } }",
    "const execute = async (x) => { console.log({x}); await null; return x instanceof Array ? 1 : 0; };",
    "function execute(x) { return new Promise((done) => setTimeout(done, 1, 1)); }",
    "module.exports = { execute: (x) => new Set(x).size };",
    "function execute(x) { const end = Date.now() + 700; while (Date.now() < end); return 1; }",
]


@pytest.mark.parametrize("exhaustive", [False, True])
def test_javascript_shares_no_state_and_means_the_same_with_or_without_its_shortcut(evaluator_of, exhaustive):
    need_program("node")
    cases = [{"id": "a", "pairs": [{"input": [n], "expected": 1} for n in range(2)]}]
    evaluator = evaluator_of(cases, language="javascript", returns="value", context={"exhaustive": exhaustive})
    assert [judged(evaluator, "a", script).reason for script in SCRIPTS] == [""] * len(SCRIPTS)
    assert "RangeError" in judged(evaluator, "a", "function execute(x) { return execute(x); }").reason


LOST_IN_JSON = [
    *((None, each) for each in ("undefined", "Promise.resolve()", "new Date('never')")),
    *(([None], each) for each in ("[undefined]", "new Array(1)")),
    *(({}, each) for each in ("new Error('no')", "/a/", "new WeakMap()", "[].values()", "new (class { #x = 1 })()")),
    ([{}], "[1].map(async (x) => x)"),
    ({"a": {}}, "({a: new TypeError()})"),
    ({"1": 2}, "new Map([[1, 1], ['1', 2]])"),
]
KEPT_IN_JSON = [
    (None, "null"),
    ({}, "({optional: undefined})"),
    ({}, "Object.create(null)"),
    ({"x": 1}, "new (class { x = 1 })()"),
    ([1, 2], "Int32Array.of(1, 2)"),
    ({"a": ["1970-01-01T00:00:00.000Z"]}, "new Map([['a', new Set([new Date(0)])]])"),
]


def test_javascript_values_that_json_would_lose_are_no_answer(evaluator_of):
    need_program("node")
    rows = [*LOST_IN_JSON, *KEPT_IN_JSON]
    cases = [{"id": str(n), "input": 0, "expected": expected} for n, (expected, _) in enumerate(rows)]
    evaluator = evaluator_of(cases, language="javascript", returns="value")
    reasons = [judged(evaluator, str(n), f"const execute = () => {code};").reason for n, (_, code) in enumerate(rows)]
    assert all("not serialisable" in reason for reason in reasons[: len(LOST_IN_JSON)]), reasons
    assert reasons[len(LOST_IN_JSON) :] == [""] * len(KEPT_IN_JSON)


VALUES = {
    "frame.total.sum()": 6,
    "frame.total.mean()": 2,
    "frame.total.to_numpy().reshape(1, 3)": [[1, 2, 3]],
    "frame[frame.total > 2]": [{"town": "a", "total": 3}],
    "frame.total.sort_values(ascending=False)": [3, 2, 1],
    "frame.groupby('town').total.sum()": {"a": 4, "b": 2},
    "frame.groupby('town').sum()": [{"town": "a", "total": 4}, {"town": "b", "total": 2}],
    "frame.town.unique()": ["a", "b"],
    "frame.total.shift().tolist()": [None, 1, 2],
    "{frame.total.max(): (frame.total > 0).all()}": {"3": True},
    "pandas.to_datetime(['2024-01-31', None]).to_numpy()": ["2024-01-31T00:00:00", None],
    "[datetime.date(2024, 1, 31), datetime.timedelta(minutes=1), decimal.Decimal('1.10')]": ["2024-01-31", 60, 1.1],
    "{10, 9, 'a'}": [9, 10, "a"],
    "dataclasses.make_dataclass('P', ['x'])({b'a'})": {"x": ["61"]},
}


def test_values_come_back_in_their_documented_form(evaluator_of):
    case = {"id": "a", "input": {"town": [*"aba"], "total": [1, 2, 3]}, "expected": VALUES}
    program = "import dataclasses, datetime, decimal, pandas\ndef execute(data):\n    frame = pandas.DataFrame(data)\n"
    program += f"    return {{{', '.join(f'{each!r}: {each}' for each in VALUES)}}}"
    assert judged(evaluator_of([case], returns="value", packages=["pandas"], timeout=60), "a", program).reason == ""
