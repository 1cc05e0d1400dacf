"""Installs a Node.js project with the package manager, and the version of it, that the project asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ci_eval.sandbox.base import Command, titled
from ci_eval.toolchains.external.scripts import Package, in_folder, tested_packages
from ci_eval.toolchains.external.workspace import Workspace

# The manager stays on the path, as scripts call it.
ENV = {
    "PATH": "${HOME}/.ci-eval/node_modules/.bin:${PATH}",
    "HUSKY": "0",  # there is no .git for its hooks
    "CYPRESS_INSTALL_BINARY": "0",
}
_QUIET = "--no-audit --no-fund"
_LOCKS = {"package-lock.json": "npm", "npm-shrinkwrap.json": "npm", "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
# Downloads go where the end of set-up wipes them. Yarn's own way of loading packages needs every command run by it.
_SETTINGS = """export CI=true npm_config_store_dir="$CI_EVAL_SCRATCH/pnpm" pnpm_config_store_dir="$CI_EVAL_SCRATCH/pnpm"
export YARN_CACHE_FOLDER="$CI_EVAL_SCRATCH/yarn" YARN_ENABLE_GLOBAL_CACHE=false YARN_NODE_LINKER=node-modules
grep -qs npmRegistryServer .yarnrc.yml || export YARN_NPM_REGISTRY_SERVER="$(npm config get registry)"
"""


def install_commands(files: Mapping[str, bytes]) -> list[Command]:
    """Each way to install is tried in turn: by the lock file, without it, and without the packages' own scripts."""
    root = Package(files)
    manager, version = _manager(root)
    commands: list[Command] = []
    if manager == "npm":
        loose = f"npm install {_QUIET} --legacy-peer-deps"
        is_locked = any(name in files for name in _LOCKS if _LOCKS[name] == "npm")
        ways = [f"npm {'ci' if is_locked else 'install'} {_QUIET}", loose, f"{loose} --ignore-scripts"]
    elif manager == "pnpm":
        ways = ["pnpm install --frozen-lockfile", "pnpm install --no-frozen-lockfile --ignore-scripts"]
    elif version.split(".")[0] == "1":
        ways = ["yarn install --frozen-lockfile", "yarn install --ignore-engines --ignore-scripts"]
    else:
        manager, ways = (
            "@yarnpkg/cli-dist",
            ["yarn install --immutable", "yarn install --no-immutable --mode=skip-build"],
        )
    if manager != "npm":
        fetch = f'npm install {_QUIET} --prefix "$HOME/.ci-eval" {manager}@'
        commands.append(
            titled(f"installing {manager}", "sh", "-c", f"{fetch}{version} || {fetch}{version.split('.')[0]}")
        )
    commands.append(titled(f"`{ways[0]}`", "sh", "-c", _SETTINGS + " || ".join(ways)))
    if (workspace := Workspace(files)).members:
        # Members import one another's output. Whether a failure matters shows when the tests run.
        builds = [(each, "build") for each in tested_packages(files) if "build" in each.scripts]
        builds = [(root, "build")] if "build" in root.scripts else [*workspace.builds(), *builds]
        scripts = dict.fromkeys(run_script(*each) for each in builds)
        commands += [titled(f"`{script}`", "sh", "-c", f"{_SETTINGS}{script} || true") for script in scripts]
    return commands


def run_script(package: Package, name: str) -> str:
    """For a shell in the root."""
    return in_folder(package, f"{_manager(Package(package.files))[0]} run {name}")


def add_commands(packages: Sequence[str]) -> list[Command]:
    """Installed apart and linked in, since one manager cannot add to the folder of another."""
    link = 'mkdir -p node_modules/.bin; cd "$HOME/.ci-eval/added/node_modules" && for each in * @*/* .bin/*; do '
    link += 'to="$CI_EVAL_ROOT/node_modules/$each"; [ ! -e "$each" ] || [ -e "$to" ] || ln -s "$PWD/$each" "$to"; done'
    fetch = f'npm install {_QUIET} --prefix "$HOME/.ci-eval/added" "$@" && {{ {link}; }}'
    return [titled("installing `packages`", "sh", "-c", fetch, "npm", *packages)] if packages else []


def _manager(root: Package) -> tuple[str, str]:
    files = root.files
    if declared := re.match(r"(npm|pnpm|yarn)@(\d[\w.-]*)", str(root.manifest.get("packageManager"))):
        return declared[1], declared[2]
    unlocked = "pnpm" if "pnpm-workspace.yaml" in files else "npm"
    manager = next((manager for name, manager in _LOCKS.items() if name in files), unlocked)
    if manager == "pnpm":
        lock = re.search(rb"lockfileVersion: '?(\d)", files.get("pnpm-lock.yaml", b""))
        return manager, {b"5": "7", b"6": "8"}.get(lock[1] if lock else b"", "10" if unlocked == "pnpm" else "9")
    return manager, "4" if b"__metadata:" in files.get("yarn.lock", b"") else "1"
