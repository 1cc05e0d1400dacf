"""Engines and registries as users have them: a context, TLS, a pull and a private image."""

import base64
import io
import json
import os
import secrets
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from ci_eval.errors import SandboxError
from ci_eval.sandbox import engine
from ci_eval.sandbox.base import Recipe
from tests.support.context import make_context
from tests.support.engines import over_tls
from tests.support.needs import need_program
from tests.support.repos import write_files
from tests.support.servers import serving

pytestmark = pytest.mark.docker


def test_a_context_leads_to_an_engine_over_tls_whose_stream_carries_both_ways_at_once(tmp_path):
    with over_tls(tmp_path) as environ:
        with closing(engine.connect(environ)) as api:
            assert api.base_url.startswith("https://127.0.0.1:")
        with pytest.raises(SandboxError, match="context `gone` cannot be read"):
            engine.connect(environ | {"DOCKER_CONTEXT": "gone"})
        with make_context(tmp_path, "docker", environ=environ) as context, ThreadPoolExecutor(4) as threads:
            job = context.sandbox.start(context.sandbox.prepare(Recipe(name="empty")))
            sent = [secrets.token_bytes(500_000) for _ in range(24)]
            assert list(threads.map(lambda data: job.run(["cat"], stdin=data, timeout=120).stdout, sent)) == sent


def publish(api, name):
    """Pushes a new image with the tag 1, and takes it out of the engine. Returns its id."""
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(secrets.token_hex(8)))
    api.import_image_from_data(layer.getvalue(), name, "1")
    image = engine.find_image(api, f"{name}:1")
    assert "error" not in api.push(name, "1", auth_config={"username": "me", "password": "secret"})
    api.remove_image(f"{name}:1")
    return image


@contextmanager
def private_image(tmp_path):
    """Its name and its id. It is in a registry that wants a password, and not in the engine."""
    login = subprocess.check_output([need_program("htpasswd"), "-nbB", "me", "secret"], text=True)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "store")}},
        "auth": {"htpasswd": {"realm": "tests", "path": str(tmp_path / "logins")}},
    }
    write_files(tmp_path, {"logins": login, "registry.yml": json.dumps(config)})
    command = [
        "env",
        "REGISTRY_HTTP_ADDR=127.0.0.1:{port}",
        need_program("docker-registry"),
        "serve",
        str(tmp_path / "registry.yml"),
    ]
    with serving(command) as port, closing(engine.connect(os.environ)) as api:
        image = publish(api, name := f"127.0.0.1:{port}/own/image")
        try:
            yield f"{name}:1", image
        finally:
            if engine.find_image(api, f"{name}:1"):
                api.remove_image(f"{name}:1")


def test_a_private_image_is_pulled_with_the_user_s_login_and_a_failed_pull_says_why(tmp_path):
    def pull(name):
        with make_context(tmp_path, "docker", environ={"DOCKER_CONFIG": str(tmp_path)}) as context:
            context.sandbox.fingerprint(Recipe(name="own", image=name))

    with private_image(tmp_path) as (name, image):
        with pytest.raises(SandboxError, match=r"could not pull the image .*(credentials|nauthorized).*`docker login`"):
            pull(name)
        auths = {name.partition("/")[0]: {"auth": base64.b64encode(b"me:secret").decode()}}
        write_files(tmp_path, {"config.json": json.dumps({"auths": auths})})
        with pytest.raises(SandboxError, match=r"could not pull the image .*(not found|unknown).*check its name"):
            pull(name.replace("image:1", "image:2"))
        pull(name)
        with closing(engine.connect(os.environ)) as api:
            assert engine.find_image(api, name) == image


def test_a_new_machine_pulls_a_remembered_image_only_if_its_tag_has_moved(tmp_path):
    def fingerprint():
        with make_context(tmp_path, "docker", environ={"DOCKER_CONFIG": str(tmp_path)}) as context:
            return context.sandbox.fingerprint(Recipe(name="own", image=name))

    with private_image(tmp_path) as (name, _), closing(engine.connect(os.environ)) as api:
        auths = {name.partition("/")[0]: {"auth": base64.b64encode(b"me:secret").decode()}}
        write_files(tmp_path, {"config.json": json.dumps({"auths": auths})})
        first = fingerprint()
        api.remove_image(name)
        assert (fingerprint(), engine.find_image(api, name)) == (first, None)
        publish(api, name.removesuffix(":1"))
        assert fingerprint() != first
