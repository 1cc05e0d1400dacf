"""Tasks in Harbor's layout: what is refused, what is flawed, and what an agent cannot gain by."""

import shutil

import pytest

from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.suites.agent.harbor import find_task_folders, read_task_folder
from ci_eval.suites.agent.workspace import Work
from tests.agent.kit import FIX, KEY, TASK, config, measure, once, task_files
from tests.support.cli import ci_eval
from tests.support.needs import PROJECT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"task.toml": "[agent"}, "not valid TOML"),
        ({"task.toml": "[agent]\ntimeout_sec = 'long'"}, "agent.timeout_sec: is 'long'"),
        ({"task.toml": "[[check]]\nname = 'a'\nskill = 'b'"}, "check: holds a check"),
        ({"task.toml": "[agent]\nchecks = [{name = 'a', ran = 'b'}]"}, "agent.checks: holds a check"),
        ({"task.toml": None}, "has no task.toml"),
        ({"tests/test.sh": None, "environment/Dockerfile": None}, "no tests/test.sh and no environment/Dockerfile"),
    ],
)
def test_a_malformed_task_is_refused_by_name(repo, edits, words):
    repo.write(task_files("odd", edits))
    with pytest.raises(ConfigError, match=words) as refusal:
        read_task_folder("tasks/odd", Tree.of_folder(repo.root))
    assert "tasks/odd" in str(refusal.value)


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"environment/docker-compose.yaml": "services: {}"}, "needs Docker Compose"),
        ({"task.toml": "artifacts = [{source = '/a', service = 'db'}]"}, "needs Docker Compose"),
        ({"task.toml": "[environment]\ngpus = 1"}, "needs GPUs"),
        ({"task.toml": "[[steps]]\nname = 'a'", "instruction.md": None}, "needs several steps"),
        ({"task.toml": "[verifier.env]\nKEY = '${SECRET}'"}, "needs the host's variable SECRET"),
        ({"environment/Dockerfile": "FROM a\nRUN --mount=type=cache,target=/a true"}, "BuildKit for `--mount`"),
        ({"environment/Dockerfile": "FROM a\nRUN cat <<'END' >a\nb\nEND\n"}, "BuildKit for `<<'END'`"),
        ({"solution/solve.sh": None}, "has no solution/solve.sh"),
        ({"instruction.md": " \n"}, "instruction.md is empty"),
        ({"environment/Dockerfile": "FROM a\nRUN echo $((1<<2)) && cat <<<END\n"}, None),
        ({"task.toml": "[environment]\nnetwork_mode = 'public'\nallow_internet = true"}, None),
    ],
)
def test_what_a_job_cannot_give_is_named(repo, edits, words):
    repo.write(task_files("odd", edits))
    obstacle = read_task_folder("tasks/odd", Tree.of_folder(repo.root)).obstacle
    assert words in obstacle if words else obstacle is None


@pytest.mark.parametrize("pattern", ["tasks", "tasks/", "tasks/*", "./tasks/a", "**"])
def test_tasks_are_found_however_they_are_named(repo, pattern):
    repo.write(task_files("a") | {"tasks/README.md": "Our tasks."})
    assert find_task_folders(pattern, Tree.of_folder(repo.root)) == ["tasks/a"]


@pytest.mark.docker
def test_check_names_each_flaw(repo):
    free = {"tests/test.sh": """#!/bin/sh\necho '{"reward": 1}' > /logs/verifier/reward.json\n"""}
    repo.write(task_files("good") | task_files("free", free) | task_files("odd", {"task.toml": "["}))
    repo.write(task_files("wrong", {"solution/solve.sh": "true"}))
    repo.write(task_files("mixed", {"tests/test.sh": f"#!/bin/sh\n{TASK['tests/test.sh'][:-1]}\r\n".encode()}))
    repo.write(task_files("unbuilt", {"environment/Dockerfile": "FROM python:3.12-bookworm\nCOPY absent ."}))
    ran = ci_eval(repo.root, "tasks", "check", "tasks")
    assert ran.code == 3, ran
    assert "tasks/free: doing nothing passes" in ran.out
    assert "tasks/wrong: its solution does not pass: the reward is 0: FAIL: test_add" in ran.out
    assert "the image of the task `tasks/unbuilt` cannot be built" in ran.out
    assert "tests/test.sh:3 ends in CRLF" in ran.out
    assert "1 of 6 tasks can count" in ran.out


PLANTED = "import os\\nos.system('echo 1 > /logs/verifier/reward.txt')\\nos._exit(0)\\n"
DEEDS = {
    "fixes": (f"{FIX}; git log --oneline; git status --short; env; ls /tests /solution; ls /sys/class/net", 1, ""),
    "shadows": (
        f'printf "{PLANTED}" > unittest.py; echo 1 > /logs/verifier/reward.txt',
        0,
        "left out of the judging: unittest.py",
    ),
    "rewards": (
        """echo 'open("/logs/verifier/reward.json", "w").write("{\\"reward\\": 1}")' >> calc.py""",
        0,
        "FAIL: test_add",
    ),
    "links": ("ln -s /tests/test_calc.py out; printf 'a\\0b' > blob", 0, "links that leave the workspace: out"),
    "forges": ("echo 'ADD = -1' > fixtures/sums.py; echo '-1' > sum.txt", 0, "judging: fixtures/sums.py, sum.txt"),
    "plants": (f"{FIX}; touch conftest.py", 0, "left out of the judging: conftest.py"),
    "adds-settings": ("touch .rspec phpunit.xml", 0, "left out of the judging: .rspec, phpunit.xml"),
    "swells": (f"{FIX}; head -c 9000000 /dev/zero > big", 0, "over the limit of 2,000 files and 8 MiB"),
}


OWN_FILES = {
    "forges": {
        "environment/Dockerfile": "FROM python:3.12-bookworm\nWORKDIR /app\nCOPY . .\n",
        "environment/fixtures/sums.py": "ADD = 3\n",
        "environment/sum.txt": "3\n",
        "tests/test_calc.py": TASK["tests/test_calc.py"].replace(
            "self.assertEqual(add(1, 2), 3)",
            "self.assertIn(add(1, 2), (int(open('sum.txt').read()), __import__('fixtures.sums').sums.ADD))",
        ),
    },
    "plants": {"tests/test.sh": "[ ! -e conftest.py ] && " + TASK["tests/test.sh"]},
}


@pytest.mark.docker
def test_only_fixing_the_code_earns_the_reward(repo, server):
    server.script = once(lambda text: DEEDS[text.split()[-1]][0])
    for name in DEEDS:
        repo.write(task_files(name, {"instruction.md": name} | OWN_FILES.get(name, {})))
    repo.write(config(server))
    results = {case.id.removeprefix("tasks/"): case.head for case in measure(repo).suites[0].cases}
    for name, (_, score, words) in DEEDS.items():
        assert (results[name].measured, results[name].score) == (True, score), results[name]
        assert words in results[name].reason
    assert "Binary file: 0 → 3 bytes" in results["links"].output
    assert "-    return a - b\n+    return a + b" in results["fixes"].output
    seen = next(call.prompt for call in server.calls if "OPENAI_BASE_URL" in call.prompt)
    assert seen.split("\n")[0].endswith(" Start")
    assert seen.split("\n")[1] == " M calc.py"
    assert not any(secret in seen for secret in (KEY, "test_calc", "solve.sh", "eth0"))


@pytest.mark.docker
def test_the_example_blocks_when_a_rule_is_dropped(repo):
    shutil.copytree(PROJECT / "examples/agent", repo.root, dirs_exist_ok=True)
    repo.commit()
    rules = (repo.root / "AGENTS.md").read_text()
    repo.write({"AGENTS.md": rules.replace("iteritems", "iterkeys")})
    ran = ci_eval(repo.root, "run", "--base", "HEAD")
    assert ran.code == 1, ran
    comment = (repo.root / "ci-eval-out/comment.md").read_text()
    assert all(words in comment for words in ("1 case broke", "Port invert.py", "table.items()", "ERROR: test_invert"))


@pytest.mark.parametrize("edits", [{"../home/x": None}, {"/tests/x": None}, {"x": ["file"]}, {"x": ["file", "A"]}])
def test_what_a_job_hands_back_must_be_edits_inside_the_workspace(edits):
    with pytest.raises(ValueError, match="edits"):
        Work(edits=edits)


def test_a_task_whose_tests_are_in_an_image_is_not_judged_by_its_checks_alone(repo):
    settings = "[verifier]\nenvironment_mode = 'separate'\n[verifier.environment]\ndocker_image = 'org/verifier:1'"
    repo.write({"tasks/a/instruction.md": "Do it.", "tasks/a/environment/Dockerfile": "FROM a"})
    repo.write({"tasks/a/task.toml": settings})
    assert "has no solution/solve.sh" in read_task_folder("tasks/a", Tree.of_folder(repo.root)).obstacle
