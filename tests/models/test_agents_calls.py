"""What the proxy does for the calls of agents."""

import json
import uuid
from contextlib import closing

import pytest

from ci_eval.errors import ProviderError
from ci_eval.models.http.upstream import Upstream
from ci_eval.models.metering.apis import ApiRouter
from ci_eval.models.metering.meter import CallMeter
from ci_eval.models.metering.proxy import ProxyRequest
from ci_eval.models.sample_id import USUAL_SAMPLE
from tests.support.provider import Say


def send(rig, server, path, body, **entry):
    given = {key: value for key, value in rig.hosted(server).items() if key != "max_tokens"} | entry
    service = rig.read(given).service
    with closing(Upstream("coder", service, rig.context())) as upstream:
        return json.loads(ApiRouter(service, CallMeter(upstream, USUAL_SAMPLE), 100)(ProxyRequest(path, body)).body)


def test_only_a_limit_that_nobody_chose_is_raised_and_it_is_never_the_agent_s_fault(rig):
    server = rig.serve(lambda call: Say("a", truncated=call.body["max_output_tokens"] < len(call.body["input"])))
    assert send(rig, server, "/responses", {"input": "a" * 200})["status"] == "completed"
    assert send(rig, server, "/responses", {"input": "b" * 200}, max_tokens=100)["status"] == "incomplete"
    assert send(rig, server, "/responses", {"input": "c" * 200, "max_output_tokens": 100})["status"] == "incomplete"
    with pytest.raises(ProviderError, match="100 tokens that ci-eval added, and 400 did not help"):
        send(rig, server, "/responses", {"input": "a" * 500})


def test_a_session_s_ids_are_sent_but_do_not_keep_a_reply_from_replaying(rig):
    server = rig.serve()
    for text in "aab":
        session, turn = str(uuid.uuid4()), {"role": "user", "content": text}
        labels = {"prompt_cache_key": session, "client_metadata": {"session_id": session}}
        send(rig, server, "/responses", {"input": [turn | {"id": f"msg_{session}"}], **labels})
        send(rig, server, "/messages", {"messages": [turn], "metadata": {"user_id": json.dumps(labels)}})
    assert len(server.calls) == 4
    assert all(session in json.dumps(call.body) for call in server.calls[2:])
