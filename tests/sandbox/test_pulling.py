"""A real engine pulls from a registry on loopback that limits its pulls."""

import hashlib
import io
import json
import os
import secrets
import tarfile
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ci_eval.cache import Cache
from ci_eval.errors import SandboxError
from ci_eval.sandbox import engine, pulling
from ci_eval.sandbox.setup_log import SetupLogs

pytestmark = pytest.mark.docker

DOCKER = "application/vnd.docker"


def describe(data, kind):
    return {"mediaType": f"{DOCKER}.{kind}", "size": len(data), "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}


@contextmanager
def registry(refusal):
    """Gives an image's name. While `refusal()` is a status and a code, its manifest is refused with those."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(secrets.token_hex(8)))
    layer = describe(buffer.getvalue(), "image.rootfs.diff.tar.gzip")
    config = json.dumps({"os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}).encode()
    kind = f"{DOCKER}.distribution.manifest.v2+json"
    parts = {"config": describe(config, "container.image.v1+json"), "layers": [layer]}
    manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, **parts}).encode()
    blobs = {layer["digest"]: buffer.getvalue(), parts["config"]["digest"]: config}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 200, blobs.get(self.path.rpartition("/")[2], manifest)
            if "/manifests/" in self.path and (refused := refusal()):
                status, body = refused[0], json.dumps({"errors": [{"code": refused[1], "message": "no"}]}).encode()
            self.send_response(status)
            self.send_header("Content-Type", kind if status == 200 else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/own/timeout:1"
        finally:
            server.shutdown()


def pull(tmp_path, name, said, check=lambda: None):
    with closing(engine.connect(os.environ)) as api, SetupLogs(Cache(tmp_path), said.append).open(name, "") as log:
        pulling.pull(api, name, log, check)
        api.remove_image(name)


def retries(said):
    return sum("tried again" in line for line in said)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(pulling, "_FIRST_PAUSE_SECONDS", 0.001)


@pytest.mark.parametrize("refusal", [(429, "TOOMANYREQUESTS"), (503, "UNAVAILABLE")])
def test_a_pull_is_tried_again_until_the_registry_allows_it(tmp_path, refusal):
    said = []
    with registry(lambda: retries(said) < 2 and refusal) as name:
        pull(tmp_path, name, said)
    assert retries(said) == 2


@pytest.mark.parametrize(
    ("refusal", "count", "advice"),
    [
        ((429, "TOOMANYREQUESTS"), 4, "in 5 attempts.*raises the limit"),
        ((404, "MANIFEST_UNKNOWN"), 0, "check its name"),
    ],
)
def test_a_pull_that_stays_refused_says_why(tmp_path, refusal, count, advice):
    said = []
    with registry(lambda: refusal) as name, pytest.raises(SandboxError, match=advice):
        pull(tmp_path, name, said)
    assert retries(said) == count


def test_the_wait_ends_with_the_run(tmp_path, monkeypatch):
    def check():
        if retries(said):
            raise SandboxError("the run is ending")

    monkeypatch.setattr(pulling, "_FIRST_PAUSE_SECONDS", 3600)
    said = []
    with registry(lambda: (429, "TOOMANYREQUESTS")) as name, pytest.raises(SandboxError, match="the run is ending"):
        pull(tmp_path, name, said, check)
