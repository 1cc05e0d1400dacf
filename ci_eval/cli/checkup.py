"""The checks of `ci-eval doctor`. None of them spends money."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Literal

from ci_eval.cache import Cache
from ci_eval.cli.check import Check
from ci_eval.cli.repository_checks import check_repositories
from ci_eval.cli.setup_checks import check_setups
from ci_eval.cli.workflow_checks import check_workflows
from ci_eval.config.git import repository_root
from ci_eval.config.sandboxes import CLUSTER_SANDBOX
from ci_eval.config.schema import SandboxOptions
from ci_eval.errors import CiEvalError
from ci_eval.models.diagnose import describe_price, probe, warnings_on
from ci_eval.run.context import open_cache
from ci_eval.run.plan.configs import SideConfig, read_configs
from ci_eval.run.plan.trust import trust_own
from ci_eval.run.request import RunRequest
from ci_eval.sandbox import make_sandbox


def check_up(request: RunRequest) -> Iterator[Check]:
    side = None
    try:
        side = read_configs(request).head
    except CiEvalError as error:
        yield Check(subject="config", state="problem", message=str(error))
    if side:
        names = ", ".join(side.suites) or "there are no suites; add one"
        yield Check(subject="config", state="ok" if side.suites else "problem", message=names)
        yield from _models(side, request.environ)
    folder = request.config.absolute().parent
    yield from check_workflows(repository_root(folder) or folder)
    try:
        cache = open_cache(request)
    except CiEvalError as error:
        yield Check(subject="cache", state="problem", message=str(error))
        return
    options = trust_own(side.config.options.sandbox if side else SandboxOptions(), request).sandbox
    engine = list(_sandbox(options, side, cache, request.environ))
    yield from engine
    declared = list(check_repositories(side, request)) if side else []
    yield from declared
    if side and all(check.state != "problem" for check in engine):
        yield from (check for check in check_setups(side, request) if check not in declared)


def _models(side: SideConfig, environ: Mapping[str, str]) -> Iterator[Check]:
    used = {subject.model.name for suite in side.suites.values() for subject in suite.subjects if subject.model}
    has_cap = side.config.options.budget.usd is not None
    for name, spec in side.models.items():
        fault: Literal["problem", "note"] = "problem" if name in used else "note"
        price, server = describe_price(spec), probe(spec, environ)
        yield Check(
            subject=f"price of {name}", state="ok" if price.ok else fault if has_cap else "note", message=price.message
        )
        yield Check(subject=f"model {name}", state="ok" if server.ok else fault, message=server.message)
        yield from (Check(subject=f"settings of {name}", state="note", message=each) for each in warnings_on(spec))
    if not has_cap and any(each.has_secret for name in used for each in side.models[name].endpoints):
        yield Check(subject="budget", state="note", message="nothing limits the dollars; set `budget.usd`")


def _sandbox(
    options: SandboxOptions, side: SideConfig | None, cache: Cache, environ: Mapping[str, str]
) -> Iterator[Check]:
    try:
        with closing(make_sandbox(options, cache, environ)) as sandbox:
            sandbox.check()
            for each in sandbox.findings(_named_images(side)):
                yield Check(subject=each.subject, state="note" if each.is_note else "ok", message=each.message)
    except CiEvalError as error:
        yield Check(
            subject="cluster" if options.kind == CLUSTER_SANDBOX else "engine", state="problem", message=str(error)
        )


def _named_images(side: SideConfig | None) -> Iterator[str]:
    for section in side.config.suites.values() if side else ():
        places = [section.value, section.at("repository").value, *(section.at("repositories").value or ())]
        yield from (str(place["image"]) for place in places if isinstance(place, dict) and place.get("image"))
