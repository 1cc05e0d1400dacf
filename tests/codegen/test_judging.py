"""Real programs, run and scored."""

import os

import pytest

from ci_eval.errors import ConfigError, SandboxError, SetupError
from ci_eval.models.base import Finish, Reply
from ci_eval.results import Outcome
from ci_eval.sandbox.job import WorkerChannel
from tests.support.needs import lacking, need_program

pytestmark = pytest.mark.slow

SECRET = "only-in-the-expected-output"
CASES = [
    {"id": "one", "csv_full": "a\n1", "expected_json_out": [{"a": 1}]},
    {"id": "secret", "input": None, "expected": SECRET},
]
RIGHT = "return {'result': '[{\"a\": 1}]'}"


def program(body):
    return "import os, sys, json, time\n\ndef execute(input):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


def judge(evaluator, text, case="one", **reply):
    return evaluator.judge(case, [Reply(text=text, **reply)])


@pytest.fixture(scope="module", params=["process", pytest.param("docker", marks=pytest.mark.docker)])
def evaluator(request, evaluator_of):
    return evaluator_of(CASES, kind=request.param, timeout=120, context={"limits": {"memory": "192m", "disk": "32m"}})


@pytest.mark.parametrize(
    ("body", "step", "reason"),
    [
        (RIGHT, None, ""),
        (f"print('{{}}' * 10**6); os.write(1, b'junk'); sys.stdout.close(); json.dumps = None\n{RIGHT}", None, ""),
        (f"import threading; threading.Thread(target=time.sleep, args=[999]).start(); os.fork()\n{RIGHT}", None, ""),
        ("return input['nope']", "run", "step 1 of 4, the code did not run to a result: KeyError: 'nope' (line 4)"),
        ("return (", "run", "SyntaxError"),
        ("return {'result': object()}", "run", "not serialisable"),
        ("sys.exit(0)", "run", "SystemExit: 0"),
        ("os._exit(0)", "run", "exited with status 0 before it returned"),
        ("os.abort()", "run", "crashed"),
        ("return sys.stdin.readline() or execute(1)", "run", "RecursionError"),
        ("raise ValueError('\\ud800')", "run", "ValueError: \\ud800"),
        ("return 'x' * 17_000_000", "run", "over 16 MiB"),
        ("held = [b'x' * 2**24 for _ in range(24)]; time.sleep(99)", "run", "out of memory"),
        ("[open(str(n), 'wb').write(bytes(2**23)) for n in range(8)]; time.sleep(99)", "run", "out of disk"),
        ("os.kill(os.getppid(), 9); time.sleep(99)", "run", "killed the process"),
        ("return [{'a': 1}]", "result", 'step 2 of 4, there is no `result`: it returned [{"a": 1}]'),
        ("return {'result': [{'a': 1}]}", "json", "not a string"),
        ("return {'result': str([{'a': 1}])}", "json", "step 3 of 4"),
        ("return {'result': 'NaN'}", "json", "NaN is not a number"),
        ("return {'result': '[' * 100 + ']' * 100}", "json", "nested more than"),
        ("return {'result': json.dumps([{'a': input['data'][-1]}])}", "match", '$[0].a: expected 1, got "1"'),
    ],
)
def test_the_step_that_failed_is_named(evaluator, body, step, reason):
    result = judge(evaluator, f"Here it is:\n```python\n{program(body)}```\nEnjoy!")
    assert (result.details["step"], result.score) == (step, 0 if step else 1), result
    assert reason in result.reason
    assert result.outcome is (Outcome.FAILED if step else Outcome.PASSED)


@pytest.mark.parametrize(
    ("text", "finish", "reason"),
    [
        ("", Finish.COMPLETE, "the reply is empty"),
        ("I cannot help with that.", Finish.COMPLETE, "the model refused"),
        ("That sounds like a fine idea.", Finish.COMPLETE, "no code to run"),
        ("", Finish.PROMPT_TOO_LONG, "too long"),
        ("```python\ndef execute(input):\n    return {'res", Finish.TRUNCATED, "truncated"),
        ("def other(): pass", Finish.COMPLETE, "defines no function `execute`"),
    ],
)
def test_useless_replies_fail_as_what_they_are(evaluator, text, finish, reason):
    result = judge(evaluator, text, finish=finish)
    assert (result.outcome, reason in result.reason) == (Outcome.FAILED, True), result


def test_a_reply_cut_off_after_its_code_still_counts(evaluator):
    assert judge(evaluator, f"```\n{program(RIGHT)}```\nThis fun", finish=Finish.TRUNCATED).score == 1


def test_no_case_sees_what_another_left(evaluator):
    places = "places = [os.environ[name] for name in ('CI_EVAL_ROOT', 'HOME', 'CI_EVAL_SCRATCH')]\n"
    places += "places += filter(lambda path: os.access(path, os.W_OK), os.environ['CI_EVAL_TEMP'].split(':'))\n"
    litter = "[open(path + '/left', 'w').close() for path in places]\nos.environ['LEFT'] = json.left = '1'\n"
    litter += "os.system('setsid sh -c \"while :; do touch late; sleep 0.01; done\" &'); os.chmod('.', 0o500)\n"
    assert judge(evaluator, program(places + litter + RIGHT)).score == 1
    look = "time.sleep(0.1)\nprint([name for path in places for name in os.listdir(path)], 'LEFT' in os.environ, "
    look += "hasattr(json, 'left'))\n"
    assert judge(evaluator, program(places + look + RIGHT)).log == "['solution.py'] False False\n"


def test_the_expected_output_never_enters_the_job(evaluator):
    search = f"""\
import gc, subprocess
half = {SECRET[:10]!r}
whole = half + {SECRET[10:]!r}
held = [each for each in gc.get_objects() if isinstance(each, dict) and each is not locals() and whole in repr(each)]
print(len(held), subprocess.getoutput(f'grep -rl {{whole}} . ~ $TMPDIR $CI_EVAL_SCRATCH'))"""
    result = judge(evaluator, program(search), "secret")
    assert result.log.split() == ["0"]


def test_an_endless_loop_times_out_once_for_all_pairs(evaluator_of):
    pairs = [{"input": number, "expected": 0} for number in range(500)]
    result = judge(evaluator_of([{"id": "one", "pairs": pairs}], timeout=0.5), program("while True: print('spam')"))
    assert "pair 1: step 1 of 4, the code did not run to a result: it timed out after 0.5 s" in result.reason
    assert len(result.log) < 20_000


def test_a_worker_that_fails_by_itself_is_not_the_answers_fault(evaluator_of, monkeypatch):
    def unwritable(request):
        return request | {"arguments": request["arguments"] | {"files": {"no/folder": ""}}}

    evaluator, send = evaluator_of(CASES, timeout=120), WorkerChannel.send
    with monkeypatch.context() as patch:
        # As on a full disk, the worker cannot write the program.
        patch.setattr(WorkerChannel, "send", lambda self, request: send(self, unwritable(request)))
        with pytest.raises(SandboxError, match="FileNotFoundError"):
            judge(evaluator, program(RIGHT))
    assert judge(evaluator, program(RIGHT)).score == 1


def test_samples_are_averaged_and_give_pass_at_k(evaluator):
    result = evaluator.judge("one", [Reply(text=program(body)) for body in [RIGHT] * 2 + ["return 1"] * 4])
    assert (result.outcome, result.score) == (Outcome.FAILED, pytest.approx(1 / 3))
    assert result.tallies == {"pass_at_1": (pytest.approx(1 / 3), 1), "pass_at_5": (1, 1), "pass_at_6": (1, 1)}
    assert result.reason.startswith("4 of 6 samples fail") and "return 1" in result.output


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [("date", "2024-01-31", "31/01/2024"), ("date-time", "2024-01-31T08:00:00Z", "2024-01-31T08:00:00")],
)
def test_a_schemas_format_is_checked(evaluator_of, name, right, wrong):
    case = {"id": "one", "input": 1, "desired_schema": {"type": "string", "format": name, "minLength": 1}}
    evaluator = evaluator_of([case], scorers=[{"type": "schema"}])
    replies = [Reply(text=program(f"return {{'result': json.dumps({text!r})}}")) for text in (right, wrong)]
    assert [evaluator.judge("one", [reply]).score for reply in replies] == [1, 0]


def test_scorers_are_weighted(evaluator_of):
    case = {"id": "one", "args": [2, 3], "expected": {"sum": 5, "parts": [2, 3], "ratio": 0.667}}
    case["desired_schema"] = '{"properties": {"sum": {"type": "integer"}}}'
    scorers = [
        {"type": "equals", "tolerance": 0.001, "unordered": True, "weight": 4},
        {"type": "fields", "weight": 2},
        {"type": "schema"},
        {"type": "function", "file": "score.py"},
    ]
    source = """
        def score(output, expected, case):
            return output["sum"] == expected["sum"] == sum(case["args"]) or {"score": 0.5, "reason": "so-so"}
    """
    evaluator = evaluator_of(
        [case], files={"score.py": source}, scorers=scorers, returns="value", pass_score=0.8, timeout=120
    )
    near = judge(evaluator, "async def execute(a, b): return {'sum': a + b, 'parts': [b, a], 'ratio': a / b}")
    assert (near.score, near.outcome) == ((4 + 2 / 4 + 1 + 1) / 8, Outcome.PASSED)
    wrong = judge(evaluator, "def execute(a, b): return {'sum': '5', 'parts': [a, b], 'ratio': 0.667}")
    assert (wrong.score, wrong.outcome) == ((2 * 3 / 4 + 0.5) / 8, Outcome.FAILED)
    assert "breaks the schema at $.sum" in wrong.reason and "so-so" in wrong.reason
    assert "`score` failed on it: KeyError" in judge(evaluator, "def execute(a, b): return {}").reason


@pytest.mark.parametrize(
    ("scorer", "text", "message"),
    [
        ({"type": "function", "file": "s.py"}, "import absent", "cannot use `s.py`: ModuleNotFoundError"),
        ({"type": "function", "file": "s.py"}, "def score(*_): return 7", "`score` returned 7"),
        ({"type": "schema", "file": "s.yml"}, "type: lst", "s.yml:1: not a JSON Schema"),
        ({"type": "schema", "file": "s.json"}, "{", "s.json:1: not valid JSON"),
        ({"type": "schema", "file": "s.json"}, '{"$ref": "other.json"}', "a `\\$ref` leads nowhere"),
    ],
)
def test_a_broken_scorer_is_not_the_answers_fault(evaluator_of, scorer, text, message):
    with pytest.raises(ConfigError, match=message):
        judge(evaluator_of(CASES, files={scorer["file"]: text}, scorers=[scorer], timeout=120), program(RIGHT))


@pytest.fixture(scope="module")
def tested(evaluator_of):
    tests = """
        from solution import execute
        def test_small(case): assert execute(case["n"]) == 4
        def test_large(): assert execute(50) == 100
    """
    own = {"id": "own", "function": "double", "starter": 'import math\n\ndef double(n):\n    """Twice n."""\n'}
    own |= {"vars": {"n": 2}, "test": "import solution\ndef test_it(): assert solution.double(1) == 2"}
    shared = [{"type": "pytest", "file": "check.py"}]
    return {
        "one": evaluator_of([{"id": "one", "vars": {"n": 2}}], files={"check.py": tests}, scorers=shared, timeout=120),
        "own": evaluator_of([own], timeout=120),
    }


@pytest.mark.parametrize(
    ("case", "text", "reason"),
    [
        ("one", program("return input * 2"), ""),
        ("one", program("return input + 2"), "1 of 2 tests fail: test_large: assert 52 == 100"),
        ("one", program("import pytest; pytest.skip()"), "it was skipped"),
        ("one", program("import pytest; return 4 if input == 2 else pytest.exit('', 0)"), "test_large: it did not run"),
        ("one", program("os._exit(0)"), "exited with status 0"),
        ("one", "def other(): pass", "step 1 of 4, the code did not run to a result: ImportError"),
        ("own", "    return math.floor(n * 2)\n\nprint(1 / 0)\n", ""),
        ("own", "Sure:\n```python\nreturn n * 2\n```", ""),
        ("own", "```python\nfrom __future__ import annotations\ndef double(n):\n    return math.floor(n * 2)\n```", ""),
    ],
)
def test_every_test_must_be_seen_to_pass(tested, case, text, reason):
    result = judge(tested[case], text, case)
    assert (result.score, reason in result.reason) == (0 if reason else 1, True), result


@pytest.fixture(scope="module")
def javascript(evaluator_of):
    need_program("node")
    return evaluator_of(CASES, language="javascript", timeout=120)


ANSWER = "({result: JSON.stringify([{a: Number(input.data.at(-1))}])})"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"function execute(input) {{ console.log('é'); setInterval(() => 1, 9); return {ANSWER} }}", ""),
        (f"const fs = require('fs');\nmodule.exports = async (input) => {ANSWER}", ""),
        (f"import fs from 'node:fs';\nexport const execute = (input) => {ANSWER}", ""),
        ("function execute() { throw new Error('né') }", "Error: né"),
        ("function execute( {", "SyntaxError"),
        ("const other = 1", "defines no function"),
        ("function execute() { return {result: NaN} }", "not serialisable"),
        ("function execute() { process.exit(0) }", "exited with status 0"),
        ("function execute() { return null }", "step 2 of 4"),
    ],
)
def test_javascript(javascript, code, reason):
    result = judge(javascript, f"```js\n{code}\n```")
    assert (result.score, reason in result.reason) == (0 if reason else 1, True), result


def test_no_javascript_case_sees_what_another_left(javascript):
    litter = "globalThis.left = Array.prototype.left = process.env.LEFT = fs.left = 1; fs.writeFileSync('left', '');"
    look = "console.log(globalThis.left, [].left, process.env.LEFT, fs.left, fs.existsSync('left'));"
    programs = (f"const fs = require('fs'); {each}\nconst execute = (input) => {ANSWER}" for each in (litter, look))
    first, second = (judge(javascript, f"```js\n{code}\n```") for code in programs)
    assert (first.score, second.log) == (1, "undefined " * 4 + "false\n")


@pytest.mark.docker
def test_packages_are_installed_in_set_up(evaluator_of):
    python = evaluator_of(CASES, kind="docker", packages=["six==1.16.0"], timeout=120)
    assert judge(python, program(f"import six\n{RIGHT}")).score == 1
    image = os.environ.get("CI_EVAL_TEST_NODE_IMAGE") or lacking("CI_EVAL_TEST_NODE_IMAGE names no image")
    node = evaluator_of(CASES, kind="docker", language="javascript", image=image, packages=["is-number@7"], timeout=120)
    code = f"const isNumber = require('is-number');\nconst execute = (input) => isNumber(1) && {ANSWER}"
    assert judge(node, code).score == 1


def test_no_node_is_found_before_any_call(evaluator_of, tmp_path):
    os.symlink(need_program("cp"), tmp_path / "cp")
    with pytest.raises(SetupError, match="no `node`"):
        evaluator_of(CASES, language="javascript", context={"environ": {"PATH": str(tmp_path)}})
