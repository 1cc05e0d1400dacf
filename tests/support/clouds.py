"""On loopback: GitHub's identity tokens, each cloud's exchange, and a model that takes only what those gave out.

The forms are those of the SDKs' sources: anthropic, openai, azure-identity, google-auth and botocore.
"""

import hashlib
import hmac
import json
import re
import secrets
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

REQUEST_TOKEN = "the-runner-s-own-request-token"
POOL = "projects/1/locations/global/workloadIdentityPools/ci/providers/github"
ROLE = "arn:aws:iam::1:role/evals"
OAUTH = "urn:ietf:params:oauth"
GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
# By path: the field with the identity token, its audience, and the other fields.
EXCHANGES = {
    "/tenant/oauth2/v2.0/token": (
        "client_assertion",
        "api://AzureADTokenExchange",
        {
            "grant_type": "client_credentials",
            "client_id": "app",
            "scope": "https://cognitiveservices.azure.com/.default",
            "client_assertion_type": f"{OAUTH}:client-assertion-type:jwt-bearer",
        },
    ),
    "/sts": (
        "WebIdentityToken",
        "sts.amazonaws.com",
        {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": ROLE, "RoleSessionName": "ci-eval"},
    ),
    "/v1/token": (
        "subject_token",
        f"https://iam.googleapis.com/{POOL}",
        {
            "grant_type": f"{OAUTH}:grant-type:token-exchange",
            "audience": f"//iam.googleapis.com/{POOL}",
            "scope": GOOGLE_SCOPE,
            "requested_token_type": f"{OAUTH}:token-type:access_token",
            "subject_token_type": f"{OAUTH}:token-type:jwt",
        },
    ),
    "/v1/oauth/token": (
        "assertion",
        "https://api.anthropic.com",
        {"grant_type": f"{OAUTH}:grant-type:jwt-bearer", "federation_rule_id": "fdrl_1", "organization_id": "org"},
    ),
}


class Cloud:
    def __init__(self, provider):
        """`provider` is a `Provider`, which need not be listening. It gets the calls that are let in."""
        self.provider = provider
        self.lifetime = 3600
        self.exchange_status = 200
        self.issued = self.denied = 0
        self.identities = {}  # the audience of each that has not been used
        self.live = {}  # by token, its secret for signing
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.environ = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.origin}/identity?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": REQUEST_TOKEN,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, target, headers, data):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if path == "/identity":
            if bearer != REQUEST_TOKEN or "api-version" not in query:
                return 401, {}
            self.identities[token := f"identity-{secrets.token_hex(16)}"] = query["audience"]
            return 200, {"value": token}
        if path in EXCHANGES:
            return self._exchange(path, json.loads(data) if "oauth/" in path else dict(parse_qsl(data.decode())))
        if not (bearer in self.live or self._is_signed(path, headers, data)):
            self.denied += 1
            return 403 if "x-amz-date" in headers else 401, {"message": "the token has expired"}
        if path.endswith(":generateAccessToken"):
            assert json.loads(data) == {"scope": [GOOGLE_SCOPE]}
            return 200, {"accessToken": self._issue(), "expireTime": self._end()}
        if not data:
            return 200, {"data": []}
        as_messages = "/messages" * path.endswith((":rawPredict", "/invoke"))
        reply = self.provider.answer(path + as_messages, headers, json.loads(data))
        return reply.status, reply.body

    def _exchange(self, path, form):
        field, audience, others = EXCHANGES[path]
        token = form.pop(field)
        if self.exchange_status != 200 or self.identities.pop(token, None) != audience or form != others:
            return self.exchange_status if self.exchange_status != 200 else 400, {"error": f"no match for {token}"}
        self.issued += 1
        token = self._issue()
        if path != "/sts":
            return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        parts = {"AccessKeyId": "ASIA1", "SecretAccessKey": self.live[token], "SessionToken": token}
        inner = "".join(f"<{name}>{text}</{name}>" for name, text in (parts | {"Expiration": self._end()}).items())
        name, space = "AssumeRoleWithWebIdentity", 'xmlns="https://sts.amazonaws.com/doc/2011-06-15/"'
        return (
            200,
            f"<{name}Response {space}><{name}Result><Credentials>{inner}</Credentials></{name}Result></{name}Response>",
        )

    def _issue(self):
        self.live[token := f"token-{secrets.token_hex(16)}"] = secrets.token_hex(20)
        return token

    def _end(self):
        return (datetime.now(UTC) + timedelta(seconds=self.lifetime)).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _is_signed(self, path, headers, data):
        """By AWS's Signature Version 4, for the service that the path belongs to."""
        service = "bedrock" if path.endswith("/invoke") else "bedrock-mantle"
        form = rf"AWS4-HMAC-SHA256 Credential=ASIA1/(\d+/eu-west-1/{service}/\w+), SignedHeaders=(\S+), Signature=(\w+)"
        found, secret = re.fullmatch(form, headers.get("authorization", "")), headers.get("x-amz-security-token")
        if not found or secret not in self.live:
            return False
        scope, names, signature = found.groups()
        signed = "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names.split(";"))
        request = "\n".join(["POST", quote(path), "", signed, names, hashlib.sha256(data).hexdigest()])
        text = "\n".join(
            ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
        )
        key = f"AWS4{self.live[secret]}".encode()
        for part in (*scope.split("/"), text):
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex() == signature


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, body = self.server.cloud.answer(
            self.path, headers, self.rfile.read(int(headers.get("content-length", 0)))
        )
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
