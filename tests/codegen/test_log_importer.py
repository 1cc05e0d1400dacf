"""`ci-eval import logs`, on the shapes that the SDKs and OpenTelemetry's exporters write."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_eval.config.prompts import PromptTemplate
from ci_eval.suites.codegen.case_files import read_entries
from ci_eval.suites.codegen.importers.logged_calls import read_calls
from ci_eval.suites.codegen.importers.logs import convert
from tests.support.cli import ci_eval
from tests.support.repos import write_files

SYSTEM, ANSWER = "You write SQL for a shop.", "```sql\nSELECT 1\n```"


def message(role, text):
    return {"role": role, "content": text}


def parts(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def chat(question, system=SYSTEM, answer=ANSWER, finish="stop"):
    request = {"model": "gpt-x", "messages": [*[message("system", system)] * bool(system), message("user", question)]}
    choice = {"message": message("assistant", answer), "finish_reason": finish}
    return {"request": request, "response": {"choices": [choice]}}


def responses(question):
    text = [{"type": "output_text", "text": ANSWER}]
    output = [{"type": "reasoning"}, {"type": "message", **message("assistant", text)}]
    request = {"model": "gpt-x", "instructions": SYSTEM, "input": question}
    return {"request_body": json.dumps(request), "response": {"body": {"status": "completed", "output": output}}}


def anthropic(question):
    content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": ANSWER}]
    request = {
        "model": "claude-x",
        "system": [{"type": "text", "text": SYSTEM}],
        "messages": [message("user", question)],
    }
    return request | {"response": message("assistant", content) | {"stop_reason": "end_turn"}}


def fine_tuning(question):
    return {"messages": [message("developer", SYSTEM), message("user", question), message("assistant", ANSWER)]}


def span(question):
    attributes = {
        "gen_ai.system_instructions": parts("system", SYSTEM)["parts"],
        "gen_ai.input.messages": [parts("user", question)],
        "gen_ai.output.messages": [parts("assistant", ANSWER) | {"finish_reason": "stop"}],
    }
    return {"attributes": {key: json.dumps(value) for key, value in attributes.items()}}


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": wrapped(each)} for key, each in value.items()]}}
    return {"stringValue": value}


def otlp_spans(question):
    agent = span("not a call of a model")["attributes"] | {"gen_ai.operation.name": "invoke_agent"}
    spans = [{"attributes": wrapped(each)["kvlistValue"]["values"]} for each in (span(question)["attributes"], agent)]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def otlp_events(question):
    bodies = {"system.message": {"content": SYSTEM}, "user.message": {"content": question}}
    bodies["choice"] = {"finish_reason": "stop", "message": {"content": ANSWER}}
    attributes = [{"key": "gen_ai.system", "value": wrapped("openai")}]
    records = [
        {
            "eventName": f"gen_ai.{name}",
            "spanId": f"{id(bodies)}{question}",
            "body": wrapped(body),
            "attributes": attributes,
        }
        for name, body in bodies.items()
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def numbered(question):
    turns = {"prompt.0": ("system", SYSTEM), "prompt.1": ("user", question), "completion.0": ("assistant", ANSWER)}
    return {f"gen_ai.{name}.{key}": value for name, turn in turns.items() for key, value in message(*turn).items()}


def imported(folder, text):
    (folder / "log").write_text(text)
    result = convert(folder / "log", folder)
    files = {path.name: text for path, text in result.files.items()}
    return (
        files,
        [each.value for each in read_entries(files["logged.yml"].encode(), "a.yml")],
        "\n".join(result.messages),
    )


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("shape", [chat, responses, anthropic, fine_tuning, span, otlp_spans, otlp_events, numbered])
@pytest.mark.parametrize("indent", [None, 2])
def test_each_shape_gives_the_same_prompt_and_cases(tmp_path, shape, indent):
    asked = [("a(x)", "How many rows?"), ("b(y, z)", "Which y is largest?"), ("c(w)", "Who is there?")]
    rows = [shape(f"Schema: {schema}\nQuestion: {question}\nReply in SQL.") for schema, question in asked]
    files, cases, said = imported(tmp_path, "\n".join(json.dumps(row, indent=indent) for row in rows))
    assert files["logged-prompt.j2"] == "Schema: {{ schema }}\nQuestion: {{ question }}\nReply in SQL.\n"
    assert files["logged-system.j2"] == SYSTEM + "\n"
    assert [(*case["vars"].values(), case["reference"]) for case in cases] == [(*each, ANSWER) for each in asked]
    assert "Skipped" not in said


def test_a_span_of_an_unknown_operation_is_named(tmp_path):
    unknown = {"attributes": span("b")["attributes"] | {"gen_ai.operation.name": "converse"}}
    _, cases, said = imported(tmp_path, lines(span("a"), unknown))
    assert (len(cases), "Skipped 1 row: a span whose operation is 'converse'" in said) == (1, True)


def test_a_role_may_have_any_letter_case_and_an_unknown_one_is_named(tmp_path):
    rows = [{"messages": [message(role, SYSTEM), message("User", role)]} for role in ("SYSTEM", "narrator")]
    files, cases, said = imported(tmp_path, lines(*rows))
    assert (files["logged-system.j2"], [case["vars"] for case in cases]) == (SYSTEM + "\n", [{"question": "SYSTEM"}])
    assert "Skipped 1 row: the role `narrator` is unknown" in said


def test_what_cannot_be_a_case_or_a_reference_is_counted(tmp_path):
    conversation, picture = chat("and then"), chat([{"type": "image_url", "image_url": {"url": "x"}}])
    conversation["request"]["messages"] += [message("assistant", "so"), message("user", "go on")]
    rows = [chat("a", finish="length"), chat("b", answer=None), chat("b"), chat("b", answer="2"), conversation, picture]
    other = [chat(each, system="Translate shell commands into words.") for each in ("ls", "ls")]
    text = f'{lines(*rows, {"level": "info"})}{{"torn": \n12:00 INFO {lines(*other)}'
    files, cases, said = imported(tmp_path, text)
    assert [case.get("reference") for case in cases] == [None, ANSWER]
    assert list(yaml.safe_load(files["ci-eval.yml"])["suites"]) == ["logged", "logged-2"]
    expected = ("3 cases for 2 prompts", "3 duplicates", "several turns", "an image", "not valid JSON", "no request")
    assert [each for each in (*expected, "to 1 case with no whole answer", "an `input`") if each not in said] == []


WORDS = st.lists(
    st.sampled_from(["{", "{{", "}}", "{%", "{#", "\n", " ", "?", "Id:", "1e3", "é", "\0", "a longer shared text"])
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(WORDS.map("".join).filter(bool), min_size=1, max_size=4, unique=True))
def test_the_prompt_and_a_case_give_back_the_logged_request(tmp_path_factory, questions):
    files, cases, _ = imported(tmp_path_factory.mktemp("log"), lines(*map(chat, questions)))
    template = PromptTemplate.of_text("p", files["logged-prompt.j2"], "jinja")
    assert [template.render(case["vars"]) for case in cases] == questions


def test_the_suite_runs_once_its_cases_have_an_input(tmp_path):
    write_files(tmp_path, {"log.jsonl": lines(chat("Task: one"), chat("Task: two"))})
    assert "kind: codegen" in ci_eval(tmp_path, "import", "logs", "log.jsonl", "--out", "cases/own.jsonl").out
    assert ci_eval(tmp_path, "import", "logs", "log.jsonl", "--out", "evals").code == 0
    cases = yaml.safe_load((tmp_path / "evals/logged.yml").read_text())
    assert cases == [json.loads(line) for line in (tmp_path / "cases/own.jsonl").read_text().splitlines()]
    write_files(tmp_path, {"evals/logged.yml": json.dumps([each | {"input": "CREATE TABLE t(a);"} for each in cases])})
    ran = ci_eval(tmp_path / "evals", "run", "--dry-run", "--json", "--sandbox", "process")
    asked = {(each["system"], each["text"]) for suite in json.loads(ran.out)["suites"] for each in suite["prompts"]}
    assert asked and asked <= {(SYSTEM, "Task: one"), (SYSTEM, "Task: two")}


@pytest.mark.parametrize(("tag", "language"), [("postgres", "sql"), ("duckdb", "sql"), ("zsh", "bash")])
def test_the_language_is_told_by_any_tag_that_a_suite_reads(tmp_path, tag, language):
    row = {"messages": [message("user", "How many?"), message("assistant", f"```{tag}\nx\n```")]}
    files, _, _ = imported(tmp_path, lines(row))
    assert f"language: {language}" in files["ci-eval.yml"]


@pytest.mark.parametrize("joint", ["", "\n", ", "])
@pytest.mark.parametrize("batch", [lambda row: row, lambda row: [row]])
def test_rows_are_read_however_they_are_joined(joint, batch):
    calls, skipped = read_calls(joint.join(json.dumps(batch(chat(question))) for question in "abc"))
    assert ([call.question for call in calls], skipped) == (["a", "b", "c"], {})


def test_a_later_turn_of_a_stored_conversation_is_no_case():
    calls, skipped = read_calls(json.dumps({"model": "m", "input": "Now for May.", "previous_response_id": "resp_1"}))
    assert (calls, ["several turns" in reason for reason in skipped]) == ([], [True])
