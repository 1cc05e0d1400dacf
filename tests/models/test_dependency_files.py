"""An edit to a program's code installs nothing again, and an edit to what it depends on does."""

import json
import secrets

import pytest

from ci_eval.config.tree import File
from ci_eval.sandbox.base import Recipe
from ci_eval.sandbox.dependency_files import with_dependencies
from tests.support.scenario import RIGHT

LOCK = {"package.json": '{"dependencies": {"a": "^1"}, "scripts": {"test": "a"}}', "package-lock.json": "{}"}
PINNED = "a[b]>=1,<2 ; python_version > '3'  # why\r\nc==1 \\\n  --hash=sha256:00\n-c ../pins.txt\n"


@pytest.mark.parametrize(
    ("commands", "files", "count", "read"),
    [
        (["pip install -q a==1 b", "python3 build.py"], {}, 1, set()),
        (["python3 -m pip install -r r/a.txt"], {"r/a.txt": PINNED, "pins.txt": "a==1"}, 1, {"r/a.txt", "pins.txt"}),
        (["npm ci --no-audit", "pip install a", "npm run build", "pip install b"], LOCK, 2, set(LOCK)),
        (["pip install ."], {}, 0, None),
        (["pip install a.whl"], {}, 0, None),
        (["pip install -f wheels a"], {}, 0, None),
        (["pip install -r a.txt"], {"a.txt": "a\n-e ./lib"}, 0, None),
        (["pip install -r a.txt"], {"a.txt": "a @ file:lib"}, 0, None),
        (["pip install -r a.txt"], {"a.txt": "-r a.txt"}, 0, None),
        (["uv pip install a"], {"pyproject.toml": ""}, 0, None),
        (["npm ci"], {"package.json": '{"scripts": {"prepare": "tsc"}}'}, 0, None),
        (["npm ci"], {"package.json": '{"dependencies": {"a": "file:lib"}}'}, 0, None),
        (["npm i"], {"package.json": '{"dependencies": {"a": "vendor/a-1.0.tgz"}}'}, 0, None),
        (["npm i"], {"package.json": '{"dependencies": {"a": "packages/lib/a"}}'}, 0, None),
        (["npm i"], {"package.json": '{"dependencies": {"a": "npm:@o/b@1", "c": "o/c#v1"}}'}, 1, {"package.json"}),
        (["npm ci"], {"package.json": '{"workspaces": ["a"]}'}, 0, None),
        (["sh install.sh", "pip install a"], {}, 0, None),
    ],
)
def test_only_a_known_installer_runs_without_the_code(commands, files, count, read):
    words = tuple(tuple(each.split()) for each in commands)
    given = tuple(File(path, text.encode()) for path, text in (files | {"app.py": ""}).items())
    found = with_dependencies(Recipe(name="a", files=given, commands=words), words, None, "").dependencies
    assert (found and (found.last_command, found.paths)) == ((words[count - 1], read) if count else None)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["process", pytest.param("docker", marks=pytest.mark.docker)])
def test_both_sides_share_the_dependencies_until_their_files_differ(scenario, sandbox):
    install = (
        'import os, secrets; assert not os.path.exists("app.py"); open("installed", "w").write(secrets.token_hex())'
    )
    entry = {"provider": "command", "command": "python3 app.py", "setup_commands": [["python3", "-c", install]]}
    code = f"print({RIGHT!r}, '#', open('installed').read())\n"
    scenario.config["models"] = {"coder": entry | {"setup_files": ["pins.txt"]}}
    scenario.start(1, files={"app.py": code, "pins.txt": secrets.token_hex()}, sandbox={"kind": sandbox})

    def installations():
        [case] = scenario.run().suites[0].cases
        assert case.pair == (1, 1), json.dumps(case.model_dump(mode="json"))
        return len({case.base.output, case.head.output})

    scenario.edit(files={"app.py": f"{code}# edited\n"})
    assert installations() == 1
    scenario.edit(files={"pins.txt": secrets.token_hex()})
    assert installations() == 2
