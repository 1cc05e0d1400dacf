"""Cases files, as people save them."""

import csv
import io
import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.errors import ConfigError
from ci_eval.suites.codegen.case_files import READERS, read_entries
from tests.support.needs import PROJECT

CASES = [
    {
        "id": "001507",
        "name": "no",
        "description": 'Zoë; "quoted", 2024-01-02',
        "csv_sample": "a,b\n1,2\n",
        "csv_full": "a,b\n1,2\n3,4\n",
        "desired_schema": {"type": "array"},
        "expected_json_out": [{"a": "01", "b": None}],
        "tags": ["x", "y"],
        "must_pass": True,
    },
    {"id": "general", "vars": {"task": "add"}, "pairs": [{"args": [1, 2], "expected": 3}]},
]
COLUMNS = list(CASES[0] | CASES[1])


def table(cases=CASES, columns=COLUMNS, header=None, **dialect):
    text = io.StringIO()
    cells = ([v if isinstance(v := case.get(key, ""), str) else json.dumps(v) for key in columns] for case in cases)
    csv.writer(text, lineterminator="\n", **dialect).writerows([header or columns, *cells])
    return text.getvalue()


def meaning(suite):
    return suite.yardstick, suite.subjects[0].variables.values


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("c.yml", yaml.safe_dump(CASES).encode()),
        ("c.YAML", yaml.safe_dump(CASES).replace("\n", "\r\n").encode("utf-8-sig")),
        ("c.json", json.dumps(CASES, indent="\t").encode("utf-16")),
        ("c.csv", f"```csv\n{table()}```\n".encode()),
        ("c.jsonl", "\r\n\r\n".join(map(json.dumps, CASES)).encode("utf-8-sig")),
        ("c.csv", table().encode()),
        ("c.csv", ("sep=;\n" + table(delimiter=";")).replace("\n", "\r\n").encode("utf-8-sig")),
        ("c.txt", table(delimiter="\t").encode("utf-16")),
        ("c.csv", ("Our cases, by id,,\n,,\n\n" + table(quoting=csv.QUOTE_ALL) + ",,,\n\n").encode()),
        ("c.csv", table(header=[f" {key.replace('_', ' ').title()}" for key in COLUMNS]).encode()),
        ("c.csv", table().replace(",true,", ",TRUE,").replace('"[""x"", ""y""]"', '"x, y"').encode()),
    ],
)
def test_every_format_and_way_of_saving_means_the_same(suite_of, name, data):
    assert meaning(suite_of({name: data})) == meaning(suite_of({"clean.json": CASES}))


def test_yaml_keeps_text_as_text(suite_of):
    (task,) = suite_of({"c.yml": "id: 1.10\nname:\ninput: [001507, no, 2024-01-02, 7]\nexpected: null"}).measures.tasks
    assert (task.id, task.pairs[0].arguments) == ("1.10", (["001507", "no", "2024-01-02", 7],))
    assert (task.pairs[0].has_expected, task.pairs[0].expected) == (True, None)


def test_globs_and_files_as_values(suite_of):
    files = {
        "cases/a.yml": "- {id: a, csv_full: {$file: data/a.csv}, expected_json_out: {$file: out.json}}",
        "cases/b.csv": 'id,input,expected\nb,"{""$file"": ""data/b.yml""}",1',
        "cases/data/a.csv": "x\r\n1\r\n",
        "cases/data/b.yml": "[no]",
        "cases/notes.md": "",
        "out.json": '[{"x": 1}]',
    }
    first, second = suite_of(files, cases=["cases/*", "cases/a.yml"]).measures.tasks
    assert (first.pairs[0].arguments, first.pairs[0].expected) == (({"data": "x\n1\n"},), [{"x": 1}])
    assert second.pairs[0].arguments == (["no"],)


GOOD = '{"id": "a", "input": 1, "expected": 1}'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yml", f"- {GOOD}\n- {GOOD}", "c.yml:2: id: `a` is also the id at c.yml:1"),
        ("c.yml", "- id: a\n  expectd: 1", "c.yml:2: expectd: unknown key; did you mean `expected`"),
        ("c.json", f'[{GOOD},\n{{"id": "b",\n"inpt": 1}}]', "c.json:3: inpt: unknown key; did you mean `input`"),
        ("c.json", f"[{GOOD},\n]", "remove the comma before the closing bracket"),
        ("c.json", f'[{GOOD},\n{{"id": "b",\n"input": [NaN]}}]', "c.json:3: not valid JSON: NaN"),
        ("c.json", '[{"id": "a",\n"id": "b"}\n]', "c.json:2: not valid JSON: the key `id` is there twice"),
        ("c.json", f"{GOOD}\n{GOOD}", "a line of its own in a .jsonl file"),
        ("c.json", "// cases\n[]", "remove the comment"),
        ("c.jsonl", f"[\n{GOOD}]", "put one whole object on each line"),
        ("c.jsonl", f"```json\n{GOOD}", "remove the code fence"),
        ("c.json", "[" * 100_000, "nested more than 64 levels"),
        ("c.jsonl", f'{GOOD}\n\n{{"id": NaN}}', "c.jsonl:3: not valid JSON: NaN"),
        ("c.jsonl", '{"id": "a", "id": "b"}', "the key `id` is there twice"),
        ("c.csv", "title\nid,input,expectd", "c.csv:2: the column `expectd` is unknown; did you mean `expected`"),
        ("c.csv", "id,input,Input", "c.csv:1: the column `input` is there twice"),
        ("c.csv", 'id,input,expected\n"a",1,"[\n1]"\nb,007,1', "c.csv:4: input: not valid JSON"),
        ("c.csv", "id,input,expected\na,[1,2],3", "c.csv:2: cell 4 is under no column name"),
        ("c.csv", "id,input,expected\na,1,2,3", "c.csv:2: cell 4 is under no column name"),
        ("c.csv", 'id,input,expected\na,1,"2', "c.csv:2: this row is not valid CSV"),
        ("c.csv", "a,1,2", "c.csv:1: found no header"),
        ("c.csv", "id,input,expected\n", "cases: there is no case in c.csv"),
        ("c.yml", "[]", "cases: there is no case in c.yml"),
        ("c.yml", "cases: []", "c.yml:1: a cases file is a list"),
        ("c.yml", "- text", "c.yml:1: is 'text', but should be a mapping"),
        ("c.xlsx", "PK", "save it as one of .yml"),
        ("c.yml", "- id: a", "c.yml:1: the `equals` scorer needs an input"),
        ("c.yml", "- {id: a, input: 1}", "c.yml:1: the expected output is missing"),
        ("c.yml", "- {id: a, expected: 1}", "give either `input` or `args`"),
        ("c.yml", "- {id: a, expected_json_out: []}", "`csv_full` is missing"),
        ("c.yml", "- {id: a, input: 1, csv_full: x}", "input: cannot go with `csv_full`"),
        ("c.yml", "- id: a\n  csv_full: x\n  expected_json_out: '[1,]'", "c.yml:3: expected_json_out: not valid JSON"),
        ("c.yml", '- {id: "a\\nb"}', "control character"),
        ("c.yml", "- {id: a, vars: {id: b}}", "vars.id: is also a field"),
        ("c.yml", "- id: a\n  input: {$file: ../../x}", "c.yml:2: input: the path `../../x` leaves the repository"),
        ("c.yml", "- id: a\n  input: {$file: gone.csv}", "c.yml:2: input: there is no file `gone.csv`"),
        ("c.yml", "- id: a\n  input: {$file: [1]}", "takes a path"),
    ],
)
def test_bad_cases_name_the_file_the_line_and_the_cause(suite_of, name, text, message):
    with pytest.raises(ConfigError) as error:
        suite_of({name: text})
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cases": "none/*.yml"}, "no cases file matches"),
        ({"model": "c"}, "`c` is not among `models`"),
        ({"model": ["a", "a"]}, "twice"),
        ({"prompt": "my prompts/gone.j2"}, "there is no file"),
        ({"prompt": "leak.j2"}, "includes `c.json`, which holds the answers"),
        ({"system": "{% if %}"}, "not a valid template"),
        ({"function": "a; b"}, "cannot be a function's name"),
        ({"packages": ["--index-url=x"]}, "is not a package"),
        ({"scorers": [{"type": "equal"}]}, "did you mean `equals`"),
        ({"scorers": [{"type": "equals", "tolerence": 1}]}, "did you mean `tolerance`"),
        ({"scorers": [{"type": "schema"}]}, "needs a JSON Schema"),
        ({"scorers": [{"type": "pytest"}]}, "has no tests"),
        ({"scorers": [{"type": "function", "file": "gone.py"}]}, "scorers[0].file: there is no file"),
        ({"scorers": [{"type": "pytest", "file": "leak.j2"}], "language": "javascript"}, "only Python"),
    ],
)
def test_bad_settings(suite_of, settings, message):
    with pytest.raises(ConfigError) as error:
        suite_of({"c.json": GOOD, "leak.j2": "{% include 'c.json' %}"}, **settings)
    assert message in str(error.value)


def test_variables_are_subject_and_the_hidden_parts_are_yardstick(suite_of):
    def edited(**fields):
        return meaning(suite_of({"c.json": [CASES[0] | fields]}))

    yardstick, variables = edited()
    assert not {"csv_full", "expected_json_out"} & variables["001507"].keys()
    assert edited(csv_sample="a")[0] == yardstick and edited(csv_sample="a")[1] != variables
    for hidden in ({"csv_full": "a"}, {"expected_json_out": "[]"}, {"must_pass": False}):
        assert edited(**hidden)[0] != yardstick and edited(**hidden)[1] == variables


def test_a_grid_has_a_subject_for_each_cell(suite_of):
    suite = suite_of({"c.json": GOOD, "p.j2": ""}, model=["a", "b"], prompt=["p.j2", "Write it."])
    assert [each.cell for each in suite.subjects] == [(m, p) for m in "ab" for p in ("p.j2", "prompt 2")]
    assert [each.cell for each in suite_of({"c.json": GOOD}).subjects] == [None]


def test_the_stored_samples_still_load_alike(suite_of):
    samples = sorted((PROJECT / "tests/fixtures/formats").glob("codegen-cases.*"))
    assert len(samples) == 4
    for path in samples:
        assert meaning(suite_of({path.name: path.read_bytes()})) == meaning(suite_of({"clean.json": CASES}))


TEXT = st.text(st.characters(exclude_characters="\r\0", exclude_categories=["Cs"]), max_size=12)
JSON = st.recursive(st.none() | st.booleans() | st.integers() | TEXT, lambda x: st.lists(x) | st.dictionaries(TEXT, x))


@given(st.lists(st.fixed_dictionaries({"id": st.just("a"), "input": JSON}), max_size=3), st.sampled_from(",;\t|"))
def test_any_value_survives_each_format(cases, delimiter):
    as_cells = [case | {"input": json.dumps(case["input"], ensure_ascii=False)} for case in cases]
    for name, text in (
        ("c.json", json.dumps(cases, indent=1, ensure_ascii=False)),
        ("c.jsonl", "\n".join(json.dumps(case, ensure_ascii=False) for case in cases)),
        ("c.csv", table(as_cells, ["id", "input"], delimiter=delimiter)),
    ):
        assert [entry.value for entry in read_entries(text.encode(), name)] == cases


@given(st.sampled_from(sorted(READERS)), st.sampled_from(["", "id,input\n"]), st.text('id,;"\n\t []{}:1-', max_size=30))
def test_any_text_is_read_or_refused_clearly(suffix, start, text):
    with suppress(ConfigError):
        assert all(entry.node.line for entry in read_entries((start + text).encode(), f"c{suffix}"))


@pytest.mark.parametrize("last", ["Total,3,30", "TOTAL:,,31", "Grand total,3.0,"])
def test_a_table_s_total_is_no_case_but_a_case_may_be_called_total(suite_of, last):
    table = "id,input,expected\na,1,10\nb,2,20\n"
    with pytest.raises(ConfigError, match=r"cases\.csv:4: this row looks like a total"):
        suite_of({"cases.csv": table + last})
    assert len(suite_of({"cases.csv": table + 'total,"[1, 2]",3'}).measures.tasks) == 3


def test_an_empty_file_is_refused_beside_one_that_has_cases(suite_of):
    with pytest.raises(ConfigError, match=r"there is no case in b\.jsonl"):
        suite_of({"a.jsonl": GOOD, "b.jsonl": "\n"}, cases="*.jsonl")
