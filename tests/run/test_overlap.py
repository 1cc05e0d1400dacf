"""Set-up, the model and the jobs work at the same time."""

import sys

import pytest

from tests.support.needs import OWN_PYTEST
from tests.support.scenario import RIGHT, case_of

pytestmark = pytest.mark.slow

COUNT = 12
PROJECT = {
    "lib/__init__.py": "".join(f"def f{n}(a):\n    return a + {n}\n\n" for n in range(COUNT)),
    "test_lib.py": "import lib\n" + "".join(f"def test_{n}(): assert lib.f{n}(1) == {n + 1}\n" for n in range(COUNT)),
}
WAIT = "import os, sys, time\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.05)"


def test_a_set_up_that_ends_only_once_every_case_was_asked_does_end(scenario, tmp_path):
    (may_end := tmp_path / "may-end").touch()
    repository = OWN_PYTEST | {
        "source": {"type": "local", "path": "project", "src_path": "lib"},
        "holes": COUNT,
        "setup_commands": [[sys.executable, ["-c", WAIT, str(may_end)]]],
    }
    suite = {"kind": "holes", "model": "coder", "prompt": "hole.j2", "repositories": [repository]}
    files = {f"project/{path}": text for path, text in PROJECT.items()} | {"hole.j2": "{{ prefix }}"}
    scenario.server.script = lambda call: "a"
    scenario.edit(files=files, suites={"csv": None, "holes": suite}, models={"coder": {"concurrency": 3}})
    scenario.edit(budget={"minutes": 2}).repo.commit()
    scenario.environ["TMPDIR"] = str(tmp_path / "first")
    asked = len(scenario.calls_during(jobs=1)[1])
    assert asked == COUNT

    def answer(call):
        if len(scenario.server.calls) >= 2 * asked:
            may_end.touch()
        return "a * 0"

    may_end.unlink()
    scenario.server.script, scenario.environ["TMPDIR"] = answer, str(tmp_path / "second")
    [found] = scenario.edit(files={"hole.j2": "Now: {{ prefix }}"}).run(jobs=1).suites
    assert [case.head.measured for case in found.cases] == [True] * COUNT


def test_two_jobs_run_two_answers_at_once(scenario, tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    wait = f"import os, time\nos.chdir({str(meeting)!r})\nos.mkdir('%d')\nwhile not os.listdir()[1:]: time.sleep(0.01)"
    scenario.server.script = lambda call: f"{wait % case_of(call)}\n{RIGHT}"
    assert scenario.start(2).run(base=None, jobs=2).suites[0].head == 1
