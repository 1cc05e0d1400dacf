"""Where llm-ls comes from, and what happens when it misbehaves."""

import gzip
import hashlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_eval.errors import ConfigError, ProviderError, SetupError
from ci_eval.models.base import Finish, InfillContext, Prompt
from ci_eval.models.providers.llm_ls import backends
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from ci_eval.worker.relay.lsp import frame, read_frame
from tests.support.llm_ls import stand_in
from tests.support.provider import Fail, Say

pytestmark = pytest.mark.slow


def hole(prefix="x = "):
    return Prompt(text="", gap=InfillContext(prefix=prefix, suffix="\n", path="a.py", language="python"))


@pytest.mark.parametrize(
    ("word", "seconds", "detail"),
    [
        ("HANG", 0.3, "no answer within 0.3 seconds"),
        ("CRASH", 600, "thread panicked"),
        ("GARBLE", 600, "does not speak LSP"),
        ("FAIL", 600, "out of bounds"),
    ],
)
def test_a_hang_or_crash_costs_that_hole_alone(rig, word, seconds, detail):
    model = rig.open(rig.llm_ls(rig.serve(), server_timeout=seconds))
    reply = model.complete(hole(f"{word} = "), USUAL_SAMPLE)
    assert reply.finish is Finish.CRASHED
    assert detail in reply.detail
    assert not any(rig.cache.folder("reply").iterdir())
    if word != "HANG":  # with so short a limit, a busy machine would fail the next hole too
        assert model.complete(hole(), USUAL_SAMPLE).text == "ok"


def test_one_crash_costs_only_a_restart(rig, tmp_path):
    assert rig.open(rig.llm_ls(rig.serve())).complete(hole(f"FLAKY:{tmp_path}/once = "), USUAL_SAMPLE).text == "ok"
    assert (tmp_path / "once").exists()


def test_a_backend_that_never_answers_is_an_outage(rig):
    with pytest.raises(ProviderError, match="no reply within"):
        rig.open(rig.llm_ls(rig.serve(Say(delay=3600)), timeout=0.2, retries=0)).complete(hole(), USUAL_SAMPLE)


@pytest.mark.parametrize("program", [b"#!/bin/sh\necho no libssl >&2", b"\x7fELF for another machine"])
def test_a_server_that_cannot_start_is_not_scored(rig, program):
    entry = rig.llm_ls(rig.serve())
    rig.write({"bin/llm-ls": program})
    model = rig.open(entry)
    for sample in "01":
        with pytest.raises(ProviderError, match=r"does not start.*(no libssl|cannot be executed)") as caught:
            model.complete(hole(), SampleId(draw=sample))
        assert caught.value.lasting


def test_the_server_never_holds_the_key(rig, tmp_path):
    entry = rig.llm_ls(server := rig.serve())
    spy = f"#!/bin/sh\nenv > {tmp_path}/seen\ntee -a {tmp_path}/seen | python3 {tmp_path}/real\n"
    (tmp_path / "real").write_bytes(stand_in("0.5.3"))
    rig.write({"bin/llm-ls": spy.encode()})
    model = rig.open(entry)
    for sample in "01":  # the second, so that tee has written the first
        model.complete(hole(), SampleId(draw=sample))
    seen = (tmp_path / "seen").read_text()
    assert "getCompletions" in seen
    assert "LLM_LOG_LEVEL=warn" in seen
    assert rig.key not in seen
    assert rig.key in server.calls[0].headers["authorization"]


def test_versions_that_send_the_same_prompt_share_one_paid_reply(rig):
    server = rig.serve(lambda call: str(call.number))
    old, new = (rig.open(rig.llm_ls(server, release)) for release in ("0.4.0", "0.5.3"))
    assert old.complete(hole(), USUAL_SAMPLE).text == new.complete(hole(), USUAL_SAMPLE).text
    assert len(server.calls) == 1
    assert old.description != new.description


def test_a_release_is_downloaded_once_and_checked(rig):
    archive = gzip.compress(stand_in("0.4.0"))
    mirror = rig.serve(Fail(200, archive))
    entry = rig.llm_ls(rig.serve(), path=None, version="0.4.0", download_url=mirror.origin + "/r/{version}/{target}.gz")
    assert rig.read(entry).endpoints[1].base_url == f"{mirror.origin}/r"
    with pytest.raises(ConfigError, match="has the hash"):
        rig.open(entry | {"sha256": "0" * 64})
    entry["sha256"] = hashlib.sha256(archive).hexdigest()
    model = rig.open(entry)
    assert model.description == f"llm-ls 0.4.0 (sha256 {hashlib.sha256(stand_in('0.4.0')).hexdigest()[:12]})"
    mirror.script = Fail(404)
    assert rig.open(entry).complete(hole(), USUAL_SAMPLE).text == "ok"
    for kept in rig.cache.folder("llm-ls").iterdir():
        kept.write_bytes(b"damaged")
    with pytest.raises(SetupError, match=r"/r/0\.4\.0/\w+-[\w-]+\.gz \(HTTP 404\)"):
        rig.open(entry)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Fail(200, b"<html>"), "not an executable"),
        (Fail(200, gzip.compress(b"#!" * 99)[:-9]), "cut short"),
        (Fail(200, b"\x1f\x8b" + b"x" * 50), "damaged"),
        (Fail(503), "HTTP 503"),
        (Fail(0), "cannot download"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(rig, answer, message):
    with pytest.raises(SetupError, match=message):
        rig.open(rig.llm_ls(rig.serve(), path=None, download_url=rig.serve(answer).url))
    assert not any(rig.cache.folder("llm-ls").iterdir())


def test_each_side_builds_its_own_source(rig):
    entry = rig.llm_ls(rig.serve(), path="out", build={"files": ["src"], "commands": ["cp src/server.py out"]})
    rig.write({"src/server.py": stand_in("0.4.0")})
    base = rig.read(entry)
    rig.write({"src/server.py": stand_in("main")})
    head = rig.read(entry)
    assert base.settings == head.settings
    assert base.parts != head.parts
    assert head.with_server_of(base).parts == base.parts
    model = rig.open(head)
    assert hashlib.sha256(stand_in("main")).hexdigest()[:12] in model.description
    assert model.complete(hole(), USUAL_SAMPLE).text == "ok"
    with pytest.raises(SetupError, match="left no file"):
        rig.open(entry | {"path": "elsewhere"})


def test_a_tokenizer_is_fetched_by_the_host(rig):
    hub = rig.serve(Fail(200, b'{"model": {}}'))
    rig.environ["HF_ENDPOINT"] = hub.origin
    entry = rig.llm_ls(rig.serve(), tokenizer_config={"repository": "acme/coder"})
    assert rig.open(entry).complete(hole(), USUAL_SAMPLE).text == "ok"
    hub.script = Fail(200, b"<html>")
    rig.open(entry)
    by_url = entry | {"tokenizer_config": {"url": hub.url, "to": "/unused", "api_key_env": "KEY"}}
    assert (hub.url, "KEY") in [(each.base_url, each.api_key_env) for each in rig.read(by_url).endpoints]
    with pytest.raises(SetupError, match="not a tokenizer"):
        rig.open(by_url)


def test_turning_off_the_check_of_certificates_is_a_new_endpoint(rig):
    entry = rig.llm_ls(rig.serve(), url="https://models.example.invalid")
    assert rig.read(entry).endpoints != rig.read(entry | {"tls_skip_verify_insecure": True}).endpoints


@pytest.mark.parametrize(
    ("entry", "path"),
    [
        *(({"url": url}, "/v1/completions") for url in ("/", "/v1", "/v1/", "/v1/completions", "/v1/completions/")),
        ({"url": "/api", "backend": "ollama"}, "/api/generate"),
        ({"url": "/completion", "backend": "llamacpp"}, "/completion"),
        ({"url": "/my/completions", "disable_url_path_completion": True}, "/my/completions"),
    ],
)
def test_the_path_is_completed_alike_for_every_version(rig, entry, path):
    server = rig.serve()
    rig.open(rig.llm_ls(server, "0.5.2", **entry | {"url": server.origin + entry["url"]})).complete(
        hole(), USUAL_SAMPLE
    )
    assert server.calls[0].path == path


@pytest.mark.parametrize(
    ("backend", "given_body", "sent"),
    [
        ("tgi", {"top_p": 0.9, "parameters": {"top_p": 0.5}}, {"parameters": {"top_p": 0.5, "max_new_tokens": 150}}),
        ("openai", {"parameters": {"max_new_tokens": 5, "do_sample": False}}, {"max_tokens": 5, "temperature": 0}),
        ("ollama", {"raw": True, "options": {"num_predict": 5}}, {"raw": True, "options": {"num_predict": 5}}),
    ],
)
def test_settings_follow_a_change_of_backend(rig, backend, given_body, sent):
    assert (
        backends.request_body(rig.read(rig.llm_ls(rig.serve(), backend=backend, request_body=given_body)).options)
        == sent
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"version": "0.4.0"}, "`path` replaces a release"),
        ({"path": None, "version": "../x"}, "version"),
        ({"path": "../llm-ls"}, "leaves the repository"),
        ({"path": None, "build": {"files": ["bin"], "commands": ["true"]}}, "`build` needs `path`"),
        ({"url": None}, "give `url`"),
        ({"backend": "huggingface", "model": "../../other"}, "part of the backend's URL"),
        ({"backend": "huggingface", "url": None, "model": "http://a:b@c"}, "password"),
        ({"request_body": {"parameters": 3}}, "should be a mapping"),
        ({"request_body": {"max_new_tokens": -1}}, "above 0"),
        ({"request_body": {"model": "costlier"}}, "sets `model` itself"),
        ({"tokenizer_config": {}}, "give one of"),
        ({"tokenizer_config": {"path": "none.json"}}, "there is no file"),
    ],
)
def test_a_bad_entry_is_explained(rig, entry, message):
    with pytest.raises(ConfigError, match=message):
        rig.read(rig.llm_ls(rig.serve(), **entry))


MESSAGES = st.lists(st.dictionaries(st.text(), st.text() | st.just("\r\n\r\nContent-Length: 1") | st.integers()))


@given(MESSAGES, st.integers(0, 30))
def test_frames_come_back_whole_or_not_at_all(messages, missing):
    data = b"".join(map(frame, messages))
    stream = io.BytesIO(data)
    assert list(iter(lambda: read_frame(stream), None)) == messages
    stream = io.BytesIO(data[: max(0, len(data) - missing)])
    read = list(iter(lambda: read_frame(stream), None))
    assert read == messages[: len(read)]


@given(st.lists(st.sampled_from([b"Content-Length: ", b"\r\n", b"2", b"-1", b"9" * 12, b"{}", b"[]", b"\xff"])))
def test_anything_else_is_an_end_or_a_value_error(pieces):
    try:
        message = read_frame(io.BytesIO(b"".join(pieces)))
    except ValueError:
        message = None
    assert message in (None, {})
