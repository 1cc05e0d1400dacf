"""What every provider promises."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_eval.errors import BudgetExhausted, ConfigError
from ci_eval.models import PROVIDERS, import_provider
from ci_eval.models.base import InfillContext, Prompt
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId

TEXT = "size = ok\nsize = "
PROMPT = Prompt(text=TEXT, gap=InfillContext(prefix=TEXT, suffix="\n", path="a.py", language="python"))
PROGRAM = """
    import json, os, sys, urllib.request
    body = json.dumps({"prompt": json.load(sys.stdin)["prompt"]}).encode()
    print(json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/completions", body))["choices"][0]["text"])
"""


@pytest.fixture(params=PROVIDERS)
def entry(request, rig):
    server = rig.serve("ok")
    rig.write({"app.py": PROGRAM, "replies.jsonl": '{"reply": "ok", "cost": {"usd": 0.01, "tokens": 9}}'})
    return {
        "openai": rig.hosted(server),
        "anthropic": rig.hosted(server, provider="anthropic"),
        "llm-ls": rig.llm_ls(server),
        "command": rig.hosted(server, provider="command", command=["python3", "app.py"]),
        "replay": {"provider": "replay", "file": "replies.jsonl"},
        "ngram": {"provider": "ngram"},
    }[request.param]


def test_a_reply_is_paid_for_once_and_replays_when_the_cap_is_spent(rig, entry, monkeypatch):
    model = rig.open(entry, usd=1)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: model.complete(PROMPT, USUAL_SAMPLE), range(4)))
    first = replies[0]
    assert replies == [first] * 4
    assert sum(first.receipts.values()) == first.cost.usd
    worst, spent = rig.read(entry).worst_cost(PROMPT), rig.budget.spent
    assert first.text.startswith("ok")
    assert (spent.usd, spent.tokens, spent.calls) == (first.cost.usd, first.cost.tokens, 1)
    assert 0 < spent.tokens <= worst.tokens
    assert spent.usd <= worst.usd
    assert model.description

    monkeypatch.setattr(rig.sandbox, "start", lambda environment: pytest.fail("a rerun started a job"))
    again = rig.open(entry, usd=0, tokens=0, calls=0).complete(PROMPT, USUAL_SAMPLE)
    assert again == first


def test_another_sample_is_another_call_and_the_cap_stops_it(rig, entry):
    model = rig.open(entry, calls=2)
    for sample in "01":
        model.complete(PROMPT, SampleId(draw=sample))
    with pytest.raises(BudgetExhausted):
        model.complete(PROMPT, SampleId(draw="2"))
    assert rig.budget.spent.calls == 2
    rig.open(entry).complete(PROMPT, SampleId(draw="2"))
    assert rig.budget.spent.calls == 1


def test_a_stopped_run_asks_nothing(rig, entry):
    model = rig.open(entry)
    rig.budget.stop("interrupted")
    with pytest.raises(BudgetExhausted, match="interrupted"):
        model.complete(PROMPT, USUAL_SAMPLE)
    assert rig.budget.spent.calls == 0


def test_a_spec_describes_itself_without_price_or_key(rig, entry):
    spec = rig.read(entry)
    assert json.loads(json.dumps(spec.settings)) == spec.settings == rig.read(entry).settings
    assert not {"price", "retries", "concurrency"} & spec.settings.keys()
    assert [each.api_key_env for each in spec.endpoints] == (["KEY"] if "api_key_env" in entry else [])
    assert spec.with_server_of(spec).parts == spec.parts
    assert spec.priced_by((spec,))[1] is None
    assert spec.concurrency >= 1


def test_the_schema_and_the_reader_refuse_unknown_keys(rig, entry):
    schema = import_provider(PROVIDERS[entry["provider"]]).OPTIONS.model_json_schema()
    assert entry.keys() <= schema["properties"].keys()
    assert schema["additionalProperties"] is False
    with pytest.raises(ConfigError, match="unknown key"):
        rig.read(entry | {"colour": "red"})
