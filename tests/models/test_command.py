"""The user's own program, and the metering proxy as it sees it."""

import json
import os
import sys

import pytest

from ci_eval.config.section import Section
from ci_eval.config.tree import Tree
from ci_eval.errors import BudgetExhausted, ConfigError, ProviderError, SetupError
from ci_eval.models import read_model
from ci_eval.models.base import Finish, InfillContext, Prompt
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from tests.support.needs import need_program
from tests.support.provider import Fail, Say
from tests.support.repos import write_files

pytestmark = pytest.mark.slow

CASE = Prompt(text="", variables={"task": "add"})
PRELUDE = """
import json, os, sys, urllib.request

def post(route, data=None, **body):
    url = os.environ["OPENAI_BASE_URL"] + route
    return urllib.request.urlopen(url, data or json.dumps(body).encode()).read().decode()

def chat(**body):
    reply = post("/chat/completions", **{"messages": [{"role": "user", "content": "hi"}], **body})
    return json.loads(reply)["choices"][0]["message"]["content"]
"""


@pytest.fixture
def program(rig):

    def write(code, server=None, **entry):
        rig.write({"app.py": PRELUDE + code})
        served = rig.hosted(server) if server else {}
        return served | {"provider": "command", "command": "python3 app.py"} | entry

    return write


def test_the_case_comes_on_stdin_and_the_answer_on_stdout(rig, program):
    model = rig.open(program("print('noise', file=sys.stderr); print(sys.stdin.read())"))
    assert json.loads(model.complete(CASE, USUAL_SAMPLE).text) == {"task": "add"}
    gap = InfillContext(prefix="é = ", suffix="\n", path="a.py", language="python", related=(("b.py", "z"),))
    assert json.loads(model.complete(Prompt(text="fill", gap=gap), USUAL_SAMPLE).text) == {
        "prefix": "é = ",
        "suffix": "\n",
        "path": "a.py",
        "language": "python",
        "prompt": "fill",
        "related": [{"path": "b.py", "text": "z"}],
    }


def test_its_calls_are_keyed_limited_and_charged_to_the_case(rig, program):
    server = rig.serve(lambda call: Say(str(call.number), tokens=(10, 5)))
    reply = rig.open(program("print(chat(), chat(), chat(max_tokens=7, stop=None))", server)).complete(
        CASE, USUAL_SAMPLE
    )
    assert (reply.text, reply.cost.calls, reply.cost.tokens) == ("0 1 2\n", 3, 45)
    assert [(call.body["model"], call.body["max_tokens"]) for call in server.calls] == [("small", 32)] * 2 + [
        ("small", 7)
    ]
    assert server.calls[0].headers["authorization"] == f"Bearer {rig.key}"


def test_a_reply_has_the_requests_behind_it_also_when_it_is_replayed(rig, program):
    code = """
turns = [{"content": "Be brief.\\nUse SQL.", "role": "system"}, {"role": "user", "content": "hi"}]
tools = [{"type": "function", "function": {"name": "run"}}]
said = chat(messages=turns, tools=tools, temperature=0)
print(chat(messages=[*turns, {"role": "assistant", "content": said}, {"role": "user", "content": "go"}], tools=tools))
"""
    entry = program(code, server := rig.serve(Say("ok", tool=("run", {"n": 1}))))
    first, second = (paid := rig.open(entry).complete(CASE, USUAL_SAMPLE)).requests
    assert first.text.splitlines() == [
        "route: /v1/chat/completions",
        "model: small",
        "parameters:",
        "  max_tokens: 32",
        "  temperature: 0",
        "tools:",
        "  - type: function",
        "    function:",
        "      name: run",
        "messages:",
        "  - role: system",
        "    content: |",
        "      Be brief.",
        "      Use SQL.",
        "  - role: user",
        "    content: hi",
    ]
    assert "tools: (as in the request before)\nmessages:\n  - (the first 2 of the request before)\n" in second.text
    assert (second.step.seen, second.step.said) == ("go", "ok")
    assert (second.said, second.tool_calls) == ("ok", (("run", '{"n": 1}'),))
    assert rig.open(entry).complete(CASE, USUAL_SAMPLE).requests == paid.requests
    assert len(server.calls) == 2


def test_an_edit_to_the_program_runs_it_again_but_pays_only_for_new_requests(rig, program):
    server = rig.serve()
    before = rig.read(program("print(chat())", server))
    after = rig.read(program("print(chat().upper())", server))
    assert before.settings != after.settings
    assert [rig.open(spec).complete(CASE, USUAL_SAMPLE).text for spec in (before, after)] == ["ok\n", "OK\n"]
    assert len(server.calls) == 1


def test_it_sees_only_its_own_files_and_nothing_of_an_earlier_case(rig, program):
    rig.write({"cases.yml": "answers", "lib/util.py": "", "lib/notes.md": ""})
    code = "import glob; print(sorted(glob.glob('**/*.*', recursive=True))); open('left.txt', 'w')"
    model = rig.open(program(code, files=["lib/*.py"], setup_commands=[["touch", ["built.txt"]]]))
    assert {model.complete(CASE, SampleId(draw=sample)).text for sample in "01"} == {
        "['app.py', 'built.txt', 'lib/util.py']\n"
    }


def test_its_set_up_installs_into_an_environment_of_its_own(rig, program):
    code = "import os, sys, iniconfig; print(iniconfig.__file__.startswith(os.environ['HOME']))"
    model = rig.open(program(code, setup_commands=["pip install --ignore-installed iniconfig"]))
    assert model.complete(CASE, USUAL_SAMPLE).text == "True\n"


def test_commands_start_where_the_config_lies(rig, program):
    rig.write({"app/run.sh": "#!/bin/sh\necho $WORD; basename $PWD", "evals/cases.yml": ""})
    (rig.root / "app/run.sh").chmod(0o755)
    entry = {"provider": "command", "command": ["../app/run.sh"], "env": {"WORD": "hello"}}
    spec = read_model("own", Section.from_value(entry, "evals/ci-eval.yml"), Tree.of_folder(rig.root, "evals"))
    assert spec.files == ("app/run.sh",)
    assert rig.open(spec).complete(CASE, USUAL_SAMPLE).text == "hello\nevals\n"


def test_it_is_never_given_the_file_that_a_hole_was_cut_from(rig, program):
    rig.write({"lib/a.py": "x = 42\n"})
    gap = InfillContext(prefix="x = ", suffix="\n", path="a.py", language="python")
    with pytest.raises(ProviderError, match="holds the answer"):
        rig.open(program("", files=["lib"])).complete(Prompt(text="", gap=gap), USUAL_SAMPLE)


def test_a_program_that_swallows_errors_cannot_hide_an_outage_or_the_cap(rig, program):
    code = "try: chat()\nexcept Exception: pass\nprint('a guess')"
    with pytest.raises(ProviderError, match="503"):
        rig.open(program(code, rig.serve(Fail(503)))).complete(CASE, USUAL_SAMPLE)
    with pytest.raises(BudgetExhausted):
        rig.open(program(code, server := rig.serve()), calls=0).complete(CASE, USUAL_SAMPLE)
    assert not server.calls


def test_calls_from_many_threads_keep_to_the_cap(rig, program):
    server = rig.serve()
    code = "import threading\nfor _ in range(20): threading.Thread(target=chat).start()"
    with pytest.raises(BudgetExhausted):
        rig.open(program(code, server, concurrency=16), calls=5).complete(CASE, USUAL_SAMPLE)
    assert len(server.calls) <= 5


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("post('/fine_tuning/jobs')", "cannot be metered"),
        ("post('/completions', data=b'[')", "not a JSON object"),
        ("chat(model='costlier')", "price of `costlier`"),
        ("chat(max_tokens=-1)", "above 0"),
        ("chat(messages=[{'content': [{'type': 'image_url'}]}])", "`item=image_url` uses tokens"),
        ("post('/responses', previous_response_id='of another case')", "cannot be capped"),
    ],
)
def test_what_cannot_be_metered_is_not_sent(rig, program, code, message):
    server = rig.serve()
    with pytest.raises(ProviderError, match=message):
        rig.open(program(code, server), usd=1).complete(CASE, USUAL_SAMPLE)
    assert not server.calls


def test_each_model_that_it_calls_pays_its_own_price(rig, program):
    code = "post('/embeddings', model='vectors', input='a'); print(chat(), chat(model=json.load(sys.stdin)['task']))"
    prices = {"vectors": {"input": 0.1, "output": 0}, "add": {"input": 5, "output": 10}}
    entry = program(code, server := rig.serve(Say("a", tokens=(1000, 1), fields={"model": "b-2027"})), prices=prices)
    for _ in ("paid", "replayed"):
        reply = rig.open(entry, usd=1).complete(CASE, USUAL_SAMPLE)
        assert (reply.cost.usd, reply.served) == (pytest.approx((100 + 1002 + 5010) / 10**6), ("b-2027",))
    other = Prompt(text="", variables={"task": "large"})
    with pytest.raises(ProviderError, match=r"`prices: \{large: "):
        rig.open(entry).complete(other, USUAL_SAMPLE)
    assert "large" not in {call.body["model"] for call in server.calls}
    assert rig.open(entry | {"prices": {}}).complete(other, USUAL_SAMPLE).unpriced == ("large", "vectors")


def test_what_it_sends_beside_the_body_is_passed_on_and_is_part_of_the_request(rig, program):
    code = """
case = json.load(sys.stdin)
headers = {"Authorization": "Bearer own", "User-Agent": str(os.getpid()), "traceparent": str(os.getpid())}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions" + case.pop("query", ""))
request.headers = headers | case
print(json.load(urllib.request.urlopen(request, b'{"messages": []}'))["choices"][0]["message"]["content"])
"""
    server = rig.serve(lambda call: f"{call.headers.get('x-route')} {call.path.partition('?')[2]}")
    model = rig.open(program(code, server))
    cases = [{}, {"X-Request-Id": "1"}, {"X-Route": "cheap"}, {"query": "?beta=true&pool=b"}]
    replies = [model.complete(Prompt(text="", variables=each), USUAL_SAMPLE) for each in cases]
    assert [reply.text.split() for reply in replies] == [["None"], ["None"], ["cheap"], ["None", "pool=b"]]
    assert [call.headers["authorization"] for call in server.calls] == [f"Bearer {rig.key}"] * 3
    assert "headers:\n  x-route: cheap" in replies[2].requests[0].text


@pytest.mark.parametrize("pattern", ["skills/*", "skills/*/", "sk*", "skills/{a,b}"])
def test_a_folder_that_a_pattern_matches_is_given_whole(rig, program, pattern):
    rig.write({"skills/a/x/rules.md": "", "skills/README.md": ""})
    assert "skills/a/x/rules.md" in rig.read(program("", files=[pattern])).files


def test_without_a_container_it_may_not_run_code_that_is_installed_on_the_machine(rig, program, tmp_path):
    rig.write({"src/shop/__init__.py": "", "run.sh": "cd . && myapp\n", "own.sh": "# not ruff\npython3 app.py | cat"})
    write_files(tmp_path, {"bin/myapp": f"#!/bin/sh\nexec python3 {rig.root}/app.py", "bin/ruff": "#!/bin/sh\n"})
    for path in (tmp_path / "bin").iterdir():
        path.chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin:{os.path.dirname(sys.executable)}"}
    for entry, named in [
        ({"command": "myapp"}, "bin/myapp"),
        ({"command": ["sh", "-c", "A=b exec ruff"]}, "bin/ruff"),
        ({"command": "sh run.sh"}, "bin/myapp"),
        ({"files": ["src"], "env": {"PYTHONPATH": f"{rig.root}/src"}}, "src/shop/__init__.py"),
    ]:
        with pytest.raises(ProviderError, match=f"{named}, which is installed on this machine"):
            rig.open(program("", **{"env": env} | entry)).complete(CASE, USUAL_SAMPLE)
    entry = program("import shop; print(1)", command="sh own.sh", files=["src"], env=env | {"PYTHONPATH": "src"})
    assert rig.open(entry).complete(CASE, USUAL_SAMPLE).text == "1\n"


def test_one_stall_is_not_held_against_it(rig, program, tmp_path):
    code = f"if not os.path.exists(mark := {str(tmp_path / 'mark')!r}): os.mkdir(mark); os.system('sleep 60')\nprint(1)"
    assert rig.open(program(code, timeout=3)).complete(CASE, USUAL_SAMPLE).text == "1\n"


def test_a_fetch_that_ends_it_is_explained_and_one_that_it_survives_is_not_blamed(rig, program):
    code = """
import socket, traceback
try:
    raise socket.gaierror(-3, "Temporary failure in name resolution")
except OSError as error:
    if json.load(sys.stdin)["task"] == "add":
        raise RuntimeError("no tables") from error
    traceback.print_exc()
1 / 0
"""
    model = rig.open(program(code))
    with pytest.raises(ProviderError, match=r"name resolution.*`setup_commands`.*TIKTOKEN_CACHE_DIR"):
        model.complete(CASE, USUAL_SAMPLE)
    assert model.complete(Prompt(text="", variables={"task": ""}), USUAL_SAMPLE).finish is Finish.CRASHED


def test_a_loop_of_calls_ends_and_a_missing_server_is_named(rig, program):
    reply = rig.open(program("while True: chat()", rig.serve())).complete(CASE, USUAL_SAMPLE)
    assert (reply.finish, reply.cost.calls) == (Finish.CRASHED, 200)
    assert "limit of 200 calls" in reply.detail
    with pytest.raises(ProviderError, match="names no server"):
        rig.open(program("chat()")).complete(CASE, USUAL_SAMPLE)


def test_openai_s_own_client_works_through_the_proxy(rig, program):
    code = """
import openai
client, model = openai.OpenAI(), os.environ["OPENAI_MODEL"]
stream = client.chat.completions.create(model=model, messages=[{"role": "user", "content": "hi"}], stream=True)
print("".join(chunk.choices[0].delta.content for chunk in stream))
print(client.responses.create(model=model, input="hi").output_text)
print(client.embeddings.create(model=model, input="hi", encoding_format="float").data[0].embedding)
print([each.id for each in client.models.list()])
print(json.loads(post("/completions", data=iter([b'{"prompt"', b': "in chunks"}'])))["choices"][0]["text"])
"""
    server = rig.serve()
    reply = rig.open(program(code, server, command=[sys.executable, "app.py"])).complete(CASE, USUAL_SAMPLE)
    assert (reply.text, reply.detail) == ("ok\nok\n[0.5]\n['small']\nok\n", "")
    assert "stream" not in server.calls[0].body
    assert server.calls[1].body["max_output_tokens"] == 32


@pytest.mark.parametrize(
    ("code", "entry", "detail"),
    [
        ("print('half'); sys.exit('no template')", {}, "status 1: no template"),
        ("while True: pass", {"timeout": 0.3}, "timed out after 0.3 seconds"),
        ("print('x' * 2**21)", {}, "printed over 1 MiB"),
        ("", {"command": "no-such-program"}, "status 127"),
    ],
)
def test_a_program_that_fails_has_failed_the_case(rig, program, code, entry, detail):
    reply = rig.open(program(code, **entry)).complete(CASE, USUAL_SAMPLE)
    assert (reply.text, reply.finish) == ("", Finish.CRASHED)
    assert detail in reply.detail


def test_a_prompt_that_is_too_long_is_named_as_the_cause(rig, program):
    server = rig.serve(Fail(400, {"error": {"code": "context_length_exceeded"}}))
    assert rig.open(program("chat()", server)).complete(CASE, USUAL_SAMPLE).finish is Finish.PROMPT_TOO_LONG


def test_a_failing_set_up_stops_before_any_case(rig, program):
    with pytest.raises(SetupError, match="`false` exited"):
        rig.open(program("", setup_commands=["false"]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"files": ["**"]}, "takes in the config"),
        ({"files": ["lib/*"]}, "matches no file"),
        ({"files": ["../x"]}, "leaves the repository"),
        ({"command": "a | b"}, "without a shell"),
        ({"command": "a 'b"}, "quotation"),
        ({"command": []}, "command"),
    ],
)
def test_a_bad_entry_is_explained(rig, program, entry, message):
    rig.write({"ci-eval.yml": ""})
    with pytest.raises(ConfigError, match=message):
        rig.read(program("", **entry))


@pytest.mark.docker
def test_in_a_container_it_has_the_model_but_no_network_or_key(rig, program):
    code = "import socket; print(json.dumps([chat(), [name for _, name in socket.if_nameindex()], dict(os.environ)]))"
    entry = program(code, rig.serve())
    rig.use_sandbox("docker")
    answer, interfaces, environ = json.loads(rig.open(entry).complete(CASE, USUAL_SAMPLE).text)
    assert (answer, interfaces) == ("ok", ["lo"])
    assert rig.key not in str(environ)


def test_each_case_has_the_database_as_set_up_left_it(rig, program):
    need_program("pg_ctlcluster")
    rig.write({"db/seed.sql": "CREATE TABLE item AS SELECT 'seed' AS name"})
    code = (
        """os.execvp("psql", ["psql", "-XAtq", os.environ["DATABASE_URL"], "-c", "DELETE FROM item RETURNING name"])"""
    )
    entry = program(code, services=["postgresql"], migrate_commands=["psql -X <db/seed.sql"])
    assert rig.read(entry).files == ("app.py", "db/seed.sql")
    model = rig.open(entry)
    assert [model.complete(Prompt(text=each), USUAL_SAMPLE).text for each in "ab"] == ["seed\n"] * 2


def test_a_crash_is_headed_by_its_error(rig, program):
    reply = rig.open(program("raise KeyError('first') from OSError('inner')")).complete(CASE, USUAL_SAMPLE)
    assert reply.detail.splitlines()[0].endswith("exited with status 1: KeyError: 'first'")
