"""Queries on SQLite, and the comparison of rows that every dialect shares."""

import sqlite3
from contextlib import closing

import pytest

from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.languages.sql.replies import find_query
from tests.codegen.conftest import flaws_of, judged

SHOP = """
CREATE TABLE orders (town TEXT, total REAL);
INSERT INTO orders VALUES ('Vale', 0.1), ('Hill', 5), ('Vale', 0.2);
CREATE TABLE people (name TEXT, age INTEGER);
INSERT INTO people VALUES ('a', 30), ('b', 30), ('c', 20), ('d', NULL), ('e', 20), ('f', 10), ('g', NULL);
CREATE TABLE log (at DEFAULT (strftime('%f', 'now') || random()), raw DEFAULT (CAST(x'636166e9' AS TEXT)));
INSERT INTO log DEFAULT VALUES;
"""
TOTALS = "SELECT town, SUM(total) FROM orders GROUP BY town"
INDEX = "```sql\nCREATE INDEX i ON orders (town);\n```"
PEOPLE = "SELECT name FROM people"
REFERENCES = {
    "ranked": f"{TOTALS} ORDER BY 2",
    "inner": f"SELECT * FROM ({TOTALS} ORDER BY 2)",
    "tied": f"{PEOPLE} ORDER BY age DESC; -- oldest first",
    "top": f"{PEOPLE} ORDER BY age DESC LIMIT 1",
    "page": f"{PEOPLE} ORDER BY age DESC LIMIT 2 OFFSET 1",
    "loaded": "SELECT * FROM log",
}


@pytest.mark.parametrize(
    "reply",
    [
        TOTALS,
        f"Select the towns like this:\n```sql\n{TOTALS};\n```\nIt gives:\n```\nHill|5\n```",
        f"Sure. {TOTALS};\nThis query adds up each town.",
        f"Use `{TOTALS}` for that.",
        f"{TOTALS}\n\nThis sums the totals.",
        f"The query is {TOTALS}. It adds up each town.",
        f"<think>SELECT 1;</think>```\n{TOTALS}\n```",
        f"```sql\nSELECT town FROM orders\n```\nNo, better:\n```sql\n{TOTALS}\n```",
        f'{{"sql": "{TOTALS}"}}',
        f"You can use a SELECT statement with GROUP BY:\n\n{TOTALS}",
        f"We SELECT the town from orders, and add up the rest\n{TOTALS};",
        f"SELECT is what we need here\n{TOTALS}",
        f"A `SELECT` with `SUM` will do: {TOTALS}",
        f"Rather than `SELECT * FROM orders`, here's one that groups:\n{TOTALS}",
        f"{TOTALS}\n\nThe SELECT reads from orders once.",
        f"SQLQuery: {TOTALS}",
        f"SQLQuery: {TOTALS.lower()}\nSQLResult: [('Hill', 5)]\nAnswer: Hill",
        f'Question: Which towns?\nSQLQuery: "{TOTALS}"\nSQLResult: none',
        f"```sql\nSQLQuery: {TOTALS}\n```",
        f"SQLQuery: ```sql\n{TOTALS}\n```",
        f"```sql\n{TOTALS};\n```\nFor speed:\n{INDEX}",
        f"{TOTALS};\n\nThis would help too:\n{INDEX}",
        f"{INDEX}\nThen:\n```sql\n{TOTALS}\n```\n```sql\nEXPLAIN {TOTALS}\n```",
        f"```sql\n{TOTALS}\n```\nTo check the data first:\n```sql\nSELECT * FROM orders\n```",
    ],
)
def test_the_query_is_found(reply):
    assert find_query(reply).strip("; \n").lower() == TOTALS.lower()


@pytest.mark.parametrize(
    "query",
    [
        "WITH t AS (\nSELECT 1 AS a\n)\nSELECT a FROM t",
        "SELECT 1\nUNION\nSELECT a FROM t",
        "SELECT (\nSELECT max(a) FROM t\n), 100. * 2, 'Mr. X: y', a::text",
        "SELECT query, a FROM t -- it's here. See:\nWHERE a = 1",
        "select a\nfrom t\nwhere b in (select b from u)",
        "FROM t SELECT a",
        "INSERT INTO t\nSELECT a FROM u",
    ],
)
def test_a_bare_statement_stays_whole(query):
    assert find_query(query) == f"{query}\n"


@pytest.fixture(scope="module")
def sql(evaluator_of):
    rows = {"id": "rows", "expected": [["Vale", 0.3], ["Hill", 5]]}
    cases = [rows, rows | {"id": "told", "ordered": True}, {"id": "none", "expected": []}]
    cases += [{"id": name, "reference": query} for name, query in REFERENCES.items()]
    cases += [
        {"id": "any-top", "reference": f"{PEOPLE} ORDER BY age DESC LIMIT 3", "ordered": False},
        {"id": "stated", "reference": f"{PEOPLE} WHERE age = 30 ORDER BY age", "expected": [["b"], ["a"]]},
        {"id": "spider", "reference": "SELECT DISTINCT name, age FROM people ORDER BY age", "compare_as": "spider"},
        {"id": "bird", "reference": "SELECT town, 1 FROM orders ORDER BY 1", "compare_as": "bird"},
    ]
    return evaluator_of([case | {"input": SHOP} for case in cases], language="sql", timeout=1)


@pytest.mark.parametrize(
    ("case", "reply", "reason"),
    [
        ("rows", TOTALS, ""),
        ("rows", "SELECT SUM(total), town FROM orders GROUP BY town", "expected"),
        ("rows", f"{TOTALS} UNION ALL {TOTALS}", "unexpected"),
        ("rows", "SELECT city FROM orders", "no such column: city"),
        ("rows", "PRAGMA query_only = OFF", "not authorized"),
        ("rows", "DELETE FROM orders RETURNING *", "readonly"),
        ("rows", "ATTACH 'other.db' AS other", "not authorized"),
        ("rows", f"DROP TABLE orders; {TOTALS}", "SQLite says"),
        ("rows", "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n", "timed out"),
        ("rows", f"{TOTALS} HAVING (SELECT count(*) FROM pragma_table_info('orders'))", ""),
        ("rows", "That is not in the database.", "no code to run"),
        ("none", "SELECT 1 WHERE 0", ""),
        ("ranked", f"{TOTALS} ORDER BY 2 DESC", 'row 1, column 1: expected "Vale"'),
        ("ranked", f"{TOTALS} ORDER BY SUM(total)", ""),
        ("inner", f"{TOTALS} ORDER BY 2 DESC", ""),
        ("told", f"{TOTALS} ORDER BY town", 'row 1, column 1: expected "Vale"'),
        ("tied", f"{PEOPLE} ORDER BY age DESC, name DESC", ""),
        ("tied", f"{PEOPLE} ORDER BY age DESC, name", ""),
        ("tied", f"{PEOPLE} ORDER BY name", "row 4"),
        ("top", "SELECT 'b'", ""),
        ("top", "SELECT 'c'", "expected"),
        ("top", "VALUES ('a'), ('b')", "unexpected"),
        ("page", "VALUES ('a'), ('e')", ""),
        ("page", "VALUES ('e'), ('a')", "expected"),
        ("page", "VALUES ('a'), ('b')", "row 2"),
        ("any-top", "VALUES ('e'), ('b'), ('a')", ""),
        ("any-top", "VALUES ('e'), ('c'), ('a')", "expected"),
        ("stated", "VALUES ('a'), ('b')", ""),
        ("loaded", "SELECT at, raw FROM log", ""),
        ("loaded", "SELECT at, 'caf' FROM log", "column 2"),
        ("spider", "SELECT age, name FROM people ORDER BY age", ""),
        ("spider", "SELECT age, name FROM people ORDER BY age, name DESC", "expected"),
        ("bird", "SELECT DISTINCT town, 1.0 FROM orders ORDER BY 1 DESC", ""),
        ("bird", "SELECT 1, town FROM orders", "expected"),
    ],
)
def test_a_query_is_judged_by_its_rows(sql, case, reply, reason):
    result = judged(sql, case, reply)
    assert (reason in result.reason, result.score) == (True, not reason), result.reason


NUMBERS = [
    ("1700000000, 0.5", "1700000001, 0.5", False),
    ("1700000000.0", "1700000001.0", False),
    ("1700000000000000.0", "1700000000000001", False),
    ("12345678.91", "12345678.90", False),
    ("12345678901.1 + 0.2", "12345678901.31", False),
    ("12345.67891", "12345.67892", False),
    ("1e-15", "0", False),
    ("1 / 3.0", "0.3333", False),
    ("3", "(0.1 + 0.2) * 10", True),
    ("(0.1 + 0.2) * 10", "3", True),
    ("0.1 + 0.2, 0.3", "0.3, 0.1 + 0.2", True),
    ("0, 1", "0.1 + 0.2 - 0.3, 1", True),
    ("0.1", "1000000.1 - 1000000", True),
    ("100.0 * 1 / 3", "1 / 3.0 * 100", True),
    ("1e999", "9e999", True),
]


def test_numbers_may_differ_by_rounding_and_by_nothing_else(evaluator_of):
    cases = [{"id": str(n), "input": "", "reference": f"SELECT {gold}"} for n, (gold, *_) in enumerate(NUMBERS)]
    evaluator = evaluator_of(cases, language="sql")
    found = [(*row[:2], judged(evaluator, str(n), f"SELECT {row[1]}").score == 1) for n, row in enumerate(NUMBERS)]
    assert (found, evaluator.notes) == (NUMBERS, [])


def test_columns_may_come_in_any_order_but_the_same_in_each_row(evaluator_of):
    flags = [[int(column <= row) for column in range(12)] for row in range(-1, 12)]
    cases = [
        {"id": "flags", "input": "", "expected": flags},
        {"id": "a", "input": "", "expected": [[1, 2, "x"], [2, 3, "y"], [3, 1, "z"]]},
        {"id": "top", "input": SHOP, "reference": "SELECT name, age FROM people ORDER BY age DESC LIMIT 1"},
    ]
    evaluator = evaluator_of(cases, language="sql", columns="any")
    rows = ["('z', 1, 3), ('x', 2, 1), ('y', 3, 2)", "(2, 1, 'x'), (2, 3, 'y'), (3, 1, 'z')", "(1, 2), (2, 3), (3, 1)"]
    assert [judged(evaluator, "a", f"VALUES {each}").score for each in rows] == [1, 0, 0]
    assert judged(evaluator, "top", "SELECT 30, 'b'").score == 1
    assert judged(evaluator, "flags", "VALUES " + ", ".join(str(tuple(row[::-1])) for row in flags)).score == 1


DUMP = r"""
.dbconfig defensive off
.mode column
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a TEXT);
CREATE TABLE sqlite_sequence(name,seq);
INSERT INTO t VALUES(1,unistr('a\u000ab')), (2, 'x;
.read y');
DELETE FROM sqlite_sequence;
COMMIT;
"""


def test_a_database_comes_as_its_file_or_as_a_dump(evaluator_of, suite_of, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop")) as database:
        database.executescript(f"PRAGMA journal_mode = WAL; {SHOP}")
    files = {"shop.sqlite": (tmp_path / "shop").read_bytes(), "dump.sql": DUMP.replace("\n", "\r\n").encode("utf-16")}
    files["cut.db"] = files["shop.sqlite"][:200]
    cases = [
        *({"id": name, "input": {"$file": "shop.sqlite"}, "reference": query} for name, query in REFERENCES.items()),
        {"id": "dump", "input": {"$file": "dump.sql"}, "expected": [["a\nb"], ["x;\n.read y"]]},
        {"id": "cut", "input": {"$file": "cut.db"}, "expected": [[1]]},
        {"id": "csv", "input": ".import a.csv t", "expected": [[1]]},
    ]
    evaluator = evaluator_of(cases, files=files, language="sql")
    assert judged(evaluator, "dump", "SELECT a FROM t").reason == judged(evaluator, "top", "SELECT 'b'").reason == ""
    assert "readonly" in judged(evaluator, "top", "DELETE FROM people").reason
    flaws = flaws_of(evaluator)
    assert (list(flaws), "malformed" in flaws["cut"], "`.import a.csv t`" in flaws["csv"]) == (
        ["cut", "csv"],
        True,
        True,
    )

    def fingerprint(data):
        return suite_of({"cases.json": cases[:1], "shop.sqlite": data}, language="sql").yardstick

    assert fingerprint(files["shop.sqlite"]) != fingerprint(files["shop.sqlite"].replace(b"Vale", b"Dale"))


@pytest.mark.parametrize(
    ("case", "settings", "message"),
    [
        ({"input": SHOP, "expected": [42]}, {}, "each as a list"),
        ({"input": SHOP}, {}, "or a `reference`"),
        ({"input": "a.db", "expected": []}, {}, r"write it as \{\$file: a.db\}"),
        ({"input": {"$file": "a.db"}, "expected": []}, {"dialect": "duckdb"}, "set `dialect: sqlite`"),
        ({"input": {"$file": "open.db"}, "expected": []}, {}, "is in `open.db-wal`"),
        ({"input": "", "expected": [], "vars": {"a": {"$file": "a.db"}}}, {}, "can only be the `input`"),
        ({"input": "", "expected": []}, {"language": "bash", "columns": "any"}, "no effect with `language: bash`"),
    ],
)
def test_a_case_of_the_wrong_shape_is_refused(suite_of, case, settings, message):
    files = {"a.db": b"SQLite format 3\0", "open.db": b"SQLite format 3\0", "open.db-wal": b"rows"}
    with pytest.raises(ConfigError, match=message):
        suite_of({"cases.json": [{"id": "a", **case}], **files}, **{"language": "sql", **settings})
