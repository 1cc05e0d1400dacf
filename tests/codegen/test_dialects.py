"""PostgreSQL and DuckDB, on the real engines."""

import pytest

from tests.codegen.conftest import flaws_of, judged

pytestmark = pytest.mark.slow(minutes=1)

SHOP = """
CREATE TABLE orders (town text, total numeric(8, 2), placed date, paid boolean, share real);
INSERT INTO orders VALUES ('Vale', 0.10, '2024-01-31', true, 1.1), ('Hill', 5, '2024-02-01', false, NULL),
  ('Dale', 5, '2024-02-01', false, NULL);
CREATE TABLE log AS SELECT now() AS loaded;
CREATE SEQUENCE numbers;
"""
PG_DUMP = r"""--
-- PostgreSQL database dump; it's from version 17
--
\restrict abc
SET transaction_timeout = 0;
SELECT pg_catalog.set_config('search_path', '', false);
DROP DATABASE shop;
CREATE DATABASE shop WITH TEMPLATE = template0 ENCODING = 'UTF8' LOCALE = 'en_US.UTF-8';
ALTER DATABASE shop OWNER TO "app owner";
ALTER DATABASE shop SET search_path TO 'sales';
\connect shop
BEGIN;
ALTER TABLE ONLY sales.notes DROP CONSTRAINT notes_pkey;
DROP TABLE sales.notes;
CREATE SCHEMA sales;
CREATE EXTENSION IF NOT EXISTS pg_trgm WITH SCHEMA sales;
-- Name: notes; Type: TABLE
CREATE TABLE sales.notes (body text);
ALTER TABLE sales.notes OWNER TO "app owner";
ALTER TABLE sales.notes ENABLE ROW LEVEL SECURITY;
COPY sales.notes (body) FROM stdin;
it's café\ttab
DROP DATABASE shop;
\N
\.
CREATE FUNCTION sales.f() RETURNS int LANGUAGE sql AS $$ SELECT 1 /* it's */ $$;
INSERT INTO sales.notes VALUES ('
DROP DATABASE shop;');
GRANT SELECT ON TABLE sales.notes TO analyst;
COMMIT;
\unrestrict abc
"""
CASES = [
    {"id": "forms", "input": SHOP, "expected": [["Vale", 0.1, "2024-01-31", True, 1.1]]},
    {"id": "tied", "input": SHOP, "reference": "SELECT town FROM orders ORDER BY total DESC NULLS LAST"},
    {"id": "clock", "input": SHOP, "reference": "SELECT loaded, current_date FROM log"},
    {"id": "broken", "input": f"{SHOP}INSERT INTO nowhere VALUES (1);", "expected": [[1]]},
]
FORMS = "SELECT * FROM orders WHERE town ILIKE 'v%' AND placed < '2024-02-01'::date"
SHARED = [
    ("forms", FORMS, ""),
    ("forms", "SELECT * FROM orders GROUP BY town", "GROUP BY clause"),
    ("forms", "DELETE FROM orders RETURNING *", "query"),
    ("forms", "SELECT 1; DROP TABLE orders", "did not run"),
    ("forms", "SELECT nextval('numbers')", "did not run"),
    ("forms", f"{FORMS} AND paid", ""),
    ("tied", "SELECT town FROM orders ORDER BY total DESC, town", ""),
    ("tied", "SELECT town FROM orders ORDER BY total DESC, town DESC", ""),
    ("tied", "SELECT town FROM orders ORDER BY total", "row"),
    ("clock", "SELECT max(loaded), now()::date FROM log", ""),
]


def check(evaluator, rows):
    results = [judged(evaluator, case, f"```sql\n{query}\n```") for case, query, _ in rows]
    wrong = [
        (query, result.reason)
        for (_, query, reason), result in zip(rows, results, strict=True)
        if reason not in result.reason or result.score != (not reason)
    ]
    assert wrong == []
    assert {case: "nowhere" in reason for case, reason in flaws_of(evaluator).items()} == {"broken": True}


@pytest.mark.docker
def test_postgresql(evaluator_of):
    dump = {
        "id": "dump",
        "input": PG_DUMP,
        "expected": [["it's café\ttab"], ["DROP DATABASE shop;"], [None], ["\nDROP DATABASE shop;"]],
    }
    unended = {"id": "unended", "input": "CREATE TABLE t (a int);\nCOPY t FROM stdin;\n7\n\\.", "expected": [[7]]}
    evaluator = evaluator_of([*CASES, dump, unended], kind="docker", language="sql", dialect="postgresql", timeout=1)
    assert judged(evaluator, "unended", "SELECT a FROM t").score == 1
    own = [
        ("forms", "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone", "PostgreSQL says"),
        ("forms", "SELECT set_config('transaction_read_only', 'off', false)", "PostgreSQL says"),
        ("forms", "SELECT pg_read_file('password')", "permission denied"),
        ("forms", "SELECT set_config('search_path', 'nowhere', false)", "expected"),
        ("forms", "SELECT 'NaN'::numeric, '::1'::inet, '{\"a\": 1}'::jsonb, ARRAY[1], interval '1 day'", '"NaN"'),
        ("forms", "SELECT strftime('%Y', placed) FROM orders", "does not exist"),
        ("dump", "SELECT body FROM notes", ""),
        ("forms", "SELECT count(*) FROM (SELECT generate_series(1, 1e12)) endless", "timed out"),
    ]
    check(evaluator, [*own, *SHARED])


def test_duckdb(evaluator_of):
    evaluator = evaluator_of(CASES, language="sql", dialect="duckdb", timeout=5)
    own = [
        ("forms", "FROM orders QUALIFY row_number() OVER (ORDER BY total) = 1", ""),
        ("forms", "PIVOT orders ON town USING sum(total)", "expected"),
        ("forms", "CREATE TEMP TABLE orders AS SELECT 1", "not a query"),
        ("forms", "SELECT * FROM glob('*')", "disabled"),
    ]
    check(evaluator, [*own, *SHARED])
