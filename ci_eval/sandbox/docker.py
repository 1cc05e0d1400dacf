"""Jobs in containers. A base image gains a user and Python once; each recipe is then set up and saved on top of it."""

from __future__ import annotations

import functools
import io
import secrets
import shlex
import tarfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ci_eval.cache import Cache, digest
from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox import dockerfile, engine
from ci_eval.sandbox.base import Environment, ImageBuild, Job, Recipe
from ci_eval.sandbox.common import Jobs, in_layers, job_facts, recipe_digest, setup_limits
from ci_eval.sandbox.engine import Container
from ci_eval.sandbox.host_settings import HostSettings, borrow, certificates
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.layout import Layout, with_bytecode, worker_files
from ci_eval.sandbox.pulling import pull
from ci_eval.sandbox.saved_setups import SavedSetups
from ci_eval.sandbox.setup_log import SetupLog, SetupLogs
from ci_eval.sandbox.setup_steps import set_up

if TYPE_CHECKING:
    from docker import APIClient

DEFAULT_IMAGE = "python:3.12-bookworm"
USER = "10001:10001"
LAYOUT = Layout("/job", ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/lock"))

_READY = "ci-eval: ready"
_CA = "/ci-eval-ca.pem"
# What root needs to install packages, start servers and act as other users. Docker's default also has raw sockets,
# device files and file capabilities.
_ROOTS_CAPABILITIES = (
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
  export SSL_CERT_FILE={_CA} DEBIAN_FRONTEND=noninteractive
  if command -v apt-get; then
    printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d
    apt="timeout 900 apt-get -qq -o Acquire::https::CAInfo={_CA} -o Dpkg::Options::=--force-unsafe-io"
    $apt update && $apt install -y --no-install-recommends "$@" && apt-get clean && rm -rf /var/lib/apt/lists/*
  elif command -v apk; then apk add --no-cache "$1"
  else dnf install -y "$1" || microdnf install -y "$1" || yum install -y "$1"
  fi
}}
steps() {{
  STEPS
}}
steps </dev/null 2>&1 && rm {_CA} && echo {_READY} || exit
"""
_ADAPT = f"""
  command -v python3 || add_package python3 python3-venv
  python3 -I -c 'import {_COMMON_MODULES}' 2>/dev/null
  python3 -c 'import ctypes, sys; sys.exit("Python is older than 3.10" if sys.version_info < (3, 10) else 0)' &&
  echo 'ci-eval:x:{USER}::{LAYOUT.home}:/bin/sh' >> /etc/passwd && echo 'ci-eval:x:10001:' >> /etc/group &&
  mkdir -p {LAYOUT.root} {LAYOUT.home} {LAYOUT.scratch} && chown {USER} {LAYOUT.root} {LAYOUT.home} {LAYOUT.scratch}
"""
_ADAPTING_ADVICE = "use an image that has Python 3.10 or later, or apt, apk or dnf to install it"


class DockerSandbox:
    isolates = True

    def __init__(self, options: SandboxOptions, cache: Cache, environ: Mapping[str, str], logs: SetupLogs) -> None:
        self._options = options
        self._cache = cache
        self._environ = environ
        self._setup_network = environ.get("CI_EVAL_SETUP_NETWORK") or options.setup_network or "default"
        self.labels = {engine.LABEL: "1", engine.RUN_LABEL: secrets.token_hex(8)}
        self._logs = logs
        self._saved = SavedSetups(cache)
        self._jobs = Jobs()
        self._client: APIClient | None = None
        self._connecting = threading.Lock()
        self._recipes: dict[str, Recipe] = {}
        self._volumes: set[str] = set()
        self._image_ids: dict[str, str] = {}

    def check(self) -> None:
        with engine.faults("describe itself"):
            facts = self._api.info()
        if facts.get("OSType") != "linux":
            raise SandboxError("the Docker engine runs Windows containers; switch it to Linux containers")
        if lacking := [limit for limit in ("MemoryLimit", "PidsLimit") if facts.get(limit) is False]:
            raise SandboxError(
                f"the Docker engine cannot enforce {' or '.join(lacking)}; enable its cgroup controllers "
                "(for rootless Docker, delegate them to the user)"
            )

    def images(self, named: Iterable[str]) -> dict[str, bool]:
        names = sorted({self._base_name(Recipe(name="")), *named})
        return {name: bool(engine.find_image(self._api, name)) for name in names}

    def fingerprint(self, recipe: Recipe) -> tuple[object, ...]:
        name = self._base_name(recipe)
        if recipe.build:
            return job_facts(recipe_digest(recipe, dockerfile.context_digest(recipe.build), name), self._options)
        if name not in self._image_ids:
            # A new runner has the cache but no image, and needs none if the cache holds every result.
            known = engine.find_image(self._api, name) or self._cache.get("image", digest(name)) or self._pull(name)
            self._cache.put("image", digest(name), self._image_ids.setdefault(name, known))
        return job_facts(recipe_digest(recipe, self._image_ids[name]), self._options)

    def prepare(self, recipe: Recipe) -> Environment:
        image, env = self._own(recipe, recipe.build) if recipe.build else (self._adapted(self._base_name(recipe)), {})
        for package in recipe.system_packages:
            steps = f"export SSL_CERT_FILE={_CA} PIP_CERT={_CA}; {package.script}"
            fault = f"the package {package.name} cannot be installed; give an `image` that has it"
            image = self._extended(image, steps, f"installing {package.name}", fault)
        layers = [
            (replace(layer, offline_commands=()), self._setup_network if layer.commands else "none")
            for layer in in_layers(recipe)
            if layer and (layer.files or layer.commands)
        ]
        if recipe.offline_commands:
            offline = replace(
                recipe, files=(), commands=recipe.offline_commands, offline_commands=(), dependencies=None
            )
            layers.append((offline, "none"))
        image = self._set_up(layers, image)
        self._recipes[image] = recipe
        tools = self._volume(recipe.tools) if recipe.tools else None
        env |= recipe.env
        return Environment(image, env, recipe.workers, tools, bool(recipe.build), recipe.has_network, recipe.hosts)

    def start(self, environment: Environment) -> Job:
        image = environment.location
        if image in self._recipes and not engine.find_image(self._api, image):  # someone has pruned it
            image = self.prepare(self._recipes[image]).location
        network = self._setup_network if environment.has_network else "none"
        launch = functools.partial(self._launch, image, self._options, network, environment)
        job = self._jobs.start(launch, LAYOUT, {**environment.env, "CI_EVAL_CONTAINER": "1"})
        if environment.has_network:
            self._lend_settings(job)
        return job

    def connect(self, job: Job) -> None:
        assert isinstance(job, LinkedJob)
        assert isinstance(job.transport, Container)
        if self._setup_network == "host" or self._setup_network.startswith("container:"):
            raise SetupError(f"a running job cannot join the Docker network `{self._setup_network}`")
        job.transport.join("bridge" if self._setup_network == "default" else self._setup_network)
        self._lend_settings(job)

    def close(self) -> None:
        self._jobs.close()
        if self._client:
            self._client.close()

    @property
    def _api(self) -> APIClient:
        self._jobs.check_open()
        with self._connecting:
            self._client = self._client or engine.connect(self._environ)
            return self._client

    def _base_name(self, recipe: Recipe) -> str:
        default = recipe.default_image or DEFAULT_IMAGE
        return recipe.image or self._options.image or self._environ.get("CI_EVAL_IMAGE") or default

    def _pull(self, name: str) -> str:
        with self._jobs.building(name):
            if not engine.find_image(self._api, name):
                with self._logs.open(f"the image {name}", "pull") as log:
                    pull(self._api, name, log, self._jobs.check_open)
            return engine.find_image(self._api, name) or name

    def _lend_settings(self, job: LinkedJob) -> None:
        """The addresses and certificates that set-up has, and never a credential."""
        settings = borrow(self._environ, LAYOUT, (), sees_host=False)
        job.put(settings.files)
        job.add_defaults(settings.env)

    def _own(self, recipe: Recipe, build: ImageBuild) -> tuple[str, dict[str, str]]:
        """The image, and the variables that its jobs need."""
        built = self._built(recipe, build)
        with engine.faults(f"read the image of {recipe.name}"):
            config = self._api.inspect_image(built)["Config"]  # type: ignore[no-untyped-call]
        users = {
            "CI_EVAL_IMAGE_USER": config.get("User") or "0",
            "CI_EVAL_USER": build.user or config.get("User") or "0",
        }
        workdir = (build.workdir or config.get("WorkingDir") or "").rstrip("/") or "/app"
        steps = dockerfile.steps_for_jobs(build, LAYOUT, users["CI_EVAL_USER"], workdir)
        fault = f"the image of {recipe.name} cannot run jobs; {_ADAPTING_ADVICE}"
        base, title = engine.find_image(self._api, built) or built, f"adapting the image of {recipe.name}"
        image = self._extended(base, f"{_ADAPT.rstrip()} && {steps}", title, fault)
        own = dict(each.partition("=")[::2] for each in config.get("Env") or ())
        return image, {name: own[name] for name in own if name in LAYOUT.variables()} | users

    def _built(self, recipe: Recipe, build: ImageBuild) -> str:
        text = dockerfile.with_bases(build.dockerfile, {DEFAULT_IMAGE: self._base_name(recipe)})
        if build.prebuilt:
            with suppress(SandboxError):
                return self._pull(build.prebuilt)
        image = f"ci-eval-env:{digest(dockerfile.context_digest(build), text)[:32]}"
        with self._jobs.building(image):
            if not engine.find_image(self._api, image):
                settings = {"tag": image, "network_mode": self._setup_network, "labels": self.labels}
                with self._logs.open(recipe.name, image) as log:
                    dockerfile.build_image(self._api, recipe.name, build, text, self._jobs.check_open, log, **settings)
        return image

    def _volume(self, tools: Recipe) -> str:
        """The engine fills an empty volume with what an image has in its place."""
        image = self.prepare(tools).location
        name = f"ci-eval-tools-{digest(image)[:32]}"
        with self._jobs.building(name), engine.faults(f"keep {tools.name} in a volume"):
            if name not in self._volumes:
                self._api.create_volume(name, labels={engine.LABEL: "1"})
                host = {"network_mode": "none", "binds": [f"{name}:{LAYOUT.root}"]}
                config: dict[str, Any] = {"image": image, "entrypoint": ["cat"], "command": [], "user": USER}
                Container(self._api, _archive({}), host, labels=self.labels, **config).close()
                self._volumes.add(name)
        return name

    def _adapted(self, name: str) -> str:
        base = engine.find_image(self._api, name) or self._pull(name)
        self._cache.put("image", digest(name), base)
        return self._extended(base, _ADAPT, f"adapting {name}", f"the image {name} cannot run jobs; {_ADAPTING_ADVICE}")

    def _extended(self, base: str, steps: str, title: str, fault: str) -> str:
        script = _AS_ROOT.replace("STEPS", steps)
        image = f"ci-eval-base:{digest(base, script)[:32]}"
        with self._jobs.building(image):
            if not engine.find_image(self._api, image):
                with self._logs.open("the image", image, self._borrow().mask) as log:
                    log.begin(title)
                    self._extend(base, script, image, fault, log)
        return image

    def _extend(self, base: str, script: str, image: str, fault: str, log: SetupLog) -> None:
        archive = _archive({_CA: certificates(self._environ)})
        host = {"network_mode": self._setup_network}
        config: dict[str, Any] = {"image": base, "entrypoint": ["sh"], "command": ["-s"], "user": "0"}
        container = self._jobs.track(lambda: Container(self._api, archive, host, labels=self.labels, **config))
        # On stdin, since a container's variables are saved with its image.
        settings = self._borrow()
        exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in settings.proxies.items())
        with closing(container):
            with suppress(OSError):
                container.write((exports + script).encode())
                for chunk in container.read():
                    log.write(chunk)
                    if _READY in log.output:
                        break
            self._jobs.check_open()
            if _READY in log.output:
                container.commit(image)
        self._jobs.forget(container)
        if _READY not in log.output:
            log.flush()
            raise SetupError(f"{fault}{settings.how_to_grant}\n{log.output[-800:]}")

    def _set_up(self, layers: Sequence[tuple[Recipe, str]], base: str) -> str:
        """Each layer comes with its network.

        A saved set-up holds the layers below it too. Unpacked over those, it would keep the files that it had removed.
        """
        if not layers:
            return base
        image, (recipe, network) = base, layers[-1]
        for layer, _ in layers:
            # A set-up that had credentials may have kept them, so a run that grants none does not share it.
            image = f"ci-eval-env:{recipe_digest(layer, image, sorted(self._options.credentials))[:32]}"
        with self._jobs.building(image):
            if not (engine.find_image(self._api, image) or self._restore(recipe, base, image)):
                self._build(recipe, self._set_up(layers[:-1], base), image, network)
        return image

    def _restore(self, recipe: Recipe, base: str, image: str) -> bool:
        if (path := self._saved.find(image)) is None:
            return False
        self._logs.announce(f"Unpacking the saved set-up of {recipe.name}")
        config: dict[str, Any] = {"image": base, "entrypoint": ["cat"], "command": [], "user": USER}
        with suppress(SandboxError, OSError), path.open("rb") as archive:
            make = functools.partial(
                Container, self._api, archive, {"network_mode": "none"}, labels=self.labels, **config
            )
            with closing(container := self._jobs.track(make)):
                container.commit(image)
            self._jobs.forget(container)
            return True
        return False

    def _build(self, recipe: Recipe, base: str, image: str, network: str) -> None:
        made: list[Container] = []

        def launch() -> Container:
            of = Environment(base, {}, (), hosts=recipe.hosts)
            made.append(self._launch(base, setup_limits(self._options), network, of))
            return made[0]

        with closing(self._jobs.start(launch, LAYOUT, recipe.env)) as job:
            started = time.monotonic()
            set_up(job, recipe, self._borrow(), self._logs)
            seconds = time.monotonic() - started
            made[0].commit(image)
            if not self._options.credentials:  # others can read a cache, and an install script can keep a token
                with suppress(SandboxError):
                    self._saved.save(image, f"{recipe.name} {recipe.commands}", made[0].export(LAYOUT.top), seconds)

    def _borrow(self) -> HostSettings:
        return borrow(self._environ, LAYOUT, self._options.credentials, sees_host=False)

    def _launch(self, image: str, limits: SandboxOptions, network: str, of: Environment) -> Container:
        host = {
            "binds": [f"{of.tools}:{LAYOUT.tools}:ro"] if of.tools else None,
            "network_mode": network,
            "extra_hosts": dict.fromkeys(of.hosts, "127.0.0.1") or None,
            "cap_drop": ["ALL"],
            "cap_add": list(_ROOTS_CAPABILITIES) if of.is_own_image else None,
            "security_opt": ["no-new-privileges"],
            "init": False,  # the init process is process 1
            "mem_limit": limits.memory,
            "memswap_limit": limits.memory,
            "shm_size": min(64 * 2**20, limits.memory // 4),
            "pids_limit": limits.processes,
            # A quota, as the engine refuses `nano_cpus` above the machine's count.
            **({"cpu_period": 100_000, "cpu_quota": max(1000, int(limits.cpus * 100_000))} if limits.cpus else {}),
        }
        program, *arguments = LAYOUT.init_command("python3", disk=limits.disk, is_own_image=of.is_own_image)
        config: dict[str, Any] = {"entrypoint": [program], "command": arguments, "working_dir": LAYOUT.root}
        archive = _archive(
            {f"{LAYOUT.library}/{name}": data for name, data in with_bytecode(worker_files(of.workers)).items()}
        )
        user = "0" if of.is_own_image else USER
        return Container(self._api, archive, host, image=image, user=user, labels=self.labels, **config)


def _archive(files: Mapping[str, bytes]) -> bytes:
    """Owned by root, so that a job can read them but not alter them."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, data in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


SANDBOX = DockerSandbox
