"""What Docker's containers and Kubernetes' pods share: their image, their user, and what root does for them."""

from __future__ import annotations

import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SetupError
from ci_eval.sandbox.base import Recipe, SystemPackage
from ci_eval.sandbox.host_settings import HostSettings, borrow
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.layout import Layout
from ci_eval.sandbox.setup_log import SetupLog

DEFAULT_IMAGE = "python:3.12-bookworm"
LABEL = "ci-eval"
RUN_LABEL = "ci-eval.run"
USER_ID = 10001
USER = f"{USER_ID}:{USER_ID}"
LAYOUT = Layout("/job", ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/lock"))

READY = "ci-eval: ready"
CA = "/ci-eval-ca.pem"
# What root needs to install packages, start servers and act as other users. Docker's default also has raw sockets,
# device files and file capabilities.
ROOTS_CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP"),
    *("NET_BIND_SERVICE", "SYS_CHROOT", "AUDIT_WRITE"),
)
# The official Python images have no bytecode, and a job's user cannot write it, so each start of Python would compile
# these and all that they import again.
_COMMON_MODULES = (
    "asyncio, compileall, configparser, ctypes, dataclasses, decimal, doctest, glob, importlib.metadata, json, "
    "logging.handlers, multiprocessing.connection, platform, tarfile, unittest.mock, urllib.request, uuid, venv, "
    "xml.etree.ElementTree"
)
# These scripts run as root, with nothing of the project in the container. policy-rc.d keeps a package from starting
# its server. Names after the first are of the parts that only Debian splits off.
_AS_ROOT = f"""
add_package() {{
  export SSL_CERT_FILE={CA} DEBIAN_FRONTEND=noninteractive
  if command -v apt-get; then
    printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d
    apt="timeout 900 apt-get -qq -o Acquire::https::CAInfo={CA} -o Dpkg::Options::=--force-unsafe-io"
    $apt update && $apt install -y --no-install-recommends "$@" && apt-get clean && rm -rf /var/lib/apt/lists/*
  elif command -v apk; then apk add --no-cache "$1"
  else dnf install -y "$1" || microdnf install -y "$1" || yum install -y "$1"
  fi
}}
steps() {{
  STEPS
}}
steps </dev/null 2>&1 && rm {CA} && echo {READY} || exit
"""
ADD_PYTHON = f"""
  command -v python3 || add_package python3 python3-venv
  python3 -I -c 'import {_COMMON_MODULES}' 2>/dev/null
  python3 -c 'import ctypes, sys; sys.exit("Python is older than 3.10" if sys.version_info < (3, 10) else 0)'"""
PASSWD_LINE, GROUP_LINE = f"ci-eval:x:{USER}::{LAYOUT.home}:/bin/sh", f"ci-eval:x:{USER_ID}:"
_FOLDERS = f"{LAYOUT.root} {LAYOUT.home} {LAYOUT.scratch}"
ADD_USER = (
    f"echo '{PASSWD_LINE}' >> /etc/passwd && echo '{GROUP_LINE}' >> /etc/group && "
    f"mkdir -p {_FOLDERS} && chown {USER} {_FOLDERS}"
)


@dataclass(frozen=True)
class RootStep:
    """It needs the certificates in `CA`."""

    commands: str
    title: str
    fault: str

    @property
    def identity(self) -> str:
        return _AS_ROOT.replace("STEPS", self.commands)

    def script(self, settings: HostSettings) -> str:
        """For a shell's stdin, since a container's variables are saved with it."""
        exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in settings.proxies.items())
        return exports + self.identity

    def check(self, log: SetupLog, settings: HostSettings) -> None:
        log.flush()
        if READY not in log.output:
            raise SetupError(f"{self.fault}{settings.how_to_grant}\n{log.output[-800:]}")


def adapting(image: str, *then: str) -> RootStep:
    """`image` names it in messages, and `then` are further commands."""
    advice = "use an image that has Python 3.10 or later, or apt, apk or dnf to install it"
    return RootStep(" && ".join((ADD_PYTHON, *then)), f"adapting {image}", f"{image} cannot run jobs; {advice}")


def installing(package: SystemPackage) -> RootStep:
    return RootStep(
        f"export SSL_CERT_FILE={CA} PIP_CERT={CA}; {package.script}",
        f"installing {package.name}",
        f"the package {package.name} cannot be installed; give an `image` that has it",
    )


def labels_for_a_run() -> dict[str, str]:
    return {LABEL: "1", RUN_LABEL: secrets.token_hex(8)}


def base_name(recipe: Recipe, options: SandboxOptions, environ: Mapping[str, str]) -> str:
    return recipe.image or options.image or environ.get("CI_EVAL_IMAGE") or recipe.default_image or DEFAULT_IMAGE


def setup_network(options: SandboxOptions, environ: Mapping[str, str]) -> str:
    return environ.get("CI_EVAL_SETUP_NETWORK") or options.setup_network or "default"


def lend_settings(job: LinkedJob, environ: Mapping[str, str]) -> None:
    """For a job with a network: the addresses and certificates that set-up has, and never a credential."""
    settings = borrow(environ, LAYOUT, (), sees_host=False)
    job.put(settings.files)
    job.add_defaults(settings.env)
