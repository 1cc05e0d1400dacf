from pathlib import Path

import pytest

from ci_eval.errors import BudgetExhausted, ConfigError, ProviderError
from ci_eval.models.base import Finish, Prompt
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from ci_eval.results import Spend

SAMPLE = (Path(__file__).parents[1] / "fixtures/formats/replay-v1.jsonl").read_bytes()
ENTRY = {"provider": "replay", "file": "replies.jsonl"}


@pytest.fixture(autouse=True)
def recorded(rig):
    rig.write({"replies.jsonl": SAMPLE})


def test_a_recording_of_the_very_prompt_is_served_at_its_cost(rig):
    prompt = Prompt(text="Write add.", variables={"id": "long"})
    with pytest.raises(BudgetExhausted):
        rig.open(ENTRY, usd=0.001).complete(prompt, USUAL_SAMPLE)
    reply = rig.open(ENTRY).complete(prompt, USUAL_SAMPLE)
    assert (reply.text, reply.cost) == (
        "def add(a, b): return a + b",
        Spend(usd=0.002, tokens=40, calls=1, seconds=1.5),
    )


def test_a_pool_is_drawn_from_by_seed_and_sample(rig):
    def draws(seed, temperature=None):
        model = rig.open(ENTRY | {"seed": seed})
        return [
            model.complete(Prompt(text="Write tests for x", temperature=temperature), SampleId(draw=str(n))).text
            for n in range(20)
        ]

    assert draws(1) == draws(1) != draws(2)
    assert len(set(draws(1))) == 2
    assert set(draws(1, 0.8)) == {"def test_two(): ..."}


def test_variables_pick_a_reply_and_a_miss_is_an_error(rig):
    model = rig.open(ENTRY)
    assert model.complete(Prompt(text="x", variables={"id": "long", "n": 1}), USUAL_SAMPLE).finish is Finish.TRUNCATED
    with pytest.raises(ProviderError, match="has no reply"):
        model.complete(Prompt(text="x", variables={"id": "short"}), USUAL_SAMPLE)


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbf" + SAMPLE, SAMPLE.replace(b"\n", b"\r\n\r\n"), SAMPLE.decode().encode("utf-16"), SAMPLE.strip()],
)
def test_how_the_file_was_saved_makes_no_difference(rig, saved):
    clean = rig.read(ENTRY).settings
    rig.write({"replies.jsonl": saved})
    assert rig.read(ENTRY).settings == clean
    rig.write({"replies.jsonl": SAMPLE.replace(b"a + b", b"a - b")})
    assert rig.read(ENTRY).settings != clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no file"),
        ("\n", "has no replies"),
        ('{"reply": ""}\n{"reply"', r"replies\.jsonl:2: not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"reply": "a", "reply": "b"}', "`reply` is there twice"),
        ("[]", "should be a mapping"),
        ('{"replay": ""}', "did you mean `reply`"),
        ('{"reply": "", "cost": {"usd": -1}}', "cost.usd"),
        ('{"version": 2, "text": ""}', "upgrade ci-eval"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_explained(rig, text, message):
    rig.write({"replies.jsonl": text})
    with pytest.raises(ConfigError, match=message):
        rig.read(ENTRY)
