"""Jobs in containers. A base image gains a user and Python once; each recipe is then set up and saved on top of it."""

from __future__ import annotations

import functools
import io
import tarfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

from ci_eval.cache import Cache, digest
from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox import containers, dockerfile, engine
from ci_eval.sandbox.base import Environment, Finding, ImageBuild, Job, Recipe
from ci_eval.sandbox.common import Jobs, job_facts, recipe_digest, setup_limits, setup_stages
from ci_eval.sandbox.containers import DEFAULT_IMAGE, LAYOUT, USER, RootStep
from ci_eval.sandbox.engine import Container
from ci_eval.sandbox.host_settings import HostSettings, borrow, certificates
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.layout import with_bytecode, worker_files
from ci_eval.sandbox.pulling import pull
from ci_eval.sandbox.saved_setups import SavedSetups
from ci_eval.sandbox.setup_log import SetupLog, SetupLogs
from ci_eval.sandbox.setup_steps import set_up

if TYPE_CHECKING:
    from docker import APIClient


class DockerSandbox:
    isolates = True
    cluster_share = None

    def __init__(self, options: SandboxOptions, cache: Cache, environ: Mapping[str, str], logs: SetupLogs) -> None:
        self._options = options
        self._cache = cache
        self._environ = environ
        self._setup_network = containers.setup_network(options, environ)
        self.labels = containers.labels_for_a_run()
        self._logs = logs
        self._saved = SavedSetups(cache)
        self._jobs = Jobs()
        self._client: APIClient | None = None
        self._connecting = threading.Lock()
        self._recipes: dict[str, Recipe] = {}
        self._volumes: set[str] = set()
        self._image_ids: dict[str, str] = {}

    @functools.cached_property
    def _engine_facts(self) -> dict[str, Any]:
        with engine.faults("describe itself"):
            return dict(self._api.info())

    def check(self) -> None:
        facts = self._engine_facts
        if facts.get("OSType") != "linux":
            raise SandboxError("the Docker engine runs Windows containers; switch it to Linux containers")
        if lacking := [limit for limit in ("MemoryLimit", "PidsLimit") if facts.get(limit) is False]:
            raise SandboxError(
                f"the Docker engine cannot enforce {' or '.join(lacking)}; enable its cgroup controllers "
                "(for rootless Docker, delegate them to the user)"
            )

    def findings(self, images: Iterable[str]) -> Iterator[Finding]:
        yield Finding("engine", "Docker answers")
        for name in sorted({self._base_name(Recipe(name="")), *images}):
            if engine.find_image(self._api, name):
                yield Finding(f"image {name}", "is here")
            else:
                pull = f"is not here, so the first run pulls it; `docker pull {name}` shows whether it can"
                yield Finding(f"image {name}", pull, is_note=True)

    def fingerprint(self, recipe: Recipe) -> tuple[object, ...]:
        name = self._base_name(recipe)
        if recipe.build:
            return job_facts(recipe_digest(recipe, dockerfile.context_digest(recipe.build), name), self._options)
        if name not in self._image_ids:
            self._image_ids.setdefault(name, self._remembered_image(name) or self._local_image(name))
        return job_facts(recipe_digest(recipe, self._image_ids[name]), self._options)

    def prepare(self, recipe: Recipe) -> Environment:
        image, env = self._own(recipe, recipe.build) if recipe.build else (self._adapted(self._base_name(recipe)), {})
        for package in recipe.system_packages:
            image = self._extended(image, containers.installing(package))
        image = self._set_up(setup_stages(recipe), image)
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
            containers.lend_settings(job, self._environ)
        return job

    def connect(self, job: Job) -> None:
        assert isinstance(job, LinkedJob)
        assert isinstance(job.transport, Container)
        if self._setup_network == "host" or self._setup_network.startswith("container:"):
            raise SetupError(f"a running job cannot join the Docker network `{self._setup_network}`")
        job.transport.join("bridge" if self._setup_network == "default" else self._setup_network)
        containers.lend_settings(job, self._environ)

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
        return containers.base_name(recipe, self._options, self._environ)

    def _image_key(self, name: str) -> str:
        """One published image has another id on another processor, or in another kind of store."""
        return digest(name, self._engine_facts["Architecture"], self._engine_facts["Driver"])

    def _remembered_image(self, name: str) -> str | None:
        """A new runner has the cache but no image, and needs none if the cache holds every result."""
        known = self._cache.get("image", self._image_key(name))
        if not known or engine.find_image(self._api, name):
            return None
        return str(known["id"]) if engine.published_digest(self._api, name) in (None, *known["digests"]) else None

    def _local_image(self, name: str) -> str:
        image = engine.find_image(self._api, name) or self._pull(name)
        known = {"id": image, "digests": engine.digests_of(self._api, image)}
        self._cache.put("image", self._image_key(name), known)
        # The base's results would be from one image, and the change's from another.
        if self._image_ids.get(name, image) != image:
            raise SandboxError(f"the tag {name} moved to another image during the run; run again")
        return image

    def _pull(self, name: str) -> str:
        with self._jobs.building(name):
            if not engine.find_image(self._api, name):
                with self._logs.open(f"the image {name}", "pull") as log:
                    pull(self._api, name, log, self._jobs.check_open)
            return engine.find_image(self._api, name) or name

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
        step = containers.adapting(f"the image of {recipe.name}", containers.ADD_USER, steps)
        image = self._extended(engine.find_image(self._api, built) or built, step)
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
                self._api.create_volume(name, labels={containers.LABEL: "1"})
                host = {"network_mode": "none", "binds": [f"{name}:{LAYOUT.root}"]}
                config: dict[str, Any] = {"image": image, "entrypoint": ["cat"], "command": [], "user": USER}
                Container(self._api, _archive({}), host, labels=self.labels, **config).close()
                self._volumes.add(name)
        return name

    def _adapted(self, name: str) -> str:
        return self._extended(self._local_image(name), containers.adapting(f"the image {name}", containers.ADD_USER))

    def _extended(self, base: str, step: RootStep) -> str:
        image = f"ci-eval-base:{digest(base, step.identity)[:32]}"
        with self._jobs.building(image):
            if not engine.find_image(self._api, image):
                with self._logs.open("the image", image, self._borrow().mask) as log:
                    log.begin(step.title)
                    self._extend(base, step, image, log)
        return image

    def _extend(self, base: str, step: RootStep, image: str, log: SetupLog) -> None:
        archive = _archive({containers.CA: certificates(self._environ)})
        host = {"network_mode": self._setup_network}
        config: dict[str, Any] = {"image": base, "entrypoint": ["sh"], "command": ["-s"], "user": "0"}
        container = self._jobs.track(lambda: Container(self._api, archive, host, labels=self.labels, **config))
        settings = self._borrow()
        with closing(container):
            with suppress(OSError):
                container.write(step.script(settings).encode())
                for chunk in container.read():
                    log.write(chunk)
                    if containers.READY in log.output:
                        break
            self._jobs.check_open()
            if containers.READY in log.output:
                container.commit(image)
        self._jobs.forget(container)
        step.check(log, settings)

    def _set_up(self, layers: Sequence[tuple[Recipe, bool]], base: str) -> str:
        """A saved set-up holds the layers below it too. Unpacked over those, it would keep what it had removed."""
        if not layers:
            return base
        image, (recipe, has_network) = base, layers[-1]
        network = self._setup_network if has_network else "none"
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
            container = self._jobs.track(make)
            try:
                container.commit(image)
            finally:
                self._jobs.close_later(container)
            return True
        return False

    def _build(self, recipe: Recipe, base: str, image: str, network: str) -> None:
        made: list[Container] = []

        def launch() -> Container:
            of = Environment(base, {}, (), hosts=recipe.hosts)
            made.append(self._launch(base, setup_limits(self._options), network, of))
            return made[0]

        with ExitStack() as on_failure:
            job = on_failure.enter_context(closing(self._jobs.start(launch, LAYOUT, recipe.env)))
            started = time.monotonic()
            set_up(job, recipe, self._borrow(), self._logs)
            seconds = time.monotonic() - started
            made[0].commit(image)
            if not self._options.credentials:  # others can read a cache, and an install script can keep a token
                with suppress(SandboxError):
                    self._saved.save(image, f"{recipe.name} {recipe.commands}", made[0].export(LAYOUT.top), seconds)
            on_failure.pop_all()
        self._jobs.close_later(job)

    def _borrow(self) -> HostSettings:
        return borrow(self._environ, LAYOUT, self._options.credentials, sees_host=False)

    def _launch(self, image: str, limits: SandboxOptions, network: str, of: Environment) -> Container:
        host = {
            "binds": [f"{of.tools}:{LAYOUT.tools}:ro"] if of.tools else None,
            "network_mode": network,
            "extra_hosts": dict.fromkeys(of.hosts, "127.0.0.1") or None,
            "cap_drop": ["ALL"],
            "cap_add": list(containers.ROOTS_CAPABILITIES) if of.is_own_image else None,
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
