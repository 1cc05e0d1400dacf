"""Other ways to an engine than the usual socket. Each gives the variables that lead to it."""

import hashlib
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from ci_eval.sandbox.containers import DEFAULT_IMAGE
from tests.support.needs import lacking, need_program
from tests.support.repos import write_files
from tests.support.servers import serving

# Podman's own defaults ask for more than a nested machine may give.
_PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
"""


@contextmanager
def over_tls(folder):
    """The usual engine, as the current context, over TCP and with a client's certificate."""
    host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    if not host.startswith("unix://"):
        pytest.skip("the engine is not on a socket that TLS can be put in front of")
    key = hashlib.sha256(b"remote").hexdigest()
    write_certificates(keys := folder / "contexts/tls" / key / "docker")
    listen = f"OPENSSL-LISTEN:{{port}},bind=127.0.0.1,fork,cert={keys}/cert.pem,key={keys}/key.pem,cafile={keys}/ca.pem"
    with serving([need_program("socat"), listen, f"UNIX-CONNECT:{host.removeprefix('unix://')}"]) as port:
        meta = {"Endpoints": {"docker": {"Host": f"tcp://127.0.0.1:{port}"}}}
        write_files(
            folder, {"config.json": '{"currentContext": "remote"}', f"contexts/meta/{key}/meta.json": json.dumps(meta)}
        )
        yield {"DOCKER_HOST": "", "DOCKER_CONFIG": str(folder)}


@contextmanager
def podman(folder):
    """A service with a store of its own, which gets the base image from Docker."""
    program, image = need_program("podman"), os.environ.get("CI_EVAL_IMAGE", DEFAULT_IMAGE)
    if os.geteuid():
        lacking("Podman is tested as root only")
    write_files(folder, {"containers.conf": _PODMAN_SETTINGS})
    with tempfile.TemporaryDirectory() as short:  # the paths of its sockets have a limit
        # In that folder, since it leaves a file where it was started when a job runs out of memory.
        command = [
            "env",
            f"--chdir={folder}",
            f"CONTAINERS_CONF={folder}/containers.conf",
            program,
            f"--root={folder}/store",
        ]
        command += [f"--runroot={short}/run", f"--tmpdir={short}/tmp"]
        with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE) as saving:
            subprocess.run([*command, "load", "--quiet"], stdin=saving.stdout, check=True)
        try:
            with serving([*command, "system", "service", "--time=0", "tcp://127.0.0.1:{port}"]) as port:
                yield {"DOCKER_HOST": f"tcp://127.0.0.1:{port}"}
        finally:
            subprocess.run([*command, "rm", "--all", "--force", "--time=0"], check=True)
            subprocess.run([*command, "rmi", "--all", "--force"], check=True)


def write_certificates(folder):
    """One that signs itself, for both ends."""
    folder.mkdir(parents=True)
    subject = ("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1")
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem")
    subprocess.run(
        [need_program("openssl"), "req", "-x509", *key, *subject, "-out", "cert.pem"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (folder / "ca.pem").write_bytes((folder / "cert.pem").read_bytes())
