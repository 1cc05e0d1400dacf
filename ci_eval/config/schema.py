"""The parts of ci-eval.yml that every run shares. Providers and kinds of suite validate their own sections."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from ci_eval.config.access import Headers, SignIn
from ci_eval.config.checks import Checks
from ci_eval.config.harmless import HARMLESS_KEYS
from ci_eval.config.sandboxes import DEFAULT_SANDBOX, SANDBOXES
from ci_eval.config.section import OneOf, Options, Section
from ci_eval.config.tree import Tree
from ci_eval.results import Cap, GateRules

CONFIG_VERSION = 1
DEFAULT_NAME = "ci-eval.yml"


def _bytes(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", str(value).lower())
    if not match:
        raise ValueError(f"{value!r} is not a size; give one such as 512m or 2g")
    return int(float(match[1]) * 1024 ** (" kmgt".index(match[2] or " ")))


def namespace_name(name: str) -> str:
    if not re.fullmatch(r"[a-z\d]([a-z\d-]{0,61}[a-z\d])?", name, re.ASCII):
        raise ValueError(f"{name!r} cannot name a namespace; use lower-case letters, digits and hyphens")
    return name


Size = Annotated[int, BeforeValidator(_bytes, json_schema_input_type=str | int), Field(ge=2**20)]
CredentialOwner = Literal["pip", "uv", "npm", "maven", "cargo", "go", "proxy"]

# Whose jobs have a network after set-up, from the narrowest to the widest.
Network = Literal["none", "verifier", "all"]


class BudgetOptions(Options):
    """The hard cap on the whole run, both sides together. A key that is left out has no cap."""

    usd: float | None = Field(None, ge=0, strict=True)
    """US dollars. With this key, a model of unknown price is an error."""
    tokens: int | None = Field(None, ge=0, strict=True)
    """Input and output together."""
    calls: int | None = Field(None, ge=0, strict=True)
    """Attempts at a call, failed ones included."""
    minutes: float | None = Field(None, ge=0, strict=True)
    """Wall-clock time."""

    @field_validator("*", mode="before")
    @classmethod
    def _is_given(cls, value: Any) -> Any:
        if value is None:
            raise ValueError("is empty; give a number, or remove the key to have no such cap")
        return value

    def cap(self) -> Cap:
        return Cap(**self.model_dump())


class GateOptions(Options):
    """When a change is blocked. A suite's `gate` overrides the keys that it sets."""

    margin: float = Field(0.02, ge=0, lt=1)
    """A drop in the score (0 to 1) of this much or less is tolerated."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """One minus the share of harmless changes that may be blocked, over all suites together."""
    rule: Literal["auto", "paired", "breaks", "strict"] = "auto"
    """`auto` is the sign test and the flip test, and `paired` the sign test alone. `breaks` also blocks when, under
    50 cases, confirmed breaks outnumber fixes by more than the margin. `strict` blocks on any confirmed break. The
    last two can block more than 5% of harmless changes."""
    inconclusive: Literal["pass", "block"] = "pass"
    """`block` also fails a change that is not shown to be safe."""
    advisory: bool = False
    """Report, but never block."""
    floor: float | None = Field(None, ge=0, le=1)
    """Block when the change scores under this, and the base does not."""
    max_cost_growth: float | None = Field(None, ge=0)
    """Block when the cost of a case grows by more than this share; 0.25 is 25%."""
    max_latency_growth: float | None = Field(None, ge=0)
    """The same for the model's latency, or an agent's time. It must hold case by case too, as one slow call can move
    a mean."""
    early_stop: bool = True
    """Stop a suite once its verdict is certain."""
    resample: bool = True
    """Ask the model again when a drop may be luck, to check a cached base, and to find the edit at fault."""

    def rules(self, override: GateOptions) -> GateRules:
        return GateRules(**(self.model_dump() | override.model_dump(exclude_unset=True)))


class Toleration(Options):
    """A taint that a pod's node may have, as Kubernetes writes one."""

    key: str | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """`Exists` matches any value."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect."""
    seconds: int | None = Field(None, alias="tolerationSeconds")
    """How long the pod may stay on a node with a `NoExecute` taint."""


class SandboxOptions(Options):
    """Where generated code runs. The limits are per job."""

    kind: Annotated[str, OneOf(SANDBOXES.keys)] = DEFAULT_SANDBOX
    """`process` does not isolate code."""
    image: str | None = None
    """The base image, in place of each toolchain's default. `CI_EVAL_IMAGE` also sets it."""
    memory: Size = 2 * 2**30
    """Such as `512m`. Code that uses more is killed, and fails. Set-up has at least 4 GiB."""
    disk: Size = 4 * 2**30
    """The same for the files that a job writes. Set-up has at least 16 GiB."""
    cpus: float | None = Field(None, gt=0)
    """Cores. By default there is no limit."""
    processes: int = Field(512, ge=16)
    """Processes and threads. Set-up has at least 2,048."""
    setup_network: str | None = None
    """The Docker network that set-up uses, or `host`, which a cluster also has. `CI_EVAL_SETUP_NETWORK` also sets
    it."""
    credentials: tuple[CredentialOwner, ...] = ()
    """The package managers whose tokens set-up may have. `CI_EVAL_CREDENTIALS=pip,npm` adds more. A fork's change
    never gets any."""
    namespace: Annotated[str, AfterValidator(namespace_name)] | None = None
    """Kubernetes: where pods run. By default that of the kubeconfig's context, or of the runner's own pod."""
    runtime_class: str | None = None
    """Kubernetes: the pods' RuntimeClass, such as gVisor's."""
    node_selector: dict[str, str] = {}
    """Kubernetes: labels that a pod's node must have."""
    tolerations: tuple[Toleration, ...] = ()
    """Kubernetes: the taints that a pod's node may have."""
    pull_secrets: tuple[str, ...] = ()
    """Kubernetes: the names of the Secrets with which images are pulled."""
    builder: str | None = None
    """Kubernetes: a shell command that builds and pushes a task's Dockerfile in $CONTEXT, and prints the image."""


class Endpoint(Options):
    """A URL that a change may use, and the key, the sign-in and the headers that it may send there."""

    base_url: str
    """As a model's entry would give it."""
    api_key_env: str | None = None
    """The variable whose key may go there."""
    sign_in: SignIn | None = None
    """The sign-in that may be used there."""
    headers: Headers = {}
    """The headers that may go there, with their values."""

    @property
    def variables(self) -> list[str]:
        """Those that hold its secrets."""
        in_headers = (each.env for each in self.headers.values() if not isinstance(each, str))
        return [*filter(None, [self.api_key_env]), *in_headers]

    @property
    def has_secret(self) -> bool:
        return bool(self.variables or self.sign_in)

    @property
    def grants(self) -> set[tuple[str, object]]:
        """All that it sends, each with the URL. A header counts with its value, which may steer a gateway."""
        sent = (None, self.api_key_env, self.sign_in, *self.headers.items())
        return {(self.base_url.rstrip("/"), each) for each in sent}

    @property
    def as_written(self) -> str:
        """On one line, for `allow`."""
        return yaml.safe_dump(
            self.model_dump(exclude_defaults=True), default_flow_style=True, sort_keys=False, width=math.inf
        ).strip()


class AllowedSource(Options):
    """A private source whose code may show in the reports of a public repository."""

    source: str
    """`owner/name` on GitHub, the URL of a git repository, or the name of a package."""


class AllowedField(Options):
    """A part of a request that ci-eval does not know, and that you vouch costs nothing beyond its tokens."""

    field: str
    """Its name as the error gives it, such as `top_n_sigma`, `service_tier=bulk` or `header.x-team`."""


class AllowedNetwork(Options):
    """The network that an agent suite may have when a later change adds it."""

    network: Network
    """The widest that it may ask for."""


class SuiteOptions(Options):
    """The keys that every kind of suite has."""

    kind: str
    """`codegen`, `holes`, `agent` or `optimizer`."""
    gate: GateOptions = GateOptions()
    """Overrides the keys of the config's `gate` that it sets."""
    watch: tuple[str, ...] = ()
    """Globs of further files that change the answers without changing the requests, such as the code of your own
    endpoint. An edit to one runs the suite and asks the model again. The base's replies must then be in the cache.
    `**` crosses folders, `{a,b}` is either, a folder stands for all below it, and links are followed."""
    checks: Checks = ()
    """Rules on what an agent or an app does. Each is compared and gated by itself."""
    renamed_from: str | None = None
    """The suite's name on the base."""
    seed: int = 0
    """Fixes the order of the cases and everything else that is drawn at random."""

    # The keys whose values are part of the yardstick, and those that count by what they name, which each kind reads.
    MEASURING: ClassVar[frozenset[str]] = frozenset()
    NAMING: ClassVar[frozenset[str]] = frozenset()

    @property
    def wanted_network(self) -> Network:
        return "none"

    @property
    def limits_calls(self) -> bool:
        """Whether a case makes no more than a known number of calls."""
        return True

    def measures(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"seed", "checks", *self.MEASURING})

    def settings(self) -> dict[str, Any]:
        """All the other keys, which are part of the subject. A plan reads `kind`, `gate` and `watch` for itself."""
        others = {"kind", "gate", "watch", "seed", "checks", *self.MEASURING, *self.NAMING, *HARMLESS_KEYS}
        return self.model_dump(mode="json", exclude=others)


class RootOptions(Options):
    """What ci-eval measures, and when it blocks.

    Paths are relative to the file, and cannot leave the repository, not even through a link. An unknown or repeated
    key is an error. Only what JSON would call a number, a boolean or null becomes one, so `001507`, `no` and
    `2024-01-02` stay text. Files may be UTF-8 or UTF-16, with a byte-order mark or CRLF. A YAML file may have 64
    MiB, 64 levels and 5 million values, and any other file 256 MiB.
    """

    version: Literal[1] = 1
    """The config's format."""
    budget: BudgetOptions = BudgetOptions()
    """The hard cap on the whole run, both sides together."""
    gate: GateOptions = GateOptions()
    """When a change is blocked."""
    sandbox: SandboxOptions = SandboxOptions()
    """Where code runs."""
    allow: tuple[Endpoint | AllowedSource | AllowedField | AllowedNetwork, ...] = ()
    """What a later change may use, besides what the base uses itself. Merge an entry before the change that needs
    it."""
    models: dict[str, dict[str, Any]] = {}
    """By name. Each has a `provider`."""
    agents: dict[str, dict[str, Any]] = {}
    """Coding agents, by name."""
    suites: dict[str, dict[str, Any]]
    """By name. Each has a `kind`."""


@dataclass(frozen=True)
class Config:
    """One side's config, and the files that its paths refer to."""

    options: RootOptions
    models: Mapping[str, Section]
    suites: Mapping[str, Section]
    tree: Tree


def load_config(tree: Tree, name: str = DEFAULT_NAME) -> Config:
    root = Section.from_yaml(tree.read(name), tree.locate(name))
    root.check_version(CONFIG_VERSION)
    options = root.parse(RootOptions)
    return Config(
        options=options,
        models={name: root.at("models", name) for name in options.models},
        suites={name: root.at("suites", name) for name in options.suites},
        tree=tree,
    )
