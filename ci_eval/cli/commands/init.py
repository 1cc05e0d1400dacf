from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ci_eval.cli import flags
from ci_eval.config.sandboxes import CLUSTER_SANDBOX
from ci_eval.errors import CiEvalError, ConfigError

if TYPE_CHECKING:
    from ci_eval.cli.scaffold.files import Choices, ClusterChoices

_NEXT_STEPS = """
Next:
  1. Try it: `ci-eval run`, then read ci-eval-out/comment.md. With no Docker, add `--sandbox process`.
  2. Check the model in ci-eval.yml, and store its key as the repository secret that `api_key_env` names.
  3. Commit these files, and merge them into {branch}.
  4. Make the check required: in Settings > Rules > Rulesets, turn on "Require status checks to pass" for
     {branch} and add `ci-eval/ci-eval.yml`. A pull request can edit .github/workflows/, so require a review
     for that folder too.

To measure a prompt that your app already has, or an agent's instructions, see the guides in {guides}"""
_CLUSTER_STEPS = """
For the cluster: check that the runners' service account is {cluster.account_namespace}/{cluster.account}, and have an
administrator run `kubectl apply -f {file}`. A config that was kept needs
`sandbox: {{kind: kubernetes, namespace: {cluster.namespace}}}`. Then `ci-eval doctor` tests the rights and the network.
See {manual}"""


def command(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing; the result needs no key.")] = False,
    action: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO@REF", help="ci-eval as the workflows name it. Default: where it was installed from."
        ),
    ] = None,
    sandbox: flags.SandboxFlag = None,
    namespace: Annotated[str, typer.Option(metavar="NAME", help="Kubernetes: where jobs run.")] = "ci-eval",
    runner: Annotated[
        str, typer.Option(metavar="LABEL", help="Kubernetes: the runners that are pods, for `runs-on`.")
    ] = "arc-runner-set",
    account: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME",
            help="Kubernetes: the runners' service account. Default: the one that Actions Runner Controller makes.",
        ),
    ] = None,
) -> None:
    """Set this repository up: a config, a prompt, cases or holes, and the workflows.

    It keeps files that exist, but --action fills in the action's name where that is still missing. With
    `--sandbox kubernetes`, the workflows are for runners that are pods, and it also writes the Role that they need.

    \b
    Example:
      ci-eval init --yes && ci-eval run
    """
    from ci_eval.cli.scaffold.action_name import ADVICE, choose_action, name_action, unfinished_workflows
    from ci_eval.cli.scaffold.files import CLUSTER_FILE, Choices, scaffold
    from ci_eval.cli.scaffold.survey import default_branch, find_instructions, find_project
    from ci_eval.cli.terminal import say
    from ci_eval.config.git import repository_root
    from ci_eval.languages.layout import describe_folders
    from ci_eval.shipped_files import manual_folder

    cluster = _cluster(namespace, runner, account) if sandbox == CLUSTER_SANDBOX else None
    root = repository_root(Path.cwd()) or Path.cwd()
    project = None
    try:
        project = find_project(root)
        say(f"Found {project.runner} tests, and code in {describe_folders(project.folders or [''])}.")
    except CiEvalError as error:
        say(f"This repository's own tests cannot judge holes: {error}.\nIt gets a code-generation suite instead.")
    if instructions := find_instructions(root):
        say(f"Found {', '.join(instructions)}, so the config offers an agent suite that measures changes there.")
    choices = Choices(
        project=project,
        hosted=None,
        branch=default_branch(root),
        action=choose_action(action),
        instructions=instructions,
        sandbox=sandbox,
        cluster=cluster,
    )
    for path, text in scaffold(choices if yes else _ask(choices)).items():
        shown = os.path.relpath(root / path)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (root / path).open("x", encoding="utf-8") as file:
                file.write(text)
            say(f"wrote {shown}")
        except FileExistsError:
            say(f"kept  {shown}, which was there already")
    for path in unfinished_workflows(root) if action else ():
        name_action(path, action or "")
        say(f"named the action in {os.path.relpath(path)}")
    if root != Path.cwd():
        say(f"\nThey are at the repository's root, so work from there: {root}")
    say(_NEXT_STEPS.format(branch=choices.branch, guides=manual_folder() / "guides"))
    if cluster:
        say(_CLUSTER_STEPS.format(file=CLUSTER_FILE, cluster=cluster, manual=manual_folder() / "guides/cluster.md"))
    if unfinished_workflows(root):
        say(f"\nBefore you commit: in .github/workflows/, {ADVICE}.")
        say("`ci-eval init --yes --action OWNER/REPO@REF` does that.")
        say(f'If you have only a wheel, see "Without the action" in {manual_folder() / "github.md"}')


def _cluster(namespace: str, runner: str, account: str | None) -> ClusterChoices:
    from ci_eval.cli.scaffold.files import ClusterChoices
    from ci_eval.config.schema import namespace_name

    account = account or f"arc-runners/{runner}-gha-rs-no-permission"
    if not (found := re.fullmatch(r"([a-z\d-]+)/([a-z\d.-]+)", account, re.ASCII)):
        raise ConfigError(f"the service account is {account!r}; give --account NAMESPACE/NAME, such as ci/runner")
    try:
        namespace_name(namespace)
    except ValueError as error:
        raise ConfigError(f"--namespace: {error}") from error
    return ClusterChoices(namespace=namespace, runner=runner, account_namespace=found[1], account=found[2])


def _ask(found: Choices) -> Choices:
    from dataclasses import replace

    from ci_eval.cli.scaffold.files import HOSTED

    if not sys.stdin.isatty():
        raise ConfigError("there is no terminal to ask questions in; add --yes to take the defaults")
    project = found.project
    if project and not typer.confirm(f"Measure completion on this repository's {project.runner} tests?", default=True):
        project = None
    answer = ""
    while answer not in ("none", *HOSTED):
        answer = typer.prompt(f"Which model provider? ({', '.join(HOSTED)}, or none to start with no key)", "none")
    can_run_agent = bool(found.instructions and project and answer in HOSTED)
    runs_agent = can_run_agent and typer.confirm("Measure a coding agent on tasks from this repository?", default=True)
    return replace(found, project=project, hosted=HOSTED.get(answer), runs_agent=runs_agent)
