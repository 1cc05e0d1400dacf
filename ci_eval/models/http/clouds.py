"""The calls that a cloud takes in a form of its own, or signed. The vendors' SDKs make those, with no retries."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2
import openai
from botocore.exceptions import BotoCoreError
from openai.providers import bedrock

from ci_eval.models.http.failures import SignInFailed
from ci_eval.models.http.service import Service
from ci_eval.models.http.wires import Body


@contextmanager
def _preparing() -> Iterator[None]:
    """The SDKs also read this machine's variables and AWS profile, and reject some of those."""
    try:
        yield
    except (ValueError, BotoCoreError) as error:
        fix = "check `base_url`, and unset AWS_PROFILE and AWS_BEARER_TOKEN_BEDROCK"
        raise SignInFailed(f"{error!s:.200}; {fix}", may_pass=False) from error


@_preparing()
def post_message(
    service: Service, credential: str, headers: Mapping[str, str], body: Body, **connection: Any
) -> httpx2.Response:
    """To Claude at Bedrock or Vertex. `connection` is the SDK's `http_client` and `timeout`."""
    common: dict[str, Any] = {"max_retries": 0, "default_headers": headers, **connection}
    client: anthropic.AnthropicVertex | anthropic.AnthropicBedrock | anthropic.AnthropicBedrockMantle
    if place := service.vertex_place:
        root, project, region = place
        client = anthropic.AnthropicVertex(
            base_url=root, project_id=project, region=region, access_token=credential, **common
        )
    else:
        common |= _aws_arguments(credential, "aws_access_key", "aws_secret_key", "aws_session_token")
        root = service.url.rstrip("/").removesuffix("/v1")
        kind = anthropic.AnthropicBedrockMantle if root.endswith("/anthropic") else anthropic.AnthropicBedrock
        client = kind(base_url=root, aws_region=service.aws_region, **common)
    try:
        return client.post("/v1/messages", cast_to=httpx2.Response, body=dict(body))
    except anthropic.APIStatusError as error:
        return error.response
    except anthropic.APIConnectionError as error:
        raise error.__cause__ or httpx2.ConnectError(str(error)) from None


@_preparing()
def post_to_bedrock(
    service: Service, credential: str, url: str, headers: Mapping[str, str], body: Body, **connection: Any
) -> httpx2.Response:
    """By one of OpenAI's APIs."""
    keys = _aws_arguments(credential, "access_key_id", "secret_access_key", "session_token")
    try:
        provider = bedrock(base_url=service.url, region=service.aws_region, **keys)
        client = openai.OpenAI(provider=provider, max_retries=0, default_headers=headers, **connection)
        return client.post(url, cast_to=httpx2.Response, body=dict(body))
    except openai.APIStatusError as error:
        return error.response
    except openai.APIConnectionError as error:
        raise error.__cause__ or httpx2.ConnectError(str(error)) from None
    except openai.OpenAIError as error:
        raise ValueError(str(error)) from error


def _aws_arguments(credential: str, *names: str) -> dict[str, Any]:
    """Always given, so that an SDK never looks for a credential on the machine or at its metadata address."""
    is_signing = credential.startswith("[")
    return dict(zip(names, json.loads(credential), strict=True)) if is_signing else {"api_key": credential}
