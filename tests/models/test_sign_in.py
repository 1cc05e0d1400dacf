"""Signing in with a workflow's identity, and a gateway's headers. Every URL is that of a stand-in on loopback."""

import json
import socket
import subprocess
import sys

import pytest
import yaml

from ci_eval.config.schema import Endpoint
from ci_eval.errors import ConfigError, MissingKeyError, ProviderError
from ci_eval.models.base import Prompt
from ci_eval.models.diagnose import probe
from ci_eval.models.sample_id import USUAL_SAMPLE, SampleId
from ci_eval.trust import Trust
from tests.support.clouds import POOL, REQUEST_TOKEN, ROLE, Cloud
from tests.support.provider import Fail, Say, in_turn

PROMPT = Prompt(text="add")
AZURE = {"type": "azure", "tenant_id": "tenant", "client_id": "app", "token_url": "@/tenant/oauth2/v2.0/token"}
BEDROCK = {"type": "bedrock", "role_arn": ROLE, "region": "eu-west-1", "token_url": "@/sts"}
VERTEX = {"type": "vertex", "workload_identity_provider": POOL, "token_url": "@/v1/token", "service_account_url": "@"}
ANTHROPIC = {"type": "anthropic", "federation_rule_id": "fdrl_1", "organization_id": "org"}
PLACE = "/v1/projects/shop/locations/global"
# The provider, the sign-in, the path of `base_url`, and the rest of the path that a call must take.
WAYS = {
    "azure": ("openai", AZURE, "/openai/v1", "/chat/completions"),
    "foundry": ("anthropic", AZURE, "/anthropic", "/v1/messages"),
    "bedrock": ("anthropic", BEDROCK, "", "/model/small:0/invoke"),
    "bedrock mantle": ("anthropic", BEDROCK, "/anthropic", "/v1/messages"),
    "bedrock openai": ("openai", BEDROCK, "/openai/v1", "/chat/completions"),
    "vertex": ("anthropic", VERTEX, PLACE, "/publishers/anthropic/models/small:0:rawPredict"),
    "vertex openai": ("openai", VERTEX | {"service_account": "a"}, f"{PLACE}/endpoints/openapi", "/chat/completions"),
    "anthropic": ("anthropic", ANTHROPIC, "/v1", "/messages"),
}


@pytest.fixture
def cloud(rig, monkeypatch):
    def only_loopback(host, *rest, real=socket.getaddrinfo, **more):
        assert host == "127.0.0.1"
        return real(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "of-this-machine")
    with Cloud(rig.serve()) as cloud:
        rig.environ |= cloud.environ
        yield cloud


def entry(cloud, way, **more):
    provider, sign_in, path, _ = WAYS[way]
    sign_in = {key: value.replace("@", cloud.origin) for key, value in sign_in.items()}
    usual = {"provider": provider, "model": "small:0", "max_tokens": 32, "price": {"input": 1, "output": 2}}
    return usual | {"base_url": cloud.origin + path, "sign_in": sign_in} | more


def ask(model, draws):
    return [model.complete(PROMPT, SampleId(draw=draw)).text for draw in draws]


@pytest.mark.parametrize("way", WAYS)
def test_a_token_is_kept_until_it_ends_and_is_then_renewed(rig, cloud, way):
    model = rig.open(entry(cloud, way, headers={"X-Team": "evals"}), usd=1)
    assert (ask(model, "01"), cloud.issued, cloud.denied) == (["ok"] * 2, 1, 0)
    cloud.live.clear()  # before its time
    cloud.lifetime = 20
    assert (ask(model, "2"), cloud.denied) == (["ok"], 1)
    cloud.live.clear()  # as it said that it would
    assert (ask(model, "3"), cloud.denied) == (["ok"], 1)
    call = cloud.provider.calls[-1]
    assert call.path.startswith("".join(WAYS[way][2:])) and call.headers["x-team"] == "evals"
    assert "of-this-machine" not in json.dumps(call.headers) and "x-api-key" not in call.headers
    assert ("oauth-2025-04-20" in call.headers.get("anthropic-beta", "")) == (way == "anthropic")
    assert (rig.budget.spent.calls, rig.budget.spent.usd) == (5, pytest.approx(cloud.provider.bill.usd))
    assert probe(rig.read(entry(cloud, way)), rig.environ).ok


@pytest.mark.parametrize("way", ["bedrock", "bedrock openai", "vertex"])
def test_an_sdk_makes_no_attempt_of_its_own_and_an_echoed_token_is_masked(rig, cloud, way):
    cloud.provider.script = lambda call: Fail(500) if call.number == 0 else f"{next(iter(cloud.live))}!"
    with pytest.raises(ProviderError, match="HTTP 500"):
        ask(rig.open(entry(cloud, way, retries=0)), "0")
    assert len(cloud.provider.calls) == rig.budget.spent.calls == 1
    cloud.live.clear()
    assert ask(rig.open(entry(cloud, way)), "0") == ["***!"]


@pytest.mark.parametrize("way", ["azure", "bedrock", "vertex", "anthropic"])
def test_a_refused_sign_in_says_why_and_is_never_the_base_s_lasting_fault(rig, cloud, way):
    cloud.exchange_status = 403
    with pytest.raises(ProviderError, match=r"no match for \*\*\*.*trusts this repository") as caught:
        ask(rig.open(entry(cloud, way)), "0")
    assert not caught.value.lasting and REQUEST_TOKEN not in str(caught.value)
    assert rig.budget.spent.calls == 0


def test_a_role_with_no_rights_is_tried_with_one_new_token_and_no_more(rig, cloud):
    cloud.provider.script = in_turn(Fail(403))
    with pytest.raises(ProviderError, match="rights of `sign_in`"):
        ask(rig.open(entry(cloud, "azure")), "0")
    assert cloud.issued == len(cloud.provider.calls) == 2


@pytest.mark.parametrize("way", ["azure", "bedrock", "bedrock openai", "vertex"])
def test_outside_a_workflow_the_key_serves(rig, cloud, way):
    rig.environ = {"KEY": rig.key}
    with pytest.raises(MissingKeyError, match="id-token: write"):
        rig.open(entry(cloud, way))
    cloud.live[rig.key] = ""
    assert (ask(rig.open(entry(cloud, way, api_key_env="KEY")), "0"), cloud.issued) == (["ok"], 0)


def test_a_gateway_s_headers_are_sent_masked_and_part_of_the_reply_s_key(rig):
    server = rig.serve(lambda call: Say(f"{call.headers['x-route']} {call.headers['gateway-auth'].split()[1]}"))
    rig.environ["GATEWAY"] = "Bearer 0123456789abcdef"
    for route in "ab":
        model = rig.open(rig.hosted(server, headers={"X-Route": route, "Gateway-Auth": {"env": "GATEWAY"}}), usd=1)
        assert model.complete(PROMPT, USUAL_SAMPLE).text == f"{route} ***"


def test_a_change_may_send_only_the_sign_in_and_the_headers_that_the_base_sends_to_that_url(rig, cloud):
    base = entry(cloud, "azure", headers={"x-route": "a", "x-key": {"env": "KEY"}})
    trust = Trust(endpoints=rig.read(base).endpoints)
    assert trust.unlisted_endpoint(rig.read(base | {"headers": {"X-Route": "a"}, "sign_in": None}).endpoints) is None
    for edit in [
        {"base_url": "http://127.0.0.1:1/v1"},
        {"headers": {"x-route": "b"}},
        {"headers": {"x-key": {"env": "OTHER"}}},
        {"headers": {"x-other": {"env": "KEY"}}},
        {"sign_in": base["sign_in"] | {"token_url": "http://127.0.0.1:1"}},
        {"sign_in": base["sign_in"] | {"audience": "another cloud"}},
    ]:
        unlisted = trust.unlisted_endpoint(endpoints := rig.read(base | edit).endpoints)
        granted = Endpoint.model_validate(yaml.safe_load(unlisted.as_written))
        assert Trust(endpoints=(granted,)).unlisted_endpoint(endpoints) is None


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"headers": {"Authorization": "Bearer hunter2"}}, "holds a secret"),
        ({"headers": {"x-functions-key": "hunter2"}}, "holds a secret"),
        ({"headers": {"Host": "a"}}, "not a header that can be set"),
        ({"headers": {"a": "b\nc"}}, "one line"),
        ({"sign_in": {"type": "bedrock", "role_arn": ROLE}}, "or a `region`"),
        ({"sign_in": {"type": "vertex", "workload_identity_provider": POOL}}, "projects/NAME"),
        ({"sign_in": {"type": "azure", "tenant_id": "a"}}, "`client_id` is missing"),
        ({"sign_in": ANTHROPIC | {"token_url": "http://a.invalid"}}, "https://"),
        ({"sign_in": {"type": "aws"}}, "bedrock"),
    ],
)
def test_a_bad_entry_is_explained(rig, more, message):
    with pytest.raises(ConfigError, match=message) as caught:
        rig.read({"provider": "openai", "model": "m", "base_url": "http://127.0.0.1:1/v1"} | more)
    assert "hunter2" not in str(caught.value)


def test_no_sdk_and_no_server_code_is_imported_for_an_app_with_a_key():
    code = "import sys, ci_eval.models.providers.command, ci_eval.models.http.transport; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"openai", "anthropic", "botocore"}.isdisjoint(loaded)
    assert {"ci_eval.toolchains.base", "ci_eval.sandbox.services"}.isdisjoint(loaded)
