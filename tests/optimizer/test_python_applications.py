"""The optimizer on code as applications have it: decorated, exiting, reading the machine, and with tests of its own."""

import json
import os
import platform
import re

import pytest

from ci_eval.config.tree import Tree
from ci_eval.errors import SetupError
from ci_eval.sources import fetch_source
from ci_eval.testgen.options import Settings, TargetOptions
from ci_eval.testgen.target import RunStatus, Test, open_target
from ci_eval.worker.testgen.python.machine import other_variables
from tests.optimizer.python_kit import open_rig
from tests.support.cli import ci_eval
from tests.support.context import make_context
from tests.support.needs import OWN_PYTEST, need_program
from tests.support.repos import write_files

pytestmark = pytest.mark.slow

APP = """\
import functools
import sys

ROUTES = {}
LIMITS = {"most": 1}

def route(path):
    def register(view):
        ROUTES[path] = view
    return register

def signed_in(view):
    @functools.wraps(view)
    def wrapper(user, *rest):
        return view(*rest) if user else 401
    return wrapper

def page_size():
    return 10 + 10

PAGE = page_size()

@route("/order")
@signed_in
def order(count):
    if count > 100:
        return 400
    return 200

def make_app(bonus):
    @route("/points")
    def points(count):
        return count + bonus

class Cart:
    class Line:
        def double(self, count):
            return count * 2
    @property
    def most(self):
        return LIMITS["most"] + 1
    @most.setter
    def most(self, value):
        LIMITS["most"] = value - 1

if sys.version_info[0] == 3:
    def later(count):
        return count - 1

def tax(cents):
    return cents // 5

def fee(cents):
    return cents + 2
"""
OWN_TESTS = """\
import os, subprocess, unittest
from shop import app

app.make_app(3)
seen, FEE = [], app.fee(1)

class Tests(unittest.TestCase):
    def test_routes(self):
        assert (app.ROUTES["/order"]("ann", 1), app.ROUTES["/order"]("", 1)) == (200, 401)
        assert app.ROUTES["/points"](1) == 4
    def test_cart(self):
        cart = app.Cart()
        assert (cart.most, cart.Line().double(3), app.later(5), app.PAGE + FEE) == (8, 6, 4, 23)
        cart.most = 4
        assert cart.most == 4
    def test_a_leaves_a_file_and_a_mark(self):
        open("made", "x").close()
        seen.append(app.tax(1))
    def test_b_passes_only_alone(self):
        app.tax(1)
        assert not seen
    def test_fails(self):
        assert app.tax(5) == 2
    @unittest.skip("later")
    def test_skipped(self):
        pass
    def test_starts_a_process(self):
        subprocess.run(["true"])
"""
CONFTEST = "from shop import app\napp.LIMITS['most'] = 7\n"


def aimed(repo, files, src="shop", **keys):
    """What `optimize --base` says when all of the application is new."""
    repository = {"source": {"type": "local", "path": "."}, **OWN_PYTEST, **keys}
    config = {
        "gate": {"floor": 1},
        "budget": {"minutes": 0.001},
        "suites": {"fill": {"kind": "holes", "model": "m", "repositories": [repository]}},
    }
    base = repo.commit({"shop/__init__.py": "", "ci-eval.yml": json.dumps(config)})
    repo.commit({"shop/app.py": APP, **files})
    flags = ("--base", base, "--src", src, "--iterations", "1", "--strategy", "b2", "--sandbox", "process")
    return ci_eval(repo.root, "optimize", ".", *flags)


@pytest.fixture(autouse=True)
def no_embedding_model(monkeypatch):
    monkeypatch.setattr("ci_eval.testgen.embedding._load_encoder", None)


def test_a_change_is_told_which_of_its_lines_the_projects_tests_do_not_check(repo):
    done = aimed(repo, {"shop/tests.py": OWN_TESTS, "conftest.py": CONFTEST, "shop/more_tests.py": "import nowhere"})
    lines = APP.split("\n")
    survived = [lines[int(number) - 1].strip() for number in re.findall(r"(?m)^shop/app.py:(\d+): ", done.out)]
    assert survived == ["if count > 100:", "return 400", "return cents // 5"], done.out + done.err
    said = " ".join(done.out.split())
    assert re.search(
        r"unchecked \([^)]*app.py:19, .*app.py:54\), as their lines run while the project or its tests are imported",
        said,
    )
    assert "1 that fail when run alone on the intact code, and about 1 that do not load" in said
    assert "1 of the project's tests start a process" in said
    assert "shop.tests" not in said


def test_mutants_do_not_survive_tests_that_were_never_found(repo):
    files = {"shop/app.py": "def tax(cents): return cents // 5\n", "checks.py": "def test_it(): assert False\n"}
    files["shop/limits.py"] = "MOST = 3\n"
    said = " ".join(aimed(repo, files).out.split())
    assert "survive" not in said
    assert "Changed, but not measured: checks.py, shop/limits.py." in said
    assert "are unchecked (shop/app.py:1), as no test of the project's was found" in said


def test_the_keys_of_the_configs_repository_build_the_project_and_name_its_tests(repo):
    checks = "import built\nfrom shop.app import tax\ndef test_it(): assert repr(tax(30)) == '6'\n"
    files = {"shop/app.py": "def tax(cents): return cents // 5\n", "checks.py": checks}
    done = aimed(repo, files, runner_extra_args=["checks.py"], build_command="touch", build_args=["built.py"])
    assert "Of 2 mutants on changed lines, 0 survive" in done.out, done.out + done.err


def test_own_tests_run_in_their_workdir_and_each_finds_the_data_of_set_up(repo):
    need_program("pg_ctlcluster")
    code = """
        import os, subprocess
        ADDRESS = os.environ["DATABASE_URL"]
        def tax(cents):
            return cents // 5
        def fee(cents):
            return cents + 1
    """
    checks = """
        import subprocess
        from shop.app import ADDRESS, fee, tax
        def test_it():
            subprocess.run(["psql", "-X", ADDRESS, "-c", "INSERT INTO item VALUES (1)"], check=True)
            fee(1)
            assert repr(tax(30)) == open("../expected.txt").read()
    """
    files = {"api/shop/__init__.py": "", "api/shop/app.py": code, "api/tests.py": checks, "expected.txt": "6"}
    keys = {"services": ["postgresql"], "migrate_commands": ["psql -X -c 'CREATE TABLE item (id int UNIQUE)'"]}
    done = aimed(repo, files, "api/shop", workdir="api", **keys)
    assert "Of 4 mutants on changed lines, 2 survive" in done.out, done.out + done.err
    assert "api/shop/app.py:7: 2 survived, 0 still do" in done.out


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"conftest.py": "import nowhere"}, "cannot start the tests .*No module named 'nowhere'.*`packages:"),
        ({"pytest.ini": "[pytest]\naddopts = --fast"}, "unrecognized arguments: --fast.*the pytest plugin"),
        ({"conftest.py": "def pytest_cmdline_main(): raise KeyError('SECRET')"}, "KeyError.*`env: .SECRET="),
        ({"conftest.py": "import os\nos._exit(0)"}, "end the interpreter"),
        ({"tests/test_it.py": "import nowhere\ndef test_it(): pass"}, "only 0 tests .* about 1 do not load"),
        ({"tests/test_it.py": "def test_it(database): pass"}, "only 0 tests .* 1 fail"),
    ],
)
def test_own_tests_that_cannot_run_stop_the_run(tmp_path, files, message):
    files = {"parcels/one.py": "def one(): return 1\n", "tests/test_it.py": "def test_it(): pass", **files}
    with open_rig(tmp_path, files) as rig, pytest.raises(SetupError, match=message):
        rig.optimize("one", existing_tests=True)


FILES = {
    "parcels/leaving.py": """
        import argparse
        import sys

        def check(port: int):
            if port < 0:
                print("no such port", file=sys.stderr)
                sys.exit(3)
            if port == 0:
                exit("give a port")
            if port == 1:
                argparse.ArgumentParser().error("reserved")
            return port
    """,
    "parcels/about.py": """
        import datetime, getpass, os, platform, shutil, socket, sys
        import pytest

        AGENT = "parcels on " + platform.release()

        def agent(loud: bool): return {"agent": AGENT, "size": 1 + loud}
        def kernel(): return os.uname().version.upper()
        def python(): return sys.version.split()[0].split(".")
        def library(): return "with " + pytest.__version__
        def host(): return socket.gethostname()[::-1]
        def cores(): return os.cpu_count() * 2
        def user(): return getpass.getuser().title()
        def width(): return shutil.get_terminal_size().columns - 1
        def home(): return os.path.expanduser("~").split("/")[-1]
        def hour(): return datetime.datetime.fromtimestamp(0).hour + 1
        def system(): return platform.platform().split("-")
    """,
    "parcels/homebound.py": """\
        import os
        assert os.environ.get("HOSTNAME") != "elsewhere"
        def one(): return 1
        def two(): return 2
        def three(): return 3
    """,
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with open_rig(tmp_path_factory.mktemp("applications"), FILES) as rig:
        yield rig


@pytest.mark.parametrize("is_package", [False, True])
def test_a_branch_that_exits_gets_a_test_of_its_status(rig, is_package):
    fields = {"iterations": 2, "strategy": "b2", "settings": Settings(generators=["unit"])}
    result = rig.optimize_package("leaving", "labels", **fields)[0] if is_package else rig.optimize("leaving", **fields)
    suite = "".join(result.files.values())
    assert result.score("branch_coverage") == 1
    assert all(each in suite for each in ("pytest.raises(SystemExit)", "caught.value.code == ", '"give a port"'))
    assert "sys.exit(3)" not in str(result.survivors)
    assert result.bugs == ()


def test_no_test_asserts_a_fact_about_the_machine(rig):
    result = rig.optimize("about", iterations=2, strategy="b2", reruns=1, settings=Settings(generators=["unit"]))
    suite = "".join(result.files.values())
    assert set(re.findall(r"(?m)^def test_([a-z]+)", suite)) == {"agent"}, suite
    assert '["size"] == ' in suite
    assert platform.release() not in suite


def test_a_note_says_when_no_test_outlasts_its_rerun(rig):
    result = rig.optimize("homebound", iterations=3, strategy="b2", reruns=1, settings=Settings(generators=["unit"]))
    assert not result.files
    assert any("3 tests passed once, but none passed" in note for note in result.notes)


def test_a_rerun_keeps_a_test_that_compares_with_the_machine_it_runs_on(rig):
    claims = ("cores() == 2 * os.cpu_count()", f"cores() == {2 * os.cpu_count()}")
    preamble = ("import os", "from parcels.about import cores")
    tests = [Test(name="test_it", code=f"def test_it(): assert {each}", preamble=preamble) for each in claims]
    with rig.target.session("parcels.about") as session:
        assert session.rerun(tests, 1, 0) == [[True], [False]]


def test_threads_do_not_count_as_much_memory(rig):
    code = """\
def test_it():
    threads = [threading.Timer(60, bytes) for _ in range(40)]
    for each in threads:
        each.daemon = True
        each.start()
    assert threading.active_count() > 40"""
    tests = [Test(name="test_it", code=code, preamble=("import threading",), origin="model")]
    with rig.target.session("parcels.about") as session:
        assert session.run(tests)[0].status is RunStatus.PASSED
        assert session.rerun(tests * 5, 1, 0) == [[True]] * 5


def test_a_rerun_has_another_key_for_signing(tmp_path, monkeypatch):
    keys = {"SECRET_KEY": "0f" * 16, "JWT_SECRET": "abc", "DB_PASSWORD": "kept"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    other = other_variables(str(tmp_path), fixed=list(keys))
    assert {name for name in keys if other[name] != keys[name]} == {"SECRET_KEY", "JWT_SECRET"}
    assert len(bytes.fromhex(other["SECRET_KEY"])) == 16


@pytest.mark.parametrize("prefix", ["", "apps."])
def test_modules_have_the_names_that_the_project_imports_them_by(tmp_path, prefix):
    views = f"from {prefix}shop.models import price\ndef show(): return price()\n"
    write_files(tmp_path / "project/apps/shop", {"__init__.py": "", "models.py": "def price(): 1", "views.py": views})
    repository = TargetOptions(source={"type": "local", "path": "project", "src_path": "apps"}, **OWN_PYTEST)
    with make_context(tmp_path) as context:
        tree = Tree.of_folder(tmp_path)
        snapshot = fetch_source(repository.source, tree, context.cache, context.environ, context.trust)
        assert sorted(open_target(snapshot, repository, context).modules) == [
            f"{prefix}shop.models",
            f"{prefix}shop.views",
        ]


@pytest.mark.parametrize(
    ("start", "refusal"),
    [
        ("os.makedirs('data/uploads', exist_ok=True); os.makedirs(sys.prefix, exist_ok=True)", ""),
        ("logging.getLogger('app').addHandler(logging.FileHandler('app.log'))", ""),
        ("key = pathlib.Path('key.txt'); key.exists() or key.write_text('x')", ""),
        ("pathlib.Path('export.csv').write_text('x')", "writes a file"),
        ("open('parcels/labels.py', 'a').write('x')", "writes a file"),
        ("os.remove('parcels/labels.py')", "changes files"),
        ("os.mkdir(os.path.join(sys.prefix, 'data'))", "changes files"),
    ],
)
def test_an_import_may_add_to_the_project_and_may_change_nothing(tmp_path, start, refusal):
    files = {
        "parcels/starts.py": f"import logging, os, pathlib, sys\n{start}\ndef double(n): return 2 * n\n",
        "parcels/other.py": "def half(n): return n / 2\n",
    }
    modules = ["parcels.other", "parcels.starts"]
    with open_rig(tmp_path, files) as rig, rig.target.package_session(modules, reads_tests=False) as session:
        left_out = session.module.left_out
    assert list(left_out) == ["parcels.starts"] * bool(refusal)
    assert refusal in left_out.get("parcels.starts", "")


@pytest.mark.parametrize(
    ("reading", "passes"),
    [("os.environ.get('LOG_LEVEL', 'info')", [[False], [True], [True]]), ("os.environ['LOG_LEVEL']", [[True]] * 3)],
)
def test_a_test_may_rely_on_a_variable_of_a_workflow_only_if_the_project_needs_it(tmp_path, reading, passes):
    workflow = "on: push\njobs: {test: {env: {LOG_LEVEL: debug}, steps: [{run: pytest}]}}\n"
    source = f"import os\nLEVEL = {reading}\ndef double(n): return 2 * n\n"
    claims = ("LEVEL == 'debug'", "double(1) == 2", "double(2) == 4")
    preamble = ("from parcels.logs import LEVEL, double",)
    tests = [Test(name="test_it", code=f"def test_it(): assert {each}", preamble=preamble) for each in claims]
    files = {"parcels/logs.py": source, ".github/workflows/ci.yml": workflow}
    with open_rig(tmp_path, files) as rig, rig.target.session("parcels.logs") as session:
        assert session.run(tests)[0].status is RunStatus.PASSED
        assert session.rerun(tests, 1, 0) == passes
