"""The cluster's API, as plain JSON. A request outlasts throttling and a restart of the server."""

from __future__ import annotations

import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ci_eval.errors import SandboxError
from ci_eval.sandbox.kubernetes.stream import Stream

if TYPE_CHECKING:
    from kubernetes.client import ApiClient
    from urllib3 import HTTPResponse

T = TypeVar("T")
Json = dict[str, Any]

OUTAGE_SECONDS = 600
# A server that has just started refuses even those who have the right, until it has read the roles.
_SETTLING_SECONDS = 30
_REQUEST_SECONDS = 60
_REQUESTS_AT_ONCE = 16
_SECONDS_BETWEEN_NOTICES = 30
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_GROUPS = {"jobs": "apis/batch/v1", "networkpolicies": "apis/networking.k8s.io/v1"}
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Refused(SandboxError):
    """The server understood the request, and would not do it."""

    def __init__(self, status: int, body: bytes | None, pause: str | None = None) -> None:
        self.status, self.reason = status, ""
        self.words = (body or b"").decode(errors="replace").strip()
        with suppress(ValueError, LookupError, TypeError):
            self.reason, self.words = json.loads(self.words).get("reason", ""), json.loads(self.words)["message"]
        self.pause = float(pause) if pause and pause.isdigit() else 0.0
        super().__init__(f"the cluster refused a request with status {status}: {self.words:.600}")


class Api:
    """Safe to share between threads."""

    def __init__(self, environ: Mapping[str, str], namespace: str | None, announce: Callable[[str], None]) -> None:
        self._client, usual = _connect(environ)
        self.namespace = namespace or usual
        self.is_ending = threading.Event()  # from then on, nothing is tried twice
        self._announce = announce
        self._turns = threading.Semaphore(_REQUESTS_AT_ONCE)
        self._has_answered = False
        self._last_outage = float("-inf")
        self._told: dict[str, float] = {}

    def request(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """`path` is from the namespace, such as `pods/NAME`. Raises `Refused`, or `SandboxError` after an outage."""

        def send() -> Json:
            return dict(json.loads(self._send(method, path, body, query).data))

        return self._patiently(send)

    def delete(self, path: str) -> None:
        """Never by force: kubelet 1.34 can crash when a pod vanishes while it runs."""
        try:
            self.request("DELETE", path, {"propagationPolicy": "Background"})
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def may(self, verb: str, group: str, resource: str) -> bool:
        name, _, part = resource.partition("/")
        asked = {"namespace": self.namespace, "verb": verb, "group": group, "resource": name, "subresource": part}
        return bool(self.request("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])

    def watch(self, path: str, opened: Callable[[HTTPResponse], None], **query: str) -> Iterator[Json]:
        """Events, until the server ends the watch or the connection breaks. `opened` gets the means to end it."""
        from urllib3.exceptions import HTTPError

        query |= {"watch": "true", "timeoutSeconds": str(_REQUEST_SECONDS - 10)}
        response = self._patiently(lambda: self._send("GET", path, None, query))
        with closing(response), suppress(HTTPError, OSError, ValueError):
            opened(response)
            yield from map(json.loads, response)

    def open_stream(self, path: str, query: list[tuple[str, str]], check: Callable[[], None]) -> Stream:
        """`check` raises once there is no point in trying again."""
        from kubernetes.stream.ws_client import V4_CHANNEL_PROTOCOL, create_websocket, get_websocket_url
        from websocket import WebSocketBadStatusException

        def connect() -> Stream:
            check()
            _, url, headers, *_ = self._client.param_serialize("GET", self._url(path), auth_settings=["BearerToken"])
            headers["sec-websocket-protocol"] = V4_CHANNEL_PROTOCOL
            try:
                return Stream(create_websocket(self._client.configuration, get_websocket_url(url, query), headers))
            except WebSocketBadStatusException as error:
                pause = (error.resp_headers or {}).get("retry-after")
                raise Refused(error.status_code, error.resp_body, pause) from error

        return self._patiently(connect)

    def tell(self, message: str, topic: str = "") -> None:
        """Now and then, however many threads have it to say."""
        now = time.monotonic()
        if now - self._told.get(topic or message, float("-inf")) > _SECONDS_BETWEEN_NOTICES:
            self._told[topic or message] = now
            self._announce(message)

    def close(self) -> None:
        self._client.close()

    def _url(self, path: str) -> str:
        group = _GROUPS.get(path.partition("/")[0], "api/v1")
        return path if path.startswith("/") else f"/{group}/namespaces/{self.namespace}/{path}"

    def _send(self, method: str, path: str, body: Json | None, query: Mapping[str, str]) -> HTTPResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": "application/json", "Content-Type": kind}
        _, url, headers, *_ = self._client.param_serialize(
            method, self._url(path), None, list(query.items()), headers, auth_settings=["BearerToken"]
        )
        response: HTTPResponse = self._client.call_api(method, url, headers, body, None, _REQUEST_SECONDS).response
        if response.status >= 300:
            raise Refused(response.status, response.data, response.headers.get("Retry-After"))
        return response

    def _patiently(self, send: Callable[[], T]) -> T:
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError
        from websocket import WebSocketException

        give_up, backoff = time.monotonic() + OUTAGE_SECONDS, 0.1
        while True:
            pause = 0.0
            try:
                with self._turns:
                    result = send()
                self._has_answered = True
                return result
            except Refused as refusal:
                self._has_answered = True
                is_settling = refusal.status in (401, 403) and time.monotonic() - self._last_outage < _SETTLING_SECONDS
                if not (refusal.status == 429 or refusal.status >= 500 or refusal.reason == "Conflict" or is_settling):
                    raise
                cause, pause = f"it answers {refusal.status}: {refusal.words:.200}", refusal.pause
            except (ApiException, HTTPError, WebSocketException, OSError) as error:
                self._last_outage, cause = time.monotonic(), f"it does not answer: {error!s:.200}"
            if not self._has_answered or self.is_ending.is_set() or time.monotonic() > give_up:
                raise SandboxError(
                    f"cannot use the cluster at {self._client.configuration.host}, as {cause}; "
                    "check that `kubectl get pods` works with the same KUBECONFIG"
                )
            if backoff > 0.5 or pause:
                self.tell(f"Waiting for the cluster's API, as {cause}", "api")
            self.is_ending.wait(max(pause, backoff) * random.uniform(1, 1.3))
            backoff = min(2 * backoff, 4)


def _connect(environ: Mapping[str, str]) -> tuple[ApiClient, str]:
    """With the namespace that kubectl would take."""
    try:
        from kubernetes import client, config
    except ImportError as error:
        raise SandboxError(
            "the kubernetes sandbox needs its client; install ci-eval again with the extra, as `ci-eval[kubernetes]`"
        ) from error
    from yaml import YAMLError

    settings = client.Configuration()
    paths = environ.get("KUBECONFIG") or os.path.join(environ.get("HOME") or "/nonexistent", ".kube", "config")
    try:
        if environ.get("KUBECONFIG") or os.path.exists(paths):
            config.load_kube_config(paths, client_configuration=settings, persist_config=False)
            namespace = config.list_kube_config_contexts(paths)[1]["context"].get("namespace") or "default"
        elif environ.get("KUBERNETES_SERVICE_HOST"):
            config.load_incluster_config(settings)
            namespace = _OWN_NAMESPACE.read_text().strip()
        else:
            raise SandboxError("there is no cluster to use; set KUBECONFIG, or run in a pod that has a service account")
    except (config.ConfigException, YAMLError, OSError, TypeError, AttributeError) as error:
        # A YAML error quotes its line, which may hold a token.
        cause = "it is not valid YAML" if isinstance(error, YAMLError) else error
        raise SandboxError(
            f"cannot read the cluster's settings ({paths}, or the pod's account): {cause}; check KUBECONFIG"
        ) from error
    settings.connection_pool_maxsize, settings.retries = _REQUESTS_AT_ONCE + 1, False
    return client.ApiClient(settings), namespace
