"""The files of a new set-up, by their paths."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import jinja2
import yaml

from ci_eval.cli.scaffold.action_name import PLACEHOLDER, for_pods
from ci_eval.cli.scaffold.survey import Found
from ci_eval.cli.schemas import config_schema
from ci_eval.config.schema import DEFAULT_NAME
from ci_eval.sandbox.kubernetes.rights import manifests
from ci_eval.shipped_files import templates_folder

FOLDER = "evals"
CLUSTER_FILE = Path(FOLDER, "kubernetes.yml")
_WORKFLOWS = ("ci-eval.yml", "ci-eval-baseline.yml", "ci-eval-bot.yml")


@dataclass(frozen=True)
class Hosted:
    provider: str
    model: str
    base_url: str
    api_key_env: str


HOSTED = {
    "openai": Hosted("openai", "gpt-4.1-mini", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": Hosted("anthropic", "claude-haiku-4-5", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
}


@dataclass(frozen=True, kw_only=True)
class ClusterChoices:
    namespace: str  # for the pods of jobs
    runner: str  # the label of the runners, for `runs-on`
    account_namespace: str
    account: str  # that of the runners' pods


@dataclass(frozen=True, kw_only=True)
class Choices:
    project: Found | None  # None gives a code-generation suite
    hosted: Hosted | None  # None gives a model that needs no key
    branch: str
    action: str = PLACEHOLDER
    instructions: tuple[str, ...] = ()  # of a coding agent; they give an agent suite
    runs_agent: bool = False  # else that suite is commented out
    sandbox: str | None = None
    cluster: ClusterChoices | None = None


def scaffold(choices: Choices) -> dict[Path, str]:
    """Paths are from the repository's root."""
    source = templates_folder() / "init"
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    config = environment.from_string(_read(source / "ci-eval.yml.j2"))
    suggested = choices.hosted or HOSTED["openai"]
    files = {
        Path(DEFAULT_NAME): config.render(choices=choices, folder=FOLDER, suggested=suggested),
        Path(FOLDER, "ci-eval.schema.json"): json.dumps(config_schema(), indent=1) + "\n",
    }
    if choices.project:
        default = "hole-chat.j2" if choices.hosted else "hole-completion.j2"
        files[Path(FOLDER, "prompt.j2")] = _read(templates_folder() / "prompts" / default)
    else:
        names = ("prompt.j2", "cases.yml") if choices.hosted else ("prompt.j2", "cases.yml", "replies.jsonl")
        files |= {Path(FOLDER, name): _read(source / "starter" / name) for name in names}
    if cluster := choices.cluster:
        needed = manifests(cluster.namespace, cluster.account_namespace, cluster.account)
        files[CLUSTER_FILE] = yaml.safe_dump_all(needed, sort_keys=False)
    for name in _WORKFLOWS:
        text = _read(source / "workflows" / name).replace("OPENAI_API_KEY", suggested.api_key_env)
        text = text.replace(PLACEHOLDER, for_pods(choices.action) if cluster else choices.action)
        text = text.replace("runs-on: ubuntu-latest", f"runs-on: {_yaml(cluster.runner)}") if cluster else text
        files[Path(".github/workflows", name)] = text.replace(
            "branches: [main]", f"branches: [{_yaml(choices.branch)}]"
        )
    return files


def _yaml(name: str) -> str:
    return name if name.isalpha() else json.dumps(name)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
