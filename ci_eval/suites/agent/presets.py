"""The agents that ci-eval can install and start by name."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import resources
from typing import Literal

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Command, Recipe

# Below an agent's own folder: a Python that runs in any image, with the packages that set-up installed.
PYTHON_FOLDER = ".ci-eval/python"
_PACKER = ".ci-eval/pack_python.py"
PACK_PYTHON = ("python3", _PACKER, PYTHON_FOLDER)
_NODE_IMAGE = "node:22-bookworm"

Api = Literal["chat", "responses", "messages"]


@dataclass(frozen=True, kw_only=True)
class Preset:
    registry: Literal["pypi", "npm"]
    package: str
    version: str
    apis: tuple[Api, ...]
    # For `sh`, with the instruction on stdin and the agent's `args` in "$@". CI_EVAL_AGENT is the agent's folder,
    # CI_EVAL_API one of `apis`, and CI_EVAL_INSTRUCTIONS has the paths of the instruction files, one to a line.
    script: str

    def recipe(self, name: str, version: str, image: str | None) -> Recipe:
        if self.registry == "npm":
            install: Command = ("npm", "install", "--no-audit", "--no-fund", "--prefix=.", f"{self.package}@{version}")
            return Recipe(name=name, commands=(install,), image=image, default_image=_NODE_IMAGE)
        installer = "$CI_EVAL_SCRATCH/installer"
        script = (
            f'python3 -m venv "{installer}" && "{installer}/bin/pip" install -q --target {PYTHON_FOLDER}/packages "$0"'
        )
        install = ("sh", "-c", script, f"{self.package}=={version}")
        return Recipe(name=name, files=(packer(),), commands=(install, PACK_PYTHON), image=image)


def packer() -> File:
    return File(_PACKER, resources.files("ci_eval.worker.agent").joinpath("pack_python.py").read_bytes())


_LITELLM = f"""
export LITELLM_LOCAL_MODEL_COST_MAP=True
python="$CI_EVAL_AGENT/{PYTHON_FOLDER}/python3"
case $CI_EVAL_API in
  messages) model="anthropic/$OPENAI_MODEL" ;;
  *) model="openai/$OPENAI_MODEL" ;;
esac
"""

# It reads no instruction file by itself, so those at the workspace's top follow the task.
_MINI = """
export MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors MSWEA_SILENT_STARTUP=1
task=$(cat; printf '%s\\n' "$CI_EVAL_INSTRUCTIONS" | while read -r path; do
  case $path in */* | '') ;; *) printf '\\n\\n<%s>\\n%s\\n</%s>' "$path" "$(cat "$path")" "$path" ;; esac
done)
if [ "$CI_EVAL_API" = responses ]; then set -- --model-class litellm_response "$@"; fi
exec "$python" -I -m minisweagent.run.mini --yolo --exit-immediately --cost-limit 0 --model "$model" \\
  --task "$task" --output "$CI_EVAL_SCRATCH/trajectory.json" "$@"
"""

# Nor does this one, unless it is told to. Its own settings are no text for the model. It sends a temperature to a model
# that it does not know, and the vendors' newer ones refuse that.
_AIDER = f"""
known="$CI_EVAL_AGENT/{PYTHON_FOLDER}/packages/aider/resources/model-settings.yml"
case $OPENAI_MODEL in *claude* | gpt-* | o[0-9]*)
  grep -qxF -e "- name: $model" -e "- name: $OPENAI_MODEL" "$known" ||
    echo '[{{name: aider/extra_params, extra_params: {{temperature: null}}}}]' > "$HOME/.aider.model.settings.yml" ;;
esac
cat > "$CI_EVAL_SCRATCH/task.md"
while read -r path; do
  case $path in .aider* | '') ;; *) set -- --read "$path" "$@" ;; esac
done <<END
$CI_EVAL_INSTRUCTIONS
END
exec "$python" -I -m aider --yes-always --model "$model" --message-file "$CI_EVAL_SCRATCH/task.md" \\
  --no-auto-commits --no-gitignore --no-check-update --no-show-release-notes --no-show-model-warnings \\
  --no-analytics --no-detect-urls --no-pretty --no-stream --no-fancy-input "$@" </dev/null
"""

# The job is its sandbox. Its web search is run by the provider, at a cost that cannot be capped. It does not count the
# proxy's keep-alives, and would send a slow call again. What is given with `-c` outranks the workspace's own config.
_CODEX = """
export CODEX_HOME="$HOME/.codex"
mkdir -p "$CODEX_HOME"
cat > "$CODEX_HOME/config.toml" <<END
[projects."$(pwd -P)"]
trust_level = "trusted"
[model_providers.metered]
name = "metered"
base_url = "$OPENAI_BASE_URL"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
stream_idle_timeout_ms = 86400000
END
codex=$(find "$CI_EVAL_AGENT/node_modules/@openai" -type f -name codex | head -n 1)
exec "$codex" exec --dangerously-bypass-approvals-and-sandbox --model "$OPENAI_MODEL" \\
  -c model_provider=metered -c web_search=disabled -c features.view_image=false "$@" -
"""

# Its side models are pinned, as only the configured one has a price. Its own limit on output reserves dollars for one
# call. A picture or a PDF that it read would be sent as one, and refused.
_CLAUDE = """
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 IS_SANDBOX=1 CLAUDE_CODE_SUBAGENT_MODEL="$ANTHROPIC_MODEL"
export CLAUDE_CODE_SUBAGENT_MODEL_FORCE=1
export CLAUDE_CODE_MAX_OUTPUT_TOKENS="${CLAUDE_CODE_MAX_OUTPUT_TOKENS:-$CI_EVAL_MAX_TOKENS}"
denied=WebSearch,WebFetch
for kind in png jpg jpeg gif webp pdf; do denied="$denied,Read(//**/*.$kind)"; done
for size in HAIKU SONNET OPUS FABLE; do export "ANTHROPIC_DEFAULT_${size}_MODEL=$ANTHROPIC_MODEL"; done
exec "$CI_EVAL_AGENT/node_modules/.bin/claude" --disallowedTools "$denied" --print \\
  --dangerously-skip-permissions "$@"
"""

PRESETS = {
    "mini-swe-agent": Preset(
        registry="pypi",
        package="mini-swe-agent",
        version="2.4.6",
        apis=("chat", "responses", "messages"),
        script=_LITELLM + _MINI,
    ),
    "aider": Preset(
        registry="pypi", package="aider-chat", version="0.86.2", apis=("chat", "messages"), script=_LITELLM + _AIDER
    ),
    "codex": Preset(registry="npm", package="@openai/codex", version="0.177.3", apis=("responses",), script=_CODEX),
    "claude-code": Preset(
        registry="npm", package="@anthropic-ai/claude-code", version="2.1.358", apis=("messages",), script=_CLAUDE
    ),
}
