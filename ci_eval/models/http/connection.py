"""An entry's way into its server: its key or its sign-in, and its headers."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from ci_eval.errors import MissingKeyError
from ci_eval.models.http.service import IDENTITY_TOKEN, IDENTITY_URL, Service, read_key
from ci_eval.models.http.wires import Body

if TYPE_CHECKING:
    from ci_eval.models.http.tokens import Tokens
    from ci_eval.models.http.transport import HttpTransport, Response

_FEDERATED = "oauth-2025-04-20"


class Connection:
    """Making one contacts nothing and imports no client. Raises `MissingKeyError`."""

    def __init__(self, name: str, service: Service, environ: Mapping[str, str]) -> None:
        options = service.options
        self._service, self._environ = service, environ
        self.signs_in = bool(options.sign_in and environ.get(IDENTITY_URL) and environ.get(IDENTITY_TOKEN))
        if options.sign_in and not self.signs_in and not environ.get(options.api_key_env or ""):
            raise MissingKeyError(
                f"the model `{name}` signs in as a workflow, and this run has no such identity; give the job "
                "`permissions: {id-token: write}`, or elsewhere set the variable that its `api_key_env` names"
            )
        self._key = "" if self.signs_in else read_key(options.api_key_env, environ, name)
        secret = {
            key: read_key(each.env, environ, name) for key, each in options.headers.items() if not isinstance(each, str)
        }
        self._headers = {key: each for key, each in options.headers.items() if isinstance(each, str)} | secret
        # A header's value may be a scheme and then the key.
        self._secrets = [self._key, *(each.split()[-1] for each in secret.values())]
        self._lock = threading.Lock()
        self._transport: HttpTransport | None = None
        self._tokens: Tokens | None = None

    def _open(self) -> None:
        from ci_eval.models.http.transport import HttpTransport

        with self._lock:
            if self._transport is None:
                self._transport = HttpTransport(self._service.url, self._secrets, verify=self._service.verify)
            if self._service.aws_region or self._service.vertex_place:
                import_module("ci_eval.models.http.clouds")  # now, or it would count in the first call's latency
            if self.signs_in and self._tokens is None:
                from ci_eval.models.http.tokens import Tokens

                self._tokens = Tokens(self._service, self._environ, self._transport.hide)

    def credential(self) -> str:
        """Raises `SignInFailed`."""
        self._open()
        return self._tokens.current() if self._tokens else self._key

    def renew(self) -> None:
        if self._tokens:
            self._tokens.discard()

    def send(
        self, url: str, given: Mapping[str, str], body: Body | None, seconds: float, *, is_messages: bool
    ) -> Response:
        """POST a body, or GET without one. Raises `NoReply` or `SignInFailed`."""
        credential, service = self.credential(), self._service
        transport, cloud = self._transport, service.options.sign_in and service.options.sign_in.type
        assert transport
        headers = {**given, **self._headers}
        if body is not None and (cloud == "bedrock" or (cloud == "vertex" and is_messages)):
            from ci_eval.models.http import clouds

            post = partial(clouds.post_to_bedrock, service, credential, url)
            post = partial(clouds.post_message, service, credential) if is_messages else post
            return transport.perform(
                lambda timeout: post(headers, body, http_client=transport.client, timeout=timeout), seconds
            )
        if self.signs_in and cloud == "anthropic":
            headers["anthropic-beta"] = ",".join(filter(None, [headers.get("anthropic-beta"), _FEDERATED]))
        return transport.send(url, self._key_headers(credential, is_messages) | headers, body, seconds)

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _key_headers(self, key: str, is_messages: bool) -> dict[str, str]:
        bearer = {"authorization": f"Bearer {key}"} if key else {}
        if not is_messages:
            return bearer
        version = {"anthropic-version": "2023-06-01"}
        if self.signs_in or not key:
            return version | bearer
        # A gateway that serves both vendors' APIs may read the key from either place.
        return version | {"x-api-key": key} | ({} if self._service.client == "anthropic" else bearer)
