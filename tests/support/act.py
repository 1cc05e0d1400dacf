"""Runs a workflow under nektos/act, with the built image as the action.

GitHub's own actions for checkouts, caches and artifacts need its services, so stand-ins copy folders in their place.
"""

import json
import os
import subprocess
from dataclasses import replace

import yaml

from tests.support.needs import PROJECT, lacking, need_program

_PRELUDE = """
const fs = require("fs"), path = require("path");
const input = (name) => process.env[`INPUT_${name.toUpperCase()}`] || "";
const copy = (from, to) => fs.existsSync(from) && fs.cpSync(from, to, { recursive: true });
const stored = (kind, prefix) => fs.readdirSync(`/store/${kind}`).filter((each) => each.startsWith(prefix)).sort();
"""
_STAND_INS = {
    # act's own checkout leaves out .git.
    "checkout": 'copy("/checkout", process.env.GITHUB_WORKSPACE);',
    "cache/save": 'copy(input("path"), `/store/caches/${input("key")}`);',
    "cache/restore": 'copy(`/store/caches/${stored("caches", input("restore-keys")).pop()}`, input("path"));',
    "upload-artifact": """
        for (const each of input("path").trim().split("\\n"))
          copy(each, path.join("/store/artifacts", input("name"), path.extname(each) ? path.basename(each) : ""));
    """,
    "download-artifact": """
        for (const each of stored("artifacts", input("name") || input("pattern").replace("*", "")))
          copy(`/store/artifacts/${each}`, path.join(input("path"), input("name") ? "" : each));
    """,
}
_VERSIONS = {"checkout": "v7", "cache": "v5", "upload-artifact": "v6", "download-artifact": "v7"}


class Act:
    def __init__(self, folder, image):
        self._program = need_program("act")
        self._runner = os.environ.get("CI_EVAL_TEST_NODE_IMAGE") or lacking("CI_EVAL_TEST_NODE_IMAGE names no image")
        self.folder = folder
        for kind in ("caches", "artifacts"):
            (folder / "store" / kind).mkdir(parents=True)
        for name, script in _STAND_INS.items():
            self._write_action(name, {"name": name, "runs": {"using": "node20", "main": "index.js"}})
            (folder / name / "index.js").write_text(_PRELUDE + script)
        ours = yaml.safe_load((PROJECT / "action.yml").read_text())
        self._write_action("ci-eval", ours | {"runs": {"using": "docker", "image": f"docker://{image}"}})

    def run(self, workflow, step, key):
        """`step` gives the checkout, the event and the variables that the runner would set."""
        passed_on = ("GITHUB_API_URL", "GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID", "GITHUB_REF")
        environ = {name: step.environ[name] for name in passed_on}
        environ |= {name: os.environ[name] for name in ("CI_EVAL_IMAGE", "CI_EVAL_SETUP_NETWORK") if name in os.environ}
        environ["GITHUB_GRAPHQL_URL"] = f"{environ['GITHUB_API_URL']}/graphql"
        actions = {f"actions/{name}@{version}": name for name, version in _VERSIONS.items()}
        # A hosted runner shares `runner.temp` with a container action. For act it is /tmp, and not shared.
        mounts = {"/store": self.folder / "store", "/checkout": step.workspace, "/tmp": step.environ["RUNNER_TEMP"]}
        command = [
            *(self._program, step.environ["GITHUB_EVENT_NAME"], "--eventpath", step.environ["GITHUB_EVENT_PATH"]),
            *("--workflows", workflow, "--platform", f"ubuntu-latest={self._runner}", "--rm", "--json"),
            *(
                "--pull=false",
                "--action-offline-mode",
                "--no-skip-checkout",
                "--no-cache-server",
                "--concurrent-jobs=1",
            ),
            *("--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"),
            "--container-options=" + " ".join(f"--volume={source}:{place}" for place, source in mounts.items()),
            f"--container-daemon-socket={os.environ.get('DOCKER_HOST', 'unix:///var/run/docker.sock')}",
            *("--secret", f"GITHUB_TOKEN={step.environ['INPUT_GITHUB-TOKEN']}", "--secret", f"OPENAI_API_KEY={key}"),
            *(f"--env={name}={value}" for name, value in environ.items()),
            *(
                f"--local-repository={name}={self.folder / folder}"
                for name, folder in (actions | {"org/ci-eval@v1": "ci-eval"}).items()
            ),
        ]
        own = {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CACHE_HOME": str(self.folder / "xdg")}
        done = subprocess.run(command, cwd=step.workspace, env=os.environ | own, capture_output=True, text=True)
        lines = (json.loads(line)["msg"] if line.startswith("{") else line for line in done.stdout.splitlines())
        log = "\n".join(line.rstrip() for line in lines) + done.stderr
        print(log)
        return replace(step, code=done.returncode, log=log)

    def _write_action(self, name, action):
        (self.folder / name).mkdir(parents=True)
        (self.folder / name / "action.yml").write_text(yaml.safe_dump(action))
