"""The protocol, against the stand-in and against each real llm-ls in LLM_LS_BIN (paths, joined as in PATH)."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_eval.errors import ProviderError
from ci_eval.models.base import Finish, InfillContext, Prompt
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from tests.support.provider import Fail, in_turn

pytestmark = pytest.mark.slow

NOT_HERE = pytest.param("", marks=pytest.mark.skip(reason="LLM_LS_BIN names no real llm-ls"))
REAL = [path for path in os.environ.get("LLM_LS_BIN", "").split(os.pathsep) if path] or [NOT_HERE]
each_release = pytest.mark.parametrize("release", ["0.4.0", "0.5.2", "0.5.3", "main", *REAL])
each_dialect = pytest.mark.parametrize("release", ["0.4.0", "0.5.3", *REAL])
FIM = {"enabled": True, "prefix": "<P>", "middle": "<M>", "suffix": "<S>"}


def hole(prefix="def f():\n    return 1 + ", suffix="\nx = 2\n", language="python"):
    return Prompt(text="", gap=InfillContext(prefix=prefix, suffix=suffix, path="src/a b.py", language=language))


@each_release
@pytest.mark.parametrize(
    ("backend", "paths", "settings"),
    [
        ("huggingface", {"/models/small"}, {"parameters": {"max_new_tokens": 9, "seed": 1, "return_full_text": False}}),
        ("tgi", {"/generate"}, {"parameters": {"max_new_tokens": 9, "seed": 1, "return_full_text": False}}),
        ("ollama", {"/api/generate"}, {"options": {"num_predict": 9, "seed": 1}, "model": "small", "stream": False}),
        ("openai", {"/v1/completions"}, {"max_tokens": 9, "seed": 1, "model": "small", "stream": False}),
        ("llamacpp", {"/completions", "/v1/completions"}, {"n_predict": 9, "seed": 1}),
    ],
)
def test_a_flat_request_body_reaches_each_backend_where_it_is_read(rig, release, backend, paths, settings):
    server = rig.serve("4<END>2")
    flat = {"max_new_tokens": 9, "seed": 1}
    model = rig.open(
        rig.llm_ls(server, release, backend=backend, request_body=flat, fim=FIM, tokens_to_clear=["<END>"])
    )
    assert model.complete(hole(), USUAL_SAMPLE).text == "42"
    (call,) = server.calls
    assert call.path in paths
    assert call.prompt == "<P>def f():\n    return 1 + <S>\nx = 2\n<M>"
    assert settings.items() <= call.body.items()
    assert call.headers["authorization"] == f"Bearer {rig.key}"


@each_dialect
def test_the_cursor_is_found_in_any_text_on_one_warm_server(rig, release):
    server = rig.serve()
    model = rig.open(rig.llm_ls(server, release, fim=FIM))
    texts = [
        ("s = 'é漢🙂' + ", "\n"),
        ("a = 1\r\nb = ", "\r\nc = 3\r\n"),
        ("# \f and \u2028\na = ", "\n"),
        ("\ufeffa = 1\n\tb = ", "\n"),
        ("last = ", ""),
        ("a = 1\n", ""),
    ]
    for prefix, suffix in texts:
        assert model.complete(hole(prefix, suffix, "plaintext"), USUAL_SAMPLE).text == "ok"
        assert server.calls[-1].prompt == "<P>{}<S>{}<M>".format(prefix, suffix or "\n")


@each_dialect
def test_the_window_bounds_the_prompt(rig, release):
    server = rig.serve()
    rig.open(rig.llm_ls(server, release, context_window=12)).complete(hole("a = 1\nb = 2\nc = "), USUAL_SAMPLE)
    assert server.calls[0].prompt == "b = 2\nc = "


@each_dialect
def test_holes_in_one_file_are_not_mixed_up(rig, release):
    model = rig.open(rig.llm_ls(rig.serve(lambda call: call.prompt), release, concurrency=2))
    prefixes = [f"x{number} = " for number in range(30)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda prefix: model.complete(hole(prefix), USUAL_SAMPLE).text, prefixes)) == prefixes


@each_dialect
def test_no_completion_is_an_empty_answer(rig, release):
    server = rig.serve()
    reply = rig.open(rig.llm_ls(server, release)).complete(hole("value = na", "mes_of_things\n"), USUAL_SAMPLE)
    assert (reply.text, reply.finish, server.calls) == ("", Finish.COMPLETE, [])


@each_dialect
def test_an_outage_is_not_a_wrong_answer_but_a_long_prompt_is(rig, release):
    too_long = Fail(400, {"error": {"code": "context_length_exceeded"}})
    model = rig.open(rig.llm_ls(rig.serve(in_turn(Fail(503), too_long, "ok")), release, retries=0))
    with pytest.raises(ProviderError, match="503"):
        model.complete(hole(), USUAL_SAMPLE)
    assert model.complete(hole(), USUAL_SAMPLE).finish is Finish.PROMPT_TOO_LONG
    assert model.complete(hole(), SampleId(draw="1")).text == "ok"


@each_dialect
def test_a_tokenizer_is_used_or_else_refused(rig, release):
    words = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    rig.write({"good.json": json.dumps({"version": "1.0", "added_tokens": [], "model": words}), "bad.json": "{}"})
    server = rig.serve()
    entry = rig.llm_ls(server, release, context_window=4)
    rig.open(entry | {"tokenizer_config": {"path": "good.json"}}).complete(hole("long_name = 1\nb = "), USUAL_SAMPLE)
    if "/" in release:  # the stand-in counts bytes all the same
        assert server.calls[0].prompt == "long_name = 1\nb = "
    with pytest.raises(ProviderError, match="cannot load the tokenizer"):
        rig.open(entry | {"tokenizer_config": {"path": "bad.json"}}).complete(hole(), USUAL_SAMPLE)
