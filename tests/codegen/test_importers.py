"""Tasks of our own, in each format that can be imported."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest
import yaml

from ci_eval.config.prompts import PromptTemplate
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.models.base import Reply
from ci_eval.results import read_report
from ci_eval.suites.codegen.case_files import read_entries
from ci_eval.suites.codegen.importers.promptfoo_models import convert_provider
from ci_eval.suites.importing import import_file
from tests.support.cli import ci_eval
from tests.support.needs import need_program
from tests.support.repos import write_files

TASK = {
    "task_id": "Own/0",
    "prompt": 'def half(n):\n    return n / 2\n\n\ndef solution(n):\n    """Undo half."""\n',
    "entry_point": "solution",
    "canonical_solution": "    return n * 2\n",
    "test": "METADATA = {}\n\ndef check(candidate):\n    assert half(candidate(3)) == 3\n",
}


def imported(folder, format_name, *tasks):
    write_files(folder, {"t.jsonl": "\n".join(map(json.dumps, tasks)).encode()})
    messages = import_file(format_name, folder / "t.jsonl", folder / "cases.jsonl")
    return [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()], " ".join(messages)


def scores(evaluator, *replies):
    return [evaluator.judge(evaluator.cases[0].id, [Reply(text=each)]).score for each in replies]


def test_imported_tasks_run_against_their_solutions(tmp_path):
    tasks = [TASK, TASK | {"task_id": 1, "canonical_solution": "    return n\n"}, TASK | {"task_id": 2}]
    del tasks[2]["canonical_solution"]
    suites = {"s": {"kind": "codegen", "model": "m", "cases": "cases.jsonl"}}
    config = {"sandbox": {"kind": "process"}, "models": {"m": {"provider": "ngram"}}, "suites": suites}
    write_files(tmp_path, {"tasks.gz": gzip.compress("\n".join(map(json.dumps, tasks)).encode())})
    write_files(tmp_path, {"ci-eval.yml": json.dumps(config)})
    assert ci_eval(tmp_path, "import", "humaneval", "tasks.gz", "--out", "cases.jsonl").code == 0
    assert "exists" in ci_eval(tmp_path, "import", "humaneval", "tasks.gz", "--out", "cases.jsonl").err
    ci_eval(tmp_path, "run", "--reference")
    (suite,) = read_report(tmp_path / "ci-eval-out/report.json").suites
    assert {case.id: case.head.outcome for case in suite.cases} == {"Own/0": "passed", "1": "failed", "2": "skipped"}


def test_an_infilling_task_keeps_its_suffix_and_an_mbpp_task_its_set_up(tmp_path, evaluator_of):
    gap = TASK | {
        "prompt": TASK["prompt"] + "    twice = n",
        "suffix": "\n    return twice\n",
        "canonical_solution": " * 2",
    }
    (filling,), _ = imported(tmp_path / "a", "humaneval", gap)
    task = {
        "task_id": 7.0,
        "text": "Undo it.",
        "code": "def test_undo(x):\r\n  return -x",
        "test_setup_code": "one = 1",
    }
    task |= {"test_list": ["assert abs(test_undo(one)) == 1", "assert test_undo(2) == -2"], "harder": ["assert 0"]}
    (plain,), message = imported(tmp_path / "b", "mbpp", task)
    assert (plain["function"], "harder" in message) == ("test_undo", True)
    evaluator = evaluator_of([filling, plain])
    whole = "```python\ndef solution(n):\n    return n + n\n```"
    assert scores(evaluator, " * 2", "```\n + n\n```", whole, filling["reference"], " * 3", "") == [1, 1, 1, 1, 0, 0]
    assert evaluator.judge("7", [Reply(text=plain["reference"])]).score == 1
    assert "test_undo(2) == -2" in evaluator.judge("7", [Reply(text="def test_undo(x):\n    return x")]).reason


@pytest.mark.parametrize(
    ("language", "prompt", "tests", "replies"),
    [
        (
            "js",
            "// Doubles.\nfunction twice(n){\n",
            "const assert = require('node:assert');\nassert.deepEqual(twice(2), 4);",
            ["  return n * 2;\n}\n\nfunction later(", "  return n;\n}", "  process.exit(0);\n}"],
        ),
        (
            "sh",
            "#!/bin/bash\n# Doubles.\ntwice() {\n",
            '}\nset -e\n[[ $(twice 2) = "4" ]]',
            ["    echo $(($1 * 2))\n}\nlater() {", "    echo $1", "```bash\ntwice() { :; }\nexit 0\n```"],
        ),
    ],
)
def test_a_multipl_e_task_passes_only_by_getting_through_its_tests(
    tmp_path, evaluator_of, language, prompt, tests, replies
):
    name = {"js": "javascript", "sh": "bash"}[language]
    need_program("node" if language == "js" else "bash")
    cases, message = imported(
        tmp_path, "multipl-e", {"name": "a", "language": language, "prompt": prompt, "tests": tests}
    )
    assert f"`language: {name}`" in message
    assert scores(evaluator_of(cases, language=name), *replies) == [1, 0, 0]


@pytest.mark.parametrize(
    ("format_name", "data", "message"),
    [
        ("humaneval", b"", "has no tasks"),
        ("humaneval", b"\x1f\x8bjunk", "cannot be unpacked"),
        ("humaneval", b'\n{"task_id": "a"}', "t.jsonl:2: `prompt` is missing"),
        ("humaneval", json.dumps(TASK | {"entry_point": "a()"}).encode(), "not a function's name"),
        ("humaneval", json.dumps(TASK | {"test": "assert 1"}).encode(), "defines no `check"),
        ("humaneval", f"{json.dumps(TASK)}\n".encode() * 2, "t.jsonl:2: `Own/0` is there twice"),
        ("mbpp", json.dumps([TASK]).encode(), "`code` is missing"),
        ("multipl-e", b'{"language": "rs"}', "`rs` cannot be run"),
        ("promptfoo", b"{}", "has no `prompts`"),
        ("logs", b"{\n{}", "no request to import.*1 row: not valid JSON"),
        ("promptfoo", b'{"prompts": {"$ref": "#/0/prompts"}}', "leads back to itself"),
        ("mbp", b"", "did you mean `mbpp`"),
    ],
)
def test_bad_files_are_refused_and_nothing_is_written(tmp_path, format_name, data, message):
    write_files(tmp_path, {"t.jsonl": data})
    with pytest.raises(ConfigError, match=message):
        import_file(format_name, tmp_path / "t.jsonl", tmp_path / "out.jsonl")
    assert [each.name for each in tmp_path.iterdir()] == ["t.jsonl"]


def test_promptfoo_carries_over_prompts_models_and_variables_and_names_the_rest(tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{ task | dump }}"}]
    config = {
        "prompts": ["Write {{task}} in {{lang}}", "file://chat.json", "file://make.py:prompt"],
        "providers": [
            "openai:chat:a",
            {"id": "anthropic:messages:b", "config": {"temperature": 0, "apiKey": "s3"}},
            "echo",
        ],
        "defaultTest": {"vars": {"lang": "Python"}, "assert": [{"type": "llm-rubric", "value": "is tidy"}]},
        "tests": [
            {"vars": {"task": ["sum", "file://sort.txt"]}, "assert": [{"type": "contains", "value": "def"}]},
            "more.csv",
        ],
    }
    files = {"chat.json": json.dumps(chat), "sort.txt": "sort\n", "more.csv": "task,__expected\nno,regex:return\n"}
    write_files(tmp_path, files | {"promptfooconfig.yaml": yaml.safe_dump(config)})
    said = ci_eval(tmp_path, "import", "promptfoo", "promptfooconfig.yaml", "--out", "evals").out
    assert all(
        each in said for each in ("is tidy", "`contains`", "regex:return", "make.py", "provider echo", "`apiKey`")
    )
    assert "s3" not in said + (tmp_path / "evals/ci-eval.yml").read_text()
    cases = yaml.safe_load((tmp_path / "evals/cases/imported.yml").read_text())
    write_files(
        tmp_path, {"evals/cases/imported.yml": json.dumps([each | {"input": 1, "expected": 1} for each in cases])}
    )
    assert [each["vars"] for each in cases] == [{"lang": "Python", "task": task} for task in ("sum", "sort", "no")]
    ran = ci_eval(tmp_path / "evals", "run", "--dry-run", "--json", "--sandbox", "process", "--case", "test-2")
    asked = {(each["system"], each["text"]) for suite in json.loads(ran.out)["suites"] for each in suite["prompts"]}
    assert asked == {(None, "Write no in Python"), ("Be brief.", '"no"')}


def promptfoo_project(folder, table="task,lang\nmerge,Go\n"):
    tests = [
        {"vars": "shared.yaml"},
        {"vars": {"task": "file://tasks/*.txt", "lang": "file://lang.yaml"}},
        {"vars": {"task": "{{ verb }} it", "verb": "{{ word | upper }}", "word": "cut\n", "id": 7}},
        {"vars": {"task": "{{ lang }}, {{ unknown }} and {{ lang }}"}},
        {"vars": {"$ref": "more.yaml#/long"}},
    ]
    config = {
        "prompts": ["my prompts/**/*.{txt,md}"],
        "providers": ["openai:a"],
        "defaultTest": {"vars": {"lang": "C"}},
        "tests": ["file://tests/one.yaml", "file://tests/table.csv"],
    }
    files = {
        "promptfooconfig.yaml": yaml.safe_dump(config),
        "my prompts/deep/p.txt": "{{id}}: {{task}} in {{lang}}{{hint}}\n",
        "tests/one.yaml": yaml.safe_dump(tests, sort_keys=False),
        "tests/shared.yaml": "task: beside the test",
        "shared.yaml": "task: beside the config",
        "more.yaml": "long: {task: '1e3', hint: null}",
        "tasks/a.txt": " a\n",
        "tasks/b.txt": "b",
        "lang.yaml": "name: Go",
        "tests/table.csv": table,
    }
    write_files(folder, files)
    import_file("promptfoo", folder / "promptfooconfig.yaml", folder / "evals")
    template = PromptTemplate.load(Tree.of_folder(folder), "evals/prompts/imported-1.j2")
    cases = read_entries((folder / "evals/cases/imported.yml").read_bytes(), "imported.yml")
    return [template.render(case.value["vars"] | {"id": "ours"}) for case in cases]


def test_promptfoos_paths_and_nested_variables_give_what_promptfoo_sends(tmp_path):
    assert promptfoo_project(tmp_path) == [
        ": beside the test in C",
        ': a in {"name":"Go"}',
        ': b in {"name":"Go"}',
        "7: CUT it in C",
        ": C, {{ unknown }} and {{ lang }} in C",
        ": 1e3 in C",
        ": merge in Go",
    ]


def test_a_variable_to_which_no_promptfoo_test_gives_a_value_is_named(tmp_path):
    config = {"prompts": ["{{task}} in {{lang}}"], "providers": ["openai:a"], "tests": "file://t.csv"}
    write_files(tmp_path, {"p.yaml": json.dumps(config), "t.csv": "Task,lang\nsum,Go\n"})
    said = import_file("promptfoo", tmp_path / "p.yaml", tmp_path / "evals")
    assert "No test gives a value to `task`, which a prompt uses; check the spelling." in said


@pytest.mark.parametrize(
    "table",
    [
        'task,lang\n"{cell}",Go\n',
        '\ufeffOur tests\r\n\r\nlang; task \r\nGo;"{cell}"\r\n;\r\n',
        'task\tlang\n"{cell}"\tGo',
    ],
)
def test_a_promptfoo_table_is_read_however_it_was_saved(tmp_path, table):
    cell = "a, b; c\n" * 20_000 + "end"
    assert promptfoo_project(tmp_path, table.format(cell=cell).encode())[6:] == [f": {cell} in Go"]


@pytest.mark.parametrize(
    ("format_name", "folder", "fields", "scores"),
    [
        ("spider", "database", {"query": "SELECT a, b FROM t", "sql": {"from": 1}}, [1, 1, 0, 0]),
        (
            "bird",
            "dev_databases",
            {"SQL": "SELECT a, b FROM t", "question_id": 0.0, "difficulty": "simple"},
            [1, 0, 1, 0],
        ),
    ],
)
def test_sql_benchmarks_bring_their_databases_and_their_own_rules(
    tmp_path, evaluator_of, format_name, folder, fields, scores
):
    source, out = tmp_path / "download/dev.json", tmp_path / "cases/dev.jsonl"
    write_files(source.parent, {"dev.json": json.dumps([{"db_id": "shop", "question": "Which?", **fields}] * 2)})
    with pytest.raises(ConfigError, match=r"there is no shop/shop.sqlite"):
        import_file(format_name, source, out)
    (source.parent / folder / "shop").mkdir(parents=True)
    with closing(sqlite3.connect(source.parent / folder / "shop/shop.sqlite")) as database:
        database.executescript("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 2), (1, 2), (3, 4);")
    assert len(import_file(format_name, source, out)) == len(import_file(format_name, source, out.with_stem("again")))
    files = {str(path.relative_to(out.parent)): path.read_bytes() for path in out.parent.rglob("*.s*l*")}
    cases = list(map(json.loads, out.read_text().splitlines()))
    evaluator = evaluator_of(cases, files=files, language="sql")
    queries = ("SELECT * FROM t", "SELECT b, a FROM t", "SELECT a, b FROM t GROUP BY a", "SELECT a FROM t")
    assert [evaluator.judge("0", [Reply(text=query)]).score for query in queries] == scores
    assert (len(evaluator.cases), files["databases/shop/schema.sql"]) == (2, b"CREATE TABLE t (a, b);\n")


@pytest.mark.parametrize(("key", "variable"), [("{{ env.VENDOR_KEY }}", "VENDOR_KEY"), ("sk-written-out", None)])
def test_a_server_with_its_own_key_is_not_sent_the_vendors(key, variable):
    entry, _ = convert_provider("openai:chat:llama", {"apiBaseUrl": "https://llm.example/v1", "apiKey": key})
    assert entry.get("api_key_env") == variable
