"""What format 1 of the cache stored replays, but for faults of servers, and never for a request that it was not of."""

from dataclasses import replace

import pytest

from ci_eval.cache import digest
from ci_eval.models.base import Prompt
from ci_eval.models.cache_migration import migrate
from ci_eval.models.sample_id import USUAL_SAMPLE

PROMPT = Prompt(text="add")
ABORTED = {"text": "def ad", "body": {"choices": [{"message": {"content": "def ad"}, "finish_reason": "abort"}]}}
LIMITED = {"text": "", "finish": "prompt too long", "status": 413, "body": {"error": {"code": "rate_limit_exceeded"}}}
CROWDED = LIMITED | {"status": 500, "body": {"error": {"code": 500, "message": "Context size has been exceeded."}}}


def store_as_format_1(rig, entry, *, second=False, **fields):
    """With `second`, the sound reply stands where the second release put it, beside the fault."""
    rig.open(entry).complete(PROMPT, USUAL_SAMPLE)
    [key] = rig.cache.keys("exchange")
    kept, old_key = rig.cache.get("exchange", key), rig.read(entry).call(PROMPT).unordered_key(USUAL_SAMPLE)
    rig.cache.remove("exchange", key)
    rig.cache.put("exchange", old_key, kept | fields)
    if second:
        rig.cache.put("exchange", digest(old_key, "again"), kept)
    (rig.cache.root / "v2").rename(rig.cache.root / "v1")
    migrate(rig.cache)


@pytest.mark.parametrize("second", [False, True])
@pytest.mark.parametrize("fault", [ABORTED, LIMITED, *(CROWDED | {"status": each} for each in (500, 502, 503, 200))])
def test_a_fault_that_was_stored_as_an_answer_is_asked_again_at_most_once(rig, fault, second):
    store_as_format_1(rig, entry := rig.hosted(server := rig.serve("whole")), second=second, **fault)
    assert [rig.open(entry).complete(PROMPT, USUAL_SAMPLE).text for _ in range(2)] == ["whole"] * 2
    assert len(server.calls) == (1 if second else 2)


@pytest.mark.parametrize("change_is_first", [False, True])
def test_a_reply_of_unknown_order_goes_to_the_base_alone(rig, change_is_first):
    server = rig.serve(lambda call: "".join(call.body["response_format"]))
    base, head = (rig.hosted(server, params={"response_format": dict.fromkeys(keys)}) for keys in ("ba", "ab"))
    store_as_format_1(rig, base)
    sides = [(base, USUAL_SAMPLE), (head, replace(USUAL_SAMPLE, takes_unordered=not change_is_first))]
    said = [rig.open(entry).complete(PROMPT, sample).text for entry, sample in sides[:: -1 if change_is_first else 1]]
    assert (said, len(server.calls)) == (["ab", "ba"] if change_is_first else ["ba", "ab"], 2)


def test_a_reply_to_an_unknown_key_does_not_go_to_a_change_of_key(rig):
    server, rig.environ["OTHER"] = rig.serve(lambda call: ("first", "second")[call.number]), "sk-other-0123456789abcdef"
    store_as_format_1(rig, base := rig.hosted(server))
    sides = [(base | {"api_key_env": "OTHER"}, replace(USUAL_SAMPLE, takes_anonymous=False)), (base, USUAL_SAMPLE)]
    assert [rig.open(entry).complete(PROMPT, sample).text for entry, sample in sides] == ["second", "first"]
