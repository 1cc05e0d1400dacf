"""Builds the action's image, and starts it as the runner does."""

import os
import ssl
import subprocess
import uuid
from dataclasses import replace
from pathlib import Path

from tests.support.needs import PROJECT

_MOUNTS = ("workspace", "runner_temp", "home", "workflow", "file_commands")


def build_command(tag, *flags, base=None):
    command = ["docker", "build", "--force-rm", "--tag", tag, *flags]
    if network := os.environ.get("CI_EVAL_SETUP_NETWORK"):
        command += ["--network", network]
    local = sorted(Path("/usr/local/share/ca-certificates").glob("*.crt"))
    arguments = {
        "BASE_IMAGE": base or os.environ.get("CI_EVAL_IMAGE"),
        "PIP_INDEX_URL": os.environ.get("PIP_INDEX_URL"),
        "EXTRA_CA_CERTIFICATES": "\n".join(text for path in local if ssl.PEM_HEADER in (text := path.read_text())),
    }
    return command + [f"--build-arg={name}={value}" for name, value in arguments.items() if value]


def build_image():
    tag = "ci-eval-tests/action"
    done = subprocess.run([*build_command(tag), PROJECT], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return tag


def run_command(image, step, name):
    """Unlike the runner we share the host's network, which is where the loopback servers are."""
    socket = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
    environ = {key: value.replace(str(step.folder), "/github") for key, value in step.environ.items()}
    environ |= {key: os.environ[key] for key in ("CI_EVAL_IMAGE", "CI_EVAL_SETUP_NETWORK") if key in os.environ}
    return [
        *("docker", "run", "--rm", "--name", name, "--network", "host", "--workdir", "/github/workspace"),
        *(f"--env={key}={value}" for key, value in {**environ, "HOME": "/github/home"}.items()),
        *(f"--volume={step.folder / folder}:/github/{folder}" for folder in _MOUNTS),
        f"--volume={socket}:/var/run/docker.sock",
        image,
    ]


def run_image(image, step, while_running=None):
    name = f"ci-eval-tests-{uuid.uuid4().hex[:12]}"
    command = run_command(image, step, name)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as client:
        try:
            if while_running:
                while_running(client)
            log = client.communicate()[0]
        finally:
            subprocess.run(["docker", "rm", "--force", name], capture_output=True)
    print(log)
    return replace(step, code=client.returncode, log=log)
