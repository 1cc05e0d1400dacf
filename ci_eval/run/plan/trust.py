"""Makes a run's `Trust` from its base, its request and its machine."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ci_eval.config.git import SOURCE_TOKEN, WORKFLOW_TOKEN, basic_login
from ci_eval.config.sandboxes import DEFAULT_SANDBOX, HOST_SANDBOX, SANDBOXES
from ci_eval.config.schema import (
    AllowedField,
    AllowedNetwork,
    AllowedSource,
    CredentialOwner,
    Endpoint,
    Network,
    SandboxOptions,
)
from ci_eval.config.section import suggest
from ci_eval.errors import ConfigError
from ci_eval.masking import Secrets
from ci_eval.models.base import ModelSpec
from ci_eval.models.http.service import IDENTITY_TOKEN, ServedSpec
from ci_eval.run.plan.configs import Configs, SideConfig
from ci_eval.run.request import RunRequest
from ci_eval.sandbox.index_settings import CREDENTIALS_VARIABLE, read_index_settings
from ci_eval.trust import Trust

_GITHUB_TOKENS = (SOURCE_TOKEN, WORKFLOW_TOKEN, "GITHUB_TOKEN", "GH_TOKEN")


def trust_own(sandbox: SandboxOptions, request: RunRequest) -> Trust:
    """For a command that reads one config, and compares nothing."""
    granted = dict.fromkeys([*sandbox.credentials, *_granted_by_variable(request.environ)])
    chosen = sandbox.model_copy(update={"kind": _sandbox_kind(sandbox, request), "credentials": tuple(granted)})
    return Trust(sandbox=chosen, secrets=_secrets((), request.environ))


def trust_base(configs: Configs, request: RunRequest) -> Trust:
    """With no base given, the config that runs stands for it. A base that has no valid config grants nothing."""
    base, head, is_stranger = configs.base, configs.head, request.untrusted
    granting = base or (None if configs.base_commit or is_stranger else head)
    if granting:
        sandbox = granting.config.options.sandbox
    elif head and not is_stranger:
        sandbox = head.config.options.sandbox.model_copy(update={"credentials": ()})
    else:
        sandbox = SandboxOptions()
    sandbox = trust_own(sandbox, request).sandbox
    allowed = granting.config.options.allow if granting else ()
    trust = Trust(
        sandbox=sandbox,
        secrets=_secrets([*_endpoints(base), *_endpoints(head)], request.environ),
        endpoints=tuple(_endpoints(base)) if base or is_stranger else None,
        base_files=base.config.tree.store if base else None,
        is_public=_is_public(request.environ),
        public_sources=frozenset(each.source.lower() for each in allowed if isinstance(each, AllowedSource)),
        fields=frozenset(_vouched_fields(granting or (None if is_stranger else head))),
        widest_network=_widest_network(granting or (None if is_stranger else head)),
    )
    if not is_stranger:
        return trust
    bare = sandbox.model_copy(update={"credentials": ()})
    return replace(trust, sandbox=bare, is_stranger=True, withholds_grants=bool(sandbox.credentials))


def _sandbox_kind(options: SandboxOptions, request: RunRequest) -> str:
    # Where keys are withheld, a stranger runs their own copy of the workflow, so its `sandbox` input is left alone.
    asked = request.sandbox if request.keyless_advice or not request.untrusted else None
    kind = str(asked or (DEFAULT_SANDBOX if request.untrusted and options.kind == HOST_SANDBOX else options.kind))
    if kind not in SANDBOXES:
        raise ConfigError(f"the sandbox is `{kind}`; {suggest(kind, SANDBOXES)}")
    return kind


def _granted_by_variable(environ: Mapping[str, str]) -> list[str]:
    names, known = environ.get(CREDENTIALS_VARIABLE, "").replace(",", " ").split(), get_args(CredentialOwner)
    for name in (name for name in names if name not in known):
        raise ConfigError(f"{CREDENTIALS_VARIABLE} names `{name:.20}`; {suggest(name, known)}")
    return names


def _secrets(endpoints: Iterable[Endpoint], environ: Mapping[str, str]) -> Secrets:
    values = [environ.get(name, "") for each in endpoints for name in each.variables]
    # A header's value may be a scheme and then the key.
    keys = [*values, *(value.rpartition(" ")[2] for value in values), environ.get(IDENTITY_TOKEN, "")]
    tokens = [token for name in _GITHUB_TOKENS if (token := environ.get(name))]
    return Secrets.of([*keys, *tokens, *map(basic_login, tokens), *read_index_settings(environ).secrets])


def _endpoints(side: SideConfig | None) -> list[Endpoint]:
    if side is None:
        return []
    listed = (each for each in side.config.options.allow if isinstance(each, Endpoint))
    return [*listed, *(each for model in _models(side) for each in model.endpoints)]


def _vouched_fields(side: SideConfig | None) -> Iterator[tuple[str | None, str]]:
    if side is None:
        return
    yield from ((None, each.field) for each in side.config.options.allow if isinstance(each, AllowedField))
    for service in (model.service for model in _models(side) if isinstance(model, ServedSpec) and model.service):
        yield from ((service.url.rstrip("/"), name) for name in service.unlisted_params)


def _widest_network(side: SideConfig | None) -> Network:
    named: list[Network] = ["none"]
    if side:
        named += (each.network for each in side.config.options.allow if isinstance(each, AllowedNetwork))
        named += (suite.options.wanted_network for suite in side.suites.values())
    return max(named, key=get_args(Network).index)


def _models(side: SideConfig) -> list[ModelSpec]:
    subjects = (subject for suite in side.suites.values() for subject in suite.subjects)
    return [*side.models.values(), *(subject.model for subject in subjects if subject.model)]


def _is_public(environ: Mapping[str, str]) -> bool:
    """In a workflow, a repository is public unless its event says that it is not."""
    if not (path := environ.get("GITHUB_EVENT_PATH")):
        return False
    try:
        return json.loads(Path(path).read_bytes())["repository"]["private"] is not True
    except (OSError, ValueError, LookupError, TypeError):
        return True
