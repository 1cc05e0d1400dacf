"""The bound on a request that carries a conversation on."""

import pytest

from ci_eval.models.base import Reply
from ci_eval.models.http.calls import ModelCall
from ci_eval.models.http.exchanges import Exchange
from ci_eval.models.http.wires import ANTHROPIC
from ci_eval.models.metering.conversations import most_input

TEXT = "x" * 400_000
MARKED = {"role": "user", "content": [{"type": "text", "text": TEXT, "cache_control": {"type": "ephemeral"}}]}
USE = {"role": "assistant", "content": [{"type": "tool_use", "input": {}}]}
NEW = {"role": "user", "content": "y" * 1000}
BILLED = {"usage": {"input_tokens": 10, "cache_read_input_tokens": 99_990, "output_tokens": 50}}


def bound(*messages, **fields):
    def call(turns, more):
        return ModelCall("url", {"model": "m", "max_tokens": 9, "messages": list(turns), **more}, ANTHROPIC)

    return most_input(call(messages, fields), [(call([MARKED, USE], {}), Exchange(Reply(text=""), 200, BILLED))])


def test_earlier_turns_count_as_they_were_billed_wherever_the_cache_mark_is():
    assert 101_050 < bound({"role": "user", "content": TEXT}, USE, NEW) < 101_250


@pytest.mark.parametrize(
    ("messages", "fields"),
    [
        ([MARKED, USE, NEW], {"system": TEXT}),
        ([MARKED, USE, NEW], {"model": "other"}),
        ([NEW, MARKED, USE], {}),
        ([MARKED, USE | {"content": [{"type": "tool_use", "input": {"cache_control": TEXT}}]}], {}),
    ],
)
def test_any_other_difference_leaves_the_bound_to_the_bytes(messages, fields):
    assert bound(*messages, **fields) is None
