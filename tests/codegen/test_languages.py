"""SQL, shell, TypeScript, JavaScript's warm worker, and the values that programs return."""

import pytest

from ci_eval.errors import ConfigError
from ci_eval.models.base import Reply
from tests.support.needs import need_program

pytestmark = pytest.mark.slow(minutes=1)

SHOP = """
CREATE TABLE orders (town TEXT, total REAL);
INSERT INTO orders VALUES ('Vale', 0.1), ('Hill', 5), ('Vale', 0.2);
"""
TOTALS = "SELECT town, SUM(total) FROM orders GROUP BY town"


def judged(evaluator, case, reply):
    return evaluator.judge(case, [Reply(text=reply)])


@pytest.fixture(scope="module")
def sql(evaluator_of):
    rows = {"id": "rows", "input": SHOP, "expected": [["Vale", 0.3], ["Hill", 5]]}
    ranked = {"id": "ranked", "input": SHOP, "reference": f"{TOTALS} ORDER BY 2"}
    inner = {"id": "inner", "input": SHOP, "reference": f"SELECT * FROM ({TOTALS} ORDER BY 2)"}
    return evaluator_of([rows, ranked, inner, rows | {"id": "told", "ordered": True}], language="sql")


@pytest.mark.parametrize(
    "reply",
    [
        TOTALS,
        f"Select the towns like this:\n```sql\n{TOTALS};\n```\nIt gives:\n```\nHill|5\n```",
        f"Sure. {TOTALS};\nThis query adds up each town.",
        f"Use `{TOTALS}` for that.",
        f"{TOTALS}\n\nThis sums the totals.",
        f"<think>SELECT 1;</think>```\nwith t as ({TOTALS}) select * from t -- it's; done\n```",
        f"```sql\nSELECT town FROM orders\n```\nNo, better:\n```sql\n{TOTALS}\n```",
        f'{{"sql": "{TOTALS}"}}',
    ],
)
def test_a_right_query_is_found_and_passes_in_any_order_of_rows(sql, reply):
    assert judged(sql, "rows", reply).reason == ""


@pytest.mark.parametrize(
    ("case", "reply", "reason"),
    [
        ("rows", "SELECT SUM(total), town FROM orders GROUP BY town", "expected"),
        ("rows", f"{TOTALS} UNION ALL {TOTALS}", "unexpected"),
        ("rows", "SELECT city FROM orders", "no such column: city"),
        ("rows", "DELETE FROM orders RETURNING *", "readonly"),
        ("rows", f"DROP TABLE orders; {TOTALS}", "one statement"),
        ("rows", "That is not in the database.", "no code to run"),
        ("ranked", f"{TOTALS} ORDER BY 2 DESC", 'row 1, column 1: expected "Vale"'),
        ("ranked", f"{TOTALS} ORDER BY SUM(total)", ""),
        ("inner", f"{TOTALS} ORDER BY 2 DESC", ""),
        ("told", f"{TOTALS} ORDER BY town", 'row 1, column 1: expected "Vale"'),
    ],
)
def test_a_query_is_judged_by_its_rows(sql, case, reply, reason):
    result = judged(sql, case, reply)
    assert (reason in result.reason, result.score) == (True, not reason)


@pytest.mark.parametrize(
    ("language", "case", "message"),
    [
        ("sql", {"input": "CREATE TABEL t (a)", "expected": []}, "the input of `a` cannot be used.*TABEL"),
        ("sql", {"input": SHOP, "reference": "SELECT nope"}, "reference: gives no expected value.*nope"),
        ("sql", {"input": SHOP, "expected": [42]}, r"each as a list"),
        ("sql", {"input": SHOP}, "or a `reference`"),
        ("bash", {"input": {"files": {"../a": ""}}, "expected": ""}, "no plain relative path"),
        ("bash", {"input": "", "expected": {"stdot": ""}}, "did you mean `stdout`"),
        ("bash", {"input": "", "expected": {}}, "says nothing"),
    ],
)
def test_a_flawed_case_is_refused_before_any_call(evaluator_of, language, case, message):
    with pytest.raises(ConfigError, match=message):
        evaluator_of([{"id": "a", **case}], language=language)


@pytest.fixture(scope="module")
def bash(evaluator_of):
    files = {"files": {"a.log": "1\n", "keep/b.txt": "2\n"}}
    cases = [
        {"id": "count", "input": "b\na\nb\n", "expected": "2"},
        {"id": "args", "args": ["a b", 7], "expected": {"stdout": "7", "status": 3}},
        {"id": "move", "input": files, "expected": {"files": {"a.log": None, "old/a.log": "1"}}},
        {"id": "like", "input": files, "reference": "mkdir old && mv *.log old"},
    ]
    return evaluator_of(cases, language="bash")


@pytest.mark.parametrize(
    ("case", "reply", "score"),
    [
        ("count", "sort -u | wc -l", 1),
        ("count", "Run `sort -u | wc -l` on it.", 1),
        ("count", "```bash\nsleep 600 &\nsort -u | wc -l\n```\nCall it so:\n```bash\n./count.sh < file\n```", 1),
        ("count", "wc -l", 0),
        ("args", 'echo "$2"; exit 3', 1),
        ("args", 'echo "$2"', 0),
        *[(case, "mkdir -p old; mv a.log old/", 1) for case in ("move", "like")],
        *[(case, "mkdir -p old; cp a.log old/", 0) for case in ("move", "like")],
        *[(case, "mkdir -p old; mv a.log old/; rm -r keep", 0) for case in ("move", "like")],
    ],
)
def test_a_script_is_judged_by_its_output_and_the_files_that_it_leaves(bash, case, reply, score):
    assert judged(bash, case, reply).score == score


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
