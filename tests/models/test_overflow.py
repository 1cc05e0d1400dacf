"""An overlong prompt is known by the server's words, or else by its status and the sizes that it names."""

import pytest

from ci_eval.models.base import Finish
from ci_eval.models.http.failures import classify

# About 6,000 tokens.
REQUEST = {"model": "m", "max_tokens": 4000, "seed": 7000, "messages": [{"role": "user", "content": "word " * 5000}]}


def is_overlong(status, error, request=REQUEST):
    return classify(status, {}, {"error": error}, request).finish is Finish.PROMPT_TOO_LONG


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "the request exceeds the available context size, try increasing it"),
        (500, "input (1880 tokens) is too large to process. increase the physical batch size"),
        (400, "Requested tokens (2285) exceed context window of 2048"),
        (400, "Trying to keep the first 10136 tokens when context the overflows. However, the model is loaded with "
         "context length of only 7866 tokens, which is not enough."),
        (400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        (400, "Cannot truncate prompt with n_keep (13055) >= n_ctx (4096)"),
        (400, "This model's maximum context length is 6048 tokens. However, you requested 6616 tokens"),
        (400, "The decoder prompt (length 5000) is longer than the maximum model length of 4096."),
        (400, "Input length (5000 tokens) exceeds the maximum allowed length (4090 tokens)."),
        (400, "the input length exceeds the context length"),
        (400, "Prompt length (5056) exceeds maximum sequence length (2048)"),
        (400, "The sum of prompt length (9000.0), query length (0) should not exceed max_num_tokens (8192)"),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."),
    ],
)  # fmt: skip
def test_the_words_of_local_servers_are_known_whatever_the_request(status, message):
    assert is_overlong(status, {"message": message}, {})


@pytest.mark.parametrize(
    "error",
    [
        "got 6,012, room for 4,096",
        "输入为 6012，上限为 4096",
        "输入6012个，上限4096个",
        "needs 10012 slots and has 8192",
        "6012 in and 4000 out, 8192 in all",
        "this engine takes 2048 tokens",
        {"message": "no", "have_tokens": 6012, "n_max": 4096},
    ],
)
def test_new_words_are_known_by_the_status_and_the_sizes(error):
    assert is_overlong(400, error) and is_overlong(422, error)
    assert not is_overlong(500, error) and not is_overlong(404, error)
    assert not is_overlong(400, error, {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 16})


@pytest.mark.parametrize(
    "error",
    [
        "max_tokens is 4000, and this model makes at most 2048",
        "max_tokens must be between 512 and 2048",
        "seed 7000 is over 5000",
        "worker 10.0.0.1:8000 failed on 2027-01-01, request req-6012-4096",
        "invalid JSON at line 1 column 6012",
        {"code": 6012, "status": "4096", "message": "bad request"},
        "out of memory: 900000 bytes wanted, 800000 free",
    ],
)
def test_other_numbers_are_no_sign_of_it(error):
    assert not is_overlong(400, error)


@pytest.mark.parametrize("message", ["Daily token limit exceeded for this key", "Your account was flagged for review"])
def test_a_fault_of_the_account_is_no_answer(message):
    assert classify(403, {}, {"error": message}, REQUEST).finish is None
