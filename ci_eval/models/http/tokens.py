"""Exchanges a workflow's identity for a provider's short-lived credential, again whenever that runs out."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import httpx2
from anthropic.lib.credentials import AccessToken, TokenCache, WorkloadIdentityCredentials, WorkloadIdentityError

from ci_eval.config.access import AnthropicSignIn, AzureSignIn, BedrockSignIn, SignIn, VertexSignIn
from ci_eval.masking import Secrets
from ci_eval.models.http.failures import SignInFailed
from ci_eval.models.http.service import IDENTITY_TOKEN, IDENTITY_URL, Service
from ci_eval.models.http.transport import HttpTransport, NoReply

_SECONDS = 30
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_OAUTH = "urn:ietf:params:oauth"


class Tokens:
    """Safe to share between threads. It contacts only the URLs of its entry, and looks for no other credential."""

    def __init__(self, service: Service, environ: Mapping[str, str], hide: Callable[[str], None]) -> None:
        assert service.options.sign_in
        self._service, self._hide = service, hide
        self._sign_in: SignIn = service.options.sign_in
        self._identity_url, self._request_token = environ[IDENTITY_URL], environ[IDENTITY_TOKEN]
        self._last_identity = ""
        self._cache = TokenCache(self._exchange)

    def current(self) -> str:
        """A bearer token; at Bedrock, the three parts of a credential as JSON. Raises `SignInFailed`."""
        return self._cache.get_token()

    def discard(self) -> None:
        self._cache.invalidate()

    def _exchange(self, *, force_refresh: bool = False) -> AccessToken:
        try:
            match self._sign_in:
                case AzureSignIn() as azure:
                    token = self._at_azure(azure)
                case BedrockSignIn() as bedrock:
                    token = self._at_aws(bedrock)
                case VertexSignIn() as vertex:
                    token = self._at_google(vertex)
                case AnthropicSignIn() as anthropic:
                    token = self._at_anthropic(anthropic)
        except (LookupError, TypeError, ValueError, ElementTree.ParseError) as error:
            raise SignInFailed("a reply holds no token; check `sign_in.token_url`", may_pass=True) from error
        self._hide(token.token)
        return token

    def _identity(self, audience: str) -> str:
        """A new one each time, as it lasts for minutes and some providers take it only once."""
        url = httpx2.URL(self._identity_url).copy_merge_params({"audience": self._sign_in.audience or audience})
        self._last_identity = self._ask("GET", str(url), {"Authorization": f"Bearer {self._request_token}"})["value"]
        return str(self._last_identity)

    def _at_azure(self, entry: AzureSignIn) -> AccessToken:
        is_foundry = str(urlsplit(self._service.url).hostname).endswith(".services.ai.azure.com")
        form = {
            "grant_type": "client_credentials",
            "client_id": entry.client_id,
            "scope": entry.scope or f"https://{'ai' if is_foundry else 'cognitiveservices'}.azure.com/.default",
            "client_assertion_type": f"{_OAUTH}:client-assertion-type:jwt-bearer",
            "client_assertion": self._identity("api://AzureADTokenExchange"),
        }
        url = entry.token_url or f"https://login.microsoftonline.com/{entry.tenant_id}/oauth2/v2.0/token"
        return _bearer(self._post_form(url, form))

    def _at_aws(self, entry: BedrockSignIn) -> AccessToken:
        form = {
            "Action": "AssumeRoleWithWebIdentity",
            "Version": "2011-06-15",
            "RoleArn": entry.role_arn,
            "RoleSessionName": "ci-eval",
            "WebIdentityToken": self._identity("sts.amazonaws.com"),
        }
        url = entry.token_url or f"https://sts.{self._service.aws_region}.amazonaws.com/"
        reply = ElementTree.fromstring(self._post_form(url, form, accept="text/xml"))
        found = {each.tag.rpartition("}")[2]: each.text or "" for each in reply.iterfind(".//{*}Credentials/*")}
        parts = [found[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        for part in parts:
            self._hide(part)
        return AccessToken(json.dumps(parts), _seconds(found["Expiration"]))

    def _at_google(self, entry: VertexSignIn) -> AccessToken:
        pool = "//iam.googleapis.com/" + re.sub(r"^(?:https:)?//[^/]+/", "", entry.workload_identity_provider)
        form = {
            "grant_type": f"{_OAUTH}:grant-type:token-exchange",
            "audience": pool,
            "scope": _GOOGLE_SCOPE,
            "requested_token_type": f"{_OAUTH}:token-type:access_token",
            "subject_token_type": f"{_OAUTH}:token-type:jwt",
            "subject_token": self._identity(f"https:{pool}"),
        }
        own = _bearer(self._post_form(entry.token_url or "https://sts.googleapis.com/v1/token", form))
        if entry.service_account is None:
            return own
        account = f"{entry.service_account_url.rstrip('/')}/v1/projects/-/serviceAccounts/{entry.service_account}"
        headers = {"Authorization": f"Bearer {own.token}"}
        reply = self._ask("POST", f"{account}:generateAccessToken", headers, json={"scope": [_GOOGLE_SCOPE]})
        return AccessToken(reply["accessToken"], _seconds(reply["expireTime"]))

    def _at_anthropic(self, entry: AnthropicSignIn) -> AccessToken:
        root = re.sub(r"(?:/v1(?:/oauth/token)?)?/*$", "", entry.token_url or self._service.url, count=1)
        with closing(HttpTransport(root)) as transport:
            credentials = WorkloadIdentityCredentials(
                identity_token_provider=lambda: self._identity("https://api.anthropic.com"),
                **entry.model_dump(exclude={"type", "audience", "token_url"}),
                http_client=transport.client,
            )
            credentials.bind_base_url(root)
            try:
                return credentials()
            except WorkloadIdentityError as error:
                raise self._failure(root, error.status_code, error.body or str(error)) from None

    def _post_form(self, url: str, form: Mapping[str, str], accept: str = "application/json") -> Any:
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": accept}
        return self._ask("POST", url, headers, data=form)

    def _ask(self, method: str, url: str, headers: Mapping[str, str], **content: Any) -> Any:
        with closing(HttpTransport(url)) as transport:
            try:
                response = transport.perform(
                    lambda timeout: transport.client.request(method, url, headers=headers, timeout=timeout, **content),
                    _SECONDS,
                )
            except NoReply as error:
                raise self._failure(url, None, str(error)) from None
        if response.status != 200:
            raise self._failure(url, response.status, response.body, *headers.values())
        return response.body

    def _failure(self, url: str, status: int | None, said: Any, *sent: str) -> SignInFailed:
        secrets = Secrets.of([self._request_token, self._last_identity, *(each for each in sent if "Bearer" in each)])
        words = " ".join(secrets.mask(said if isinstance(said, str) else json.dumps(said)).split())[:400]
        may_pass = status is None or status >= 500 or status in (408, 429)
        fix = "" if may_pass else "; check `sign_in`, and that the provider trusts this repository's workflows"
        cause = f"HTTP {status}: {words}" if status else words
        return SignInFailed(f"{urlsplit(url).hostname} gave no token ({cause}){fix}", may_pass=may_pass)


def _bearer(reply: Any) -> AccessToken:
    return AccessToken(reply["access_token"], int(time.time()) + int(reply["expires_in"]))


def _seconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp())
