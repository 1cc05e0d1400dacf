import random
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.models.base import Finish, Prompt
from ci_eval.models.providers.continuation import continue_tokens, tokenize
from ci_eval.models.sample_id import SampleId

CHOICES = "".join(f"pick = {number}\n" for number in range(9)) + "pick = "


def ask(rig, text, sample="0", **entry):
    return rig.open({"provider": "ngram", **entry}).complete(Prompt(text=text), SampleId(draw=sample))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("total = price * count\nother = price + 1\ntotal = price", " * count"),
        ("self.registry = {}\nprint(1)\nself.regi", "stry = {}"),
        ("if first is None:\n    raise KeyError\nif second ", "is None:"),
        ("mode = 1\n" + "x()\n" * 50 + "mode = 2\nmode =", " 2"),
        ("名前 = 'é'\r\nprint(1)\r\n名前 =", " 'é'"),
    ],
    ids=["longest match", "inside a word", "across a new name", "nearest", "any script"],
)
def test_it_continues_from_the_best_match(rig, text, line):
    assert ask(rig, text).text.splitlines()[0] == line


def test_it_knows_nothing_that_the_prompt_does_not_hold(rig):
    assert "count" not in ask(rig, "total = price").text
    assert ask(rig, "").text == ""


def test_only_a_temperature_makes_samples_differ(rig):
    def samples(temperature):
        return {ask(rig, CHOICES, str(n), params={"temperature": temperature, "stop": "\n"}).text for n in range(12)}

    assert len(samples(0)) == 1
    assert len(samples(2)) > 3
    assert not any("\n" in text for text in samples(2))


def test_it_is_free_but_counts_tokens(rig):
    reply = ask(rig, "a b c d e f\na", max_tokens=2)
    assert (reply.text, reply.finish, reply.cost.usd, reply.cost.tokens) == (" b c", Finish.TRUNCATED, 0, 10)


@given(st.text() | st.text("ab (]\n\r\t"), st.sampled_from([0, 1e-9, 1, 100]))
def test_any_text_is_kept_by_its_tokens_and_can_be_continued(text, temperature):
    assert "".join(tokenize(text)) == text
    answer = "".join(islice(continue_tokens(tokenize(text), temperature, random.Random(0)), 20))
    assert set(answer) <= set(text)
