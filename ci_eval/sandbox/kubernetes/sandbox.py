"""Jobs in pods. Set-up runs once, and what it made reaches each job as archives, so no image is built or pushed."""

from __future__ import annotations

import functools
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import TypeVar, cast

from ci_eval.cache import Cache, digest
from ci_eval.config.schema import SandboxOptions
from ci_eval.config.tree import File
from ci_eval.errors import SandboxError, SetupError
from ci_eval.sandbox import containers, dockerfile
from ci_eval.sandbox.base import ClusterShare, Environment, Finding, ImageBuild, Job, Recipe, SystemPackage
from ci_eval.sandbox.common import Jobs, job_facts, recipe_digest, setup_limits, setup_stages
from ci_eval.sandbox.containers import DEFAULT_IMAGE, LAYOUT, USER_ID
from ci_eval.sandbox.host_settings import HostSettings, borrow, certificates
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.kubernetes import task_images
from ci_eval.sandbox.kubernetes.api import Api
from ci_eval.sandbox.kubernetes.archives import Archive, Archives
from ci_eval.sandbox.kubernetes.cluster import Cluster
from ci_eval.sandbox.kubernetes.images import Image, has_packages, survey
from ci_eval.sandbox.kubernetes.job_pod import JobPod
from ci_eval.sandbox.kubernetes.network import JobNetwork
from ci_eval.sandbox.kubernetes.pod import CommandFailed, PullFailed
from ci_eval.sandbox.kubernetes.rights import check_rights
from ci_eval.sandbox.kubernetes.specs import LIBRARY, SET_UP, TOOLS, Loader, PodPlan, Reach, inline
from ci_eval.sandbox.layout import with_bytecode, worker_files
from ci_eval.sandbox.lost_jobs import again_if_lost
from ci_eval.sandbox.saved_setups import SavedSetups
from ci_eval.sandbox.setup_log import SetupLogs
from ci_eval.sandbox.setup_steps import set_up

T = TypeVar("T")

_SYSTEM, _CONTEXT = "system.tar.gz", "context.tar.gz"
_MARKER = "/tmp/ci-eval-began"
_GIT = SystemPackage("git", "command -v git")


@dataclass(frozen=True, kw_only=True)
class _Contents:
    """All that a job's pod is made of."""

    key: str
    image: Image
    system: Archive | None = None  # what root has added to the image
    set_up: tuple[Archive, ...] = ()  # the project's folder and HOME, each laid over the last
    # For an image of the user's own.
    own_steps: str = ""
    context: Archive | None = None


class KubernetesSandbox:
    isolates = True

    def __init__(self, options: SandboxOptions, cache: Cache, environ: Mapping[str, str], logs: SetupLogs) -> None:
        self.labels = containers.labels_for_a_run()
        self.cluster_share = ClusterShare(default_jobs=8)
        self._options, self._cache, self._environ, self._logs = options, cache, environ, logs
        self._saved = SavedSetups(cache)
        self._jobs, self._archives = Jobs(), Archives()
        self._made: dict[str, object] = {}
        self._prepared: dict[str, _Contents] = {}
        self._open_cluster: Cluster | None = None
        self._surveying = threading.Lock()  # these pods are outside `--jobs`

    def check(self) -> None:
        self._once("rights", lambda: check_rights(self._cluster.api))
        if self._cluster.why_refused(PodPlan(image=self._base_name(), loader=Loader(self._base_name(), True))):
            self._once("proof", self._try_a_job)

    def findings(self, images: Iterable[str]) -> Iterator[Finding]:
        yield Finding("rights", f"this account has all that it needs in the namespace {self._cluster.api.namespace}")
        for name in sorted({self._base_name(), *images}):
            lacks = "" if self._image(name).has_python else "; it lacks Python, so its pods start as root to add that"
            yield Finding(f"image {name}", f"runs in the cluster{lacks}", is_note=bool(lacks))
        self._once("proof", self._try_a_job)
        if self._network.why_links_stay_up:
            yield Finding("network", "NetworkPolicies are enforced: a job could not reach a pod that another pod could")
        else:
            yield Finding("network", "a job has only its loopback, as its other links are taken down")

    def fingerprint(self, recipe: Recipe) -> tuple[object, ...]:
        name = self._base_name(recipe)
        if recipe.build:
            return job_facts(recipe_digest(recipe, dockerfile.context_digest(recipe.build), name), self._options)
        return job_facts(recipe_digest(recipe, self._image(name).id), self._options)

    def prepare(self, recipe: Recipe) -> Environment:
        contents, env = self._own(recipe, recipe.build) if recipe.build else (self._plain(recipe), {})
        for stage, has_network in setup_stages(recipe):
            contents = self._set_up(stage, contents, Reach.SET_UP if has_network else Reach.NONE)
        self._prepared[contents.key] = contents
        tools = self.prepare(recipe.tools).location if recipe.tools else None
        env |= recipe.env
        is_own = bool(recipe.build)
        return Environment(contents.key, env, recipe.workers, tools, is_own, recipe.has_network, recipe.hosts)

    def start(self, environment: Environment) -> Job:
        contents = self._prepared[environment.location]
        reach = Reach.SET_UP if environment.has_network else Reach.NONE

        def start_once() -> LinkedJob:
            launch = functools.partial(self._launch, contents, self._options, reach, environment)
            return self._jobs.start(launch, LAYOUT, {**environment.env, "CI_EVAL_CONTAINER": "1"})

        job = again_if_lost(start_once, self._logs.announce)
        if environment.has_network:
            containers.lend_settings(job, self._environ)
        return job

    def connect(self, job: Job) -> None:
        raise SetupError("a running pod cannot be given a network")

    def close(self) -> None:
        if self._open_cluster:
            self._open_cluster.close()
        self._jobs.close()
        if self._open_cluster:  # a thread may have opened it meanwhile
            self._open_cluster.close()
        self._archives.close()

    def _once(self, key: str, make: Callable[[], T]) -> T:
        with self._jobs.building(key):
            if key not in self._made:
                self._made[key] = again_if_lost(make, self._logs.announce)
            return cast(T, self._made[key])

    @property
    def _cluster(self) -> Cluster:
        def open_cluster() -> Cluster:
            network = containers.setup_network(self._options, self._environ)
            if network not in ("default", "bridge", "host"):
                raise SandboxError(
                    f"set-up's network is `{network}`, which only Docker has; remove `sandbox.setup_network`, and "
                    "limit set-up with a NetworkPolicy for pods labelled `ci-eval.network: set-up`"
                )
            api = Api(self._environ, self._options.namespace, self._logs.announce)
            self._open_cluster = Cluster(api, self._options, self.labels, network, self.cluster_share)
            return self._open_cluster

        return self._once("cluster", open_cluster)

    @property
    def _network(self) -> JobNetwork:
        def choose() -> JobNetwork:
            image = self._image(self._base_name())
            return JobNetwork(self._cluster, image.name if image.has_python else DEFAULT_IMAGE)

        return self._once("network", choose)

    def _try_a_job(self) -> None:
        self.start(self.prepare(Recipe(name="an empty job"))).close()

    def _base_name(self, recipe: Recipe | None = None) -> str:
        return containers.base_name(recipe or Recipe(name=""), self._options, self._environ)

    def _image(self, name: str, *, as_own_user: bool = False) -> Image:
        def look() -> Image:
            with self._surveying:
                image = survey(self._cluster, name, as_own_user=as_own_user)
                # What a set-up compiled runs on one kind of processor.
                self._cluster.node_labels.setdefault("kubernetes.io/arch", image.architecture)
            return image

        return self._once(f"image {name} {as_own_user}", look)

    def _plain(self, recipe: Recipe) -> _Contents:
        return self._with_packages(self._image(self._base_name(recipe)), recipe.system_packages)

    def _own(self, recipe: Recipe, build: ImageBuild) -> tuple[_Contents, dict[str, str]]:
        """With the variables that its jobs need."""
        image, copied_to = self._once(f"task {dockerfile.context_digest(build)}", lambda: self._built(recipe, build))
        user = build.user or image.user
        workdir = (build.workdir or image.workdir).rstrip("/") or "/app"
        steps, context = dockerfile.steps_for_jobs(build, LAYOUT, user, workdir), None
        if copied_to:
            folder = shlex.quote(copied_to)
            steps = f"mkdir -p {folder} && tar -xzf {LAYOUT.library}/{_CONTEXT} -C {folder} && {steps}"
            context = self._archives.of_files(build.files)
        contents = self._with_packages(image, (*recipe.system_packages, *[_GIT] * (not image.has_git)))
        key = digest(contents.key, dockerfile.context_digest(build))
        users = {"CI_EVAL_IMAGE_USER": image.user, "CI_EVAL_USER": user}
        return replace(contents, key=key, own_steps=steps, context=context), image.env | users

    def _built(self, recipe: Recipe, build: ImageBuild) -> tuple[Image, str | None]:
        """With the folder that is still to get the build's files."""
        text = dockerfile.with_bases(build.dockerfile, {DEFAULT_IMAGE: self._base_name(recipe)})
        if build.prebuilt:
            with suppress(*[PullFailed] * bool(self._options.builder)):
                return self._image(build.prebuilt, as_own_user=True), None
        if plain := task_images.without_a_build(text):
            return self._image(plain[0], as_own_user=True), plain[1]
        with self._logs.open(recipe.name, text) as log:
            name = task_images.build_image(self._options.builder, recipe.name, build, text, self._environ, log)
        return self._image(name, as_own_user=True), None

    def _with_packages(self, image: Image, packages: tuple[SystemPackage, ...]) -> _Contents:
        key = digest(image.id, [each.script for each in packages], containers.ADD_PYTHON)

        def find() -> Archive | None:
            if image.has_python and has_packages(self._cluster, self._cache, image, packages):
                return None
            return self._kept(key, image.name + str(packages), lambda: self._install(image, packages))

        return _Contents(key=key, image=image, system=self._once(key, find))

    def _install(self, image: Image, packages: tuple[SystemPackage, ...]) -> Archive:
        settings, memory = self._borrow(), setup_limits(self._options).memory
        steps = [containers.adapting(f"the image {image.name}"), *map(containers.installing, packages)]
        authorities = shlex.quote(certificates(self._environ).decode())
        with (
            self._logs.open("the image", image.id, settings.mask) as log,
            self._cluster.running(PodPlan(image=image.name, reach=Reach.SET_UP, user=0, memory=memory)) as pod,
        ):
            image.check(pod.image_id)
            list(pod.run_script(f": > {_MARKER}"))
            for step in steps:
                log.begin(step.title)
                with suppress(CommandFailed):
                    for chunk in pod.run_script(f"echo {authorities} > {containers.CA}\n{step.script(settings)}"):
                        log.write(chunk)
                step.check(log, settings)
            log.begin("packing what was installed")
            return self._archives.of_tar(pod.execute(inline(f"pack({_MARKER!r})", "system_layer")))

    def _set_up(self, recipe: Recipe, base: _Contents, reach: Reach) -> _Contents:
        # A set-up that had credentials may have kept them, so a run that grants none does not share it.
        key = recipe_digest(recipe, base.key, sorted(self._options.credentials))

        def run() -> Archive:
            of = Environment(base.key, {}, (), hosts=recipe.hosts)
            launch = functools.partial(self._launch, base, setup_limits(self._options), reach, of)
            with closing(self._jobs.start(launch, LAYOUT, recipe.env)) as job:
                set_up(job, recipe, self._borrow(), self._logs)
                assert isinstance(job.transport, JobPod)
                command = ["tar", "-cf", "-", "-C", "/", LAYOUT.root[1:], LAYOUT.home[1:]]
                try:
                    return self._archives.of_tar(job.transport.pod.execute(command))
                except CommandFailed as error:
                    raise SetupError(f"set-up of {recipe.name} left files that cannot be read: {error}") from error

        def make() -> tuple[Archive, ...]:
            if not recipe.commands:
                return *base.set_up, self._archives.of_files(recipe.files, f"{LAYOUT.root[1:]}/")
            return (self._kept(key, f"{recipe.name} {recipe.commands}", run),)

        return replace(base, key=key, set_up=self._once(key, make))

    def _kept(self, key: str, name: str, make: Callable[[], Archive]) -> Archive:
        """In the cache, for later runs."""
        with suppress(OSError):
            if path := self._saved.find(key):
                return self._archives.of_path(path)
        archive = make()
        if not self._options.credentials:  # others can read a cache, and an install script can keep a token
            self._saved.save_packed(key, name, archive.chunks())
        return archive

    def _borrow(self) -> HostSettings:
        return borrow(self._environ, LAYOUT, self._options.credentials, sees_host=False)

    def _launch(self, contents: _Contents, limits: SandboxOptions, reach: Reach, of: Environment) -> JobPod:
        image, is_own = contents.image, bool(contents.own_steps)
        command = LAYOUT.init_command(
            "python3", "pod.start", disk=limits.disk, processes=limits.processes, is_own_image=is_own, user=USER_ID
        )
        files = [(SET_UP, each) for each in contents.set_up]
        files.append((LIBRARY, self._once(f"workers {image.id} {of.workers}", lambda: self._library(image, of))))
        mounts = {LAYOUT.library: LIBRARY}
        if not is_own:
            mounts |= {path: SET_UP + path[1:] for path in (LAYOUT.root, LAYOUT.home, LAYOUT.scratch)}
        if of.tools:
            files += [(TOOLS, each) for each in self._prepared[of.tools].set_up]
            mounts[LAYOUT.tools] = TOOLS + LAYOUT.root[1:]
        extras = {_SYSTEM: contents.system, _CONTEXT: contents.context}
        files += [(LIBRARY + name, each) for name, each in extras.items() if each]
        starts_as_root = is_own or bool(contents.system)
        if starts_as_root:
            unpack = f"tar -xpzf {LAYOUT.library}/{_SYSTEM} --numeric-owner -C /" if contents.system else ""
            steps = " && ".join(filter(None, (unpack, containers.ADD_USER, contents.own_steps)))
            command = ["sh", "-c", f'{{ {steps}; }} </dev/null >&2 && exec "$@"', "sh", *command]
        else:
            mounts |= {f"/etc/{name}": LIBRARY + name for name in ("passwd", "group")}
        plan = PodPlan(
            image=image.name,
            command=command,
            reach=reach,
            user=0 if starts_as_root else USER_ID,
            memory=limits.memory,
            loader=self._network.loader(reach),
            mounts=mounts,
            hosts=of.hosts,
        )
        return JobPod(self._cluster, self._network, plan, image, files)

    def _library(self, image: Image, of: Environment) -> Archive:
        files = with_bytecode(worker_files((*of.workers, "pod")))
        files["passwd"] = f"{image.passwd}\n{containers.PASSWD_LINE}\n".encode()
        files["group"] = f"{image.group}\n{containers.GROUP_LINE}\n".encode()
        return self._archives.of_files(File(path, data) for path, data in files.items())


SANDBOX = KubernetesSandbox
