"""What a model's entry sends to be let in, besides a key: a workflow's identity, and a gateway's headers."""

from __future__ import annotations

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from ci_eval.config.section import Options

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LOOKS_LIKE_A_KEY = re.compile(r"^(?:hf|gsk)_[A-Za-z0-9]{30}|(?=[A-Za-z]*\d)[A-Za-z0-9]{24}")
_HOLDS_A_SECRET = re.compile(
    r"auth(?:orization)?$|api[-_]?key|(?:functions|subscription|virtual|access)[-_]key|secret|token$|passw|cookie"
)
_OF_THE_CONNECTION = ("host", "content-length", "content-type", "transfer-encoding", "accept-encoding", "connection")


def _check_variable(name: str) -> str:
    # The value is not shown, as it may be the key itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or _LOOKS_LIKE_A_KEY.search(name):
        raise ValueError("give the name of the variable that holds the key, such as OPENAI_API_KEY, and never the key")
    return name


def _check_token_url(url: str) -> str:
    parts = urlsplit(url)
    is_local = parts.scheme == "http" and parts.hostname in LOOPBACK
    if not (is_local or (parts.scheme == "https" and parts.hostname)) or "@" in parts.netloc:
        raise ValueError("the workflow's identity is sent here, so give a URL that starts with https://")
    return url


Variable = Annotated[str, AfterValidator(_check_variable)]
TokenUrl = Annotated[str, AfterValidator(_check_token_url)]
_Name = Annotated[str, Field(pattern=r"^[\w.@-]+$")]


class _SignIn(Options):
    """Signs in with a GitHub workflow's own identity. The job needs `permissions: {id-token: write}`."""

    audience: str | None = None
    """What the workflow's identity token is made out to. The default is the one that the provider's guide gives."""
    token_url: TokenUrl | None = None
    """Where that token is exchanged, for a national cloud or a private endpoint."""


class AzureSignIn(_SignIn):
    """A federated credential of an app or a managed identity in Microsoft Entra.

    `base_url` is `https://NAME.openai.azure.com/openai/v1`, or `https://NAME.services.ai.azure.com/anthropic`. The
    default audience is `api://AzureADTokenExchange`.
    """

    type: Literal["azure"]
    tenant_id: _Name
    """The directory's id."""
    client_id: _Name
    """The app's or the identity's id."""
    scope: str | None = None
    """The default is that of Azure OpenAI, or of Foundry at a services.ai.azure.com URL."""


class BedrockSignIn(_SignIn):
    """An AWS role that trusts the workflow.

    `base_url` is `https://bedrock-runtime.REGION.amazonaws.com` or
    `https://bedrock-mantle.REGION.api.aws/anthropic`. For OpenAI's APIs, it is either host with `/openai/v1`. The
    default audience is `sts.amazonaws.com`.
    """

    type: Literal["bedrock"]
    role_arn: str = Field(min_length=1)
    """The role to assume."""
    region: _Name | None = None
    """The default is the one in `base_url`."""


class VertexSignIn(_SignIn):
    """Google Cloud's Workload Identity Federation.

    `base_url` ends in `/v1/projects/NAME/locations/REGION`. For OpenAI's APIs, add `/endpoints/openapi`. The default
    audience is the provider's URL at `iam.googleapis.com`.
    """

    type: Literal["vertex"]
    workload_identity_provider: str = Field(min_length=1)
    """Such as projects/123/locations/global/workloadIdentityPools/ci/providers/github."""
    service_account: _Name | None = None
    """The e-mail address of one to act as. Without it, the workflow's own identity needs the role."""
    service_account_url: TokenUrl = "https://iamcredentials.googleapis.com"
    """Where that account's tokens are made."""


class AnthropicSignIn(_SignIn):
    """Anthropic's Workload Identity Federation. The default audience is `https://api.anthropic.com`."""

    type: Literal["anthropic"]
    federation_rule_id: _Name
    """The rule that trusts the workflow."""
    organization_id: _Name
    """The organization that has the rule."""
    service_account_id: _Name | None = None
    """The account to act as."""
    workspace_id: _Name | None = None
    """The workspace to use."""


SignIn = Annotated[AzureSignIn | BedrockSignIn | VertexSignIn | AnthropicSignIn, Field(discriminator="type")]


class SecretHeader(Options):
    """A header whose value is a secret. It is masked as a key is."""

    env: Variable
    """The name of the variable that holds the header's whole value."""


def _check_headers(headers: dict[str, str | SecretHeader]) -> dict[str, str | SecretHeader]:
    checked = {name.lower(): value for name, value in headers.items()}
    if len(checked) < len(headers):
        raise ValueError("two of these differ only in case, and so are one header; remove one")
    for name, value in checked.items():
        if not re.fullmatch(r"[a-z0-9_.-]+", name) or name in _OF_THE_CONNECTION:
            raise ValueError(f"`{name:.40}` is not a header that can be set; remove it")
        if isinstance(value, str) and _HOLDS_A_SECRET.search(name):
            raise ValueError(f"`{name}` holds a secret; put that in a variable, and give `{{env: ITS_NAME}}`")
        if isinstance(value, str) and not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ValueError(f"the value of `{name}` must be one line of ASCII, with no space at either end")
    return checked


Headers = Annotated[dict[str, str | SecretHeader], AfterValidator(_check_headers)]
