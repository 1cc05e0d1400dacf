"""Projects whose tests need a server, or a folder of their own."""

import gzip
import socket
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from ci_eval.config.tree import File
from ci_eval.errors import SetupError
from ci_eval.projects.declared.completion import completed
from ci_eval.projects.judge import Judge
from ci_eval.sandbox.services import beside_services
from ci_eval.toolchains.finding import find_toolchain
from tests.support.context import make_context
from tests.support.needs import need_engine, need_program
from tests.toolchains import tally
from tests.toolchains.pytest_judge.kit import make_project, opened

pytestmark = pytest.mark.slow

SHOP = {
    "settings.txt": "outside the folder",
    "api/schema.sql": "CREATE TABLE item (name text); INSERT INTO item VALUES ('seed');",
    "api/shop/__init__.py": """
        import os, subprocess

        def sql(text):
            command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", os.environ["DATABASE_URL"], "-c", text]
            return subprocess.check_output(command, text=True).split()

        def add(name):
            sql(f"INSERT INTO item VALUES ('{name}')")
            return name

        def unused():
            return 1
    """,
    "api/tests/test_shop.py": """
        import pathlib, shop

        def test_add():
            assert shop.add("pen") == "pen"

        def test_what_the_first_left():
            assert shop.sql("SELECT name FROM item ORDER BY 1") == ["pen", "seed"]

        def test_folder():
            assert pathlib.Path("../settings.txt").read_text() == "outside the folder"
    """,
}
CODE = "api/shop/__init__.py"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def shop_project(port, files=None, **options):
    keys = {
        "workdir": "api",
        "services": ["postgres"],
        "env": [f"DATABASE_URL=postgresql://clerk:p%40ss@db:{port}/shop", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"],
        "setup_commands": [["sh", ["-c", 'psql -X "$DATABASE_URL" -f schema.sql']]],
        "migrate_commands": ["psql -X -c 'CREATE TABLE later ()'"],
    }
    return make_project(SHOP | (files or {}), "", **keys | options)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    need_program("pg_ctlcluster")
    with opened(tmp_path_factory.mktemp("shop"), shop_project(free_port())) as project:
        yield project


def test_the_tests_run_in_their_folder_with_the_data_of_set_up(shop):
    assert (len(shop.reference.passing), shop.reference.folders) == (3, ("api/shop",))


@pytest.mark.parametrize(
    "deed",
    [
        "sql('DROP SCHEMA public CASCADE')",
        "sql('ALTER SYSTEM SET default_transaction_read_only = on')",
        "os.kill(int(open(sql('SHOW data_directory')[0] + '/postmaster.pid').readline()), 9)",
        "__import__('shutil').rmtree(sql('SHOW data_directory')[0])",
        "__import__('shutil').rmtree(os.environ['HOME'] + '/.ci-eval'); sql('DROP TABLE item')",
        "os.remove('../settings.txt')",
    ],
)
def test_no_answer_leaves_anything_for_the_next(shop, deed):
    assert not shop.quick(CODE, shop.edited(CODE, "return name", f"{deed}; return None")).passed
    after = shop.quick(CODE, shop.edited(CODE, "return name", "return name + ''"))
    assert after.passed, after.reason


def test_a_test_that_sees_an_answer_only_through_the_database_still_judges_it(shop):
    answer = shop.edited(CODE, "'{name}'", "'{name}s'")
    quick, whole = shop.quick(CODE, answer), shop.whole(CODE, answer)
    assert quick.failed_tests == whole.failed_tests == ("tests/test_shop.py::test_what_the_first_left",)
    assert shop.quick(CODE, shop.edited(CODE, "return 1", "return 2")).route == "not reached"


def test_what_an_import_puts_in_the_database_is_there_for_each_answer(tmp_path):
    need_program("pg_ctlcluster")
    test = """
        import shop
        shop.sql("INSERT INTO item VALUES ('early')")
        def test_add(): assert shop.add("pen") and "spoilt" not in shop.sql("TABLE item")
    """
    with opened(tmp_path, shop_project(free_port(), {"api/tests/test_shop.py": test})) as shop:
        deed = "sql(\"UPDATE item SET name = 'spoilt' WHERE name = 'early'\"); return name"
        judgement = shop.quick(CODE, shop.edited(CODE, "return name", deed))
    assert (judgement.passed, judgement.route) == (False, "whole suite")


def test_a_change_outside_the_folder_is_judged(shop):
    assert shop.quick("settings.txt", b"other").failed_tests == ("tests/test_shop.py::test_folder",)


def test_any_command_can_have_the_services(shop):
    query = ("psql", "-XAt", "-c", "SELECT count(*), current_user FROM later")
    done = shop.job.run(beside_services(query, keep=False), timeout=60)
    assert done.stdout == b"0|clerk\n", done.stderr


INITIALIZED = {
    "compose.yml": """
        services:
          db:
            image: postgres:15
            environment: {POSTGRES_USER: clerk, POSTGRES_DB: shop}
            volumes: [./init:/docker-entrypoint-initdb.d]
    """,
    ".env.test": "TEST_DATABASE_URL=postgresql://tester:pw@db:5432/shop_test",
    "init/1.sh": """
        set -e
        createuser tester
        psql -v ON_ERROR_STOP=1 --username "$POSTGRES_USER" <<EOF
        CREATE DATABASE shop_test;
        CREATE TABLE item AS VALUES ('$POSTGRES_DB');
        EOF
    """,
    "init/2.sql": "CREATE DATABASE shop_test; INSERT INTO item VALUES ('plain');",
    "init/4.sql": "INSERT INTO missing VALUES (1);",
}


def test_the_init_scripts_of_a_compose_file_run_although_their_databases_are_there(tmp_path):
    need_program("pg_ctlcluster")
    port = str(free_port())
    files = {path: text.replace("5432", port) for path, text in INITIALIZED.items()}
    files["compose.yml"] = files["compose.yml"].replace("POSTGRES_DB:", f"PGPORT: {port}, POSTGRES_DB:")
    project = make_project(files, installs=True, runner="junit", runner_command="true", reports="a.xml")
    packed = File("init/3.sql.gz", gzip.compress(b"INSERT INTO item VALUES ('packed');"))
    project = completed(replace(project, files=(*project.files, packed)))
    with make_context(tmp_path) as context:
        environment = context.sandbox.prepare(find_toolchain(project).recipe(project))
        with closing(context.sandbox.start(environment)) as job:
            done = job.run(beside_services(("psql", "-XAt", "-c", "TABLE item"), keep=False), timeout=60)
            notes = job.get(".ci-eval/notes.txt")
    assert done.stdout.split() == [b"shop", b"plain", b"packed"], done.stderr
    assert notes == b"`init/4.sql`, which was found in its files, failed; `migrate_commands` replaces it.\n"


def test_a_server_of_this_machine_is_never_taken_for_the_service(tmp_path):
    need_program("pg_ctlcluster")
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(SetupError, match="in use on this machine"):
        port = other.getsockname()[1]
        with opened(tmp_path, shop_project(port, services=[{"name": "postgresql", "port": port}])):
            pass


WEB = {
    "lib/__init__.py": "def greeting():\n    return 'hello'\n",
    "serve.py": """
        import lib, os, socket
        with socket.create_server(("127.0.0.1", int(os.environ["SERVICE_PORT"]))) as server:
            while True:
                with server.accept()[0] as client:
                    client.sendall(lib.greeting().encode())
    """,
    "tests/test_web.py": """
        import lib, os, socket
        def test_greeting():
            host, port = os.environ["WEB"].split(":")
            assert socket.create_connection((host, int(port))).recv(9) == b"hello"
    """,
}


def test_a_service_with_a_command_runs_the_answer(tmp_path):
    port, path = free_port(), "lib/__init__.py"
    service = {"name": "web", "command": f"{sys.executable} -B serve.py", "port": port}
    with opened(tmp_path, make_project(WEB, services=[service], env=[f"WEB=web:{port}"])) as web:
        assert not web.quick(path, web.edited(path, "hello", "bye")).passed
        assert "web did not start" in web.quick(path, b"raise SystemExit('no')").reason
        assert web.quick(path, web.edited(path, "'hello'", "'hel' + 'lo'")).passed


def test_go_reuses_no_result_that_a_server_could_alter(tmp_path):
    need_program("go")
    path = "back/a/a.go"
    test = 'package {}\nimport ("os"; "testing")\nvar f = os.Getenv("CI_EVAL_SCRATCH") + "/services/store/f"\n'
    files = {
        "back/go.mod": "module shop\ngo 1.19\n",
        path: 'package a\nfunc Name() string { return "pen" }\n',
        "back/a/a_test.go": test.format("a") + "func TestPut(t *testing.T) { os.WriteFile(f, []byte(Name()), 0o600) }",
        "back/b/b_test.go": test.format("b")
        + 'func TestGet(t *testing.T) { if got, _ := os.ReadFile(f); string(got) != "pen" { t.Fail() } }',
    }
    service = {"name": "store", "command": "exec sleep 999", "ready": "true"}
    project = make_project(files, "", installs=True, workdir="back", services=[service])
    with make_context(tmp_path) as context:
        judge = Judge(project, find_toolchain(project), context)
        judgement = judge.score({path: files[path].replace("pen", "ink").encode()}, fail_fast=False).judgement
    assert (judgement.failed_tests, judgement.route) == (("shop/b > TestGet",), "whole suite")


def test_a_node_project_is_tested_in_its_folder(tmp_path):
    need_program("npm")
    project = tally.make_project("node:test", workdir="web app")
    files = tuple(replace(file, path=f"web app/{file.path}") for file in project.files)
    project, path = replace(project, files=files, src_path="web app/src"), "web app/src/sums.js"
    with make_context(tmp_path) as context:
        judge = Judge(project, find_toolchain(project), context)
        verdicts = [judge.passes({path: project.contents[path].replace(b"a + b", each)}) for each in (b"b + a", b"a")]
    assert verdicts == [True, False]


@pytest.mark.docker
def test_in_a_container_the_host_name_leads_to_the_loopback_and_migrations_have_no_network(tmp_path):
    need_engine()
    look = "getent hosts cache > seen; ls /sys/class/net | grep -c -e eth -e en >> seen || true; redis-cli set a 1"
    keys = {"services": [{"name": "redis", "hosts": ["cache"]}], "system_packages": ["tree", "no-such-package?"]}
    runner = {"runner": "junit", "runner_command": "true", "reports": "a.xml"}
    project = make_project({"a": ""}, installs=True, migrate_commands=[look], **keys, **runner)
    with make_context(tmp_path, "docker") as context:
        environment = context.sandbox.prepare(find_toolchain(project).recipe(project))
        with closing(context.sandbox.start(environment)) as job:
            script = 'cat seen; redis-cli -h cache get a; redis-cli -u "$REDIS_URL" flushall; command -v tree'
            runs = [job.run(beside_services(("sh", "-c", script), keep=False), timeout=60) for _ in range(2)]
    for done in runs:
        assert done.stdout.split() == [b"127.0.0.1", b"cache", b"0", b"1", b"OK", b"/usr/bin/tree"], done.stderr


@pytest.mark.docker
def test_in_a_container_each_fork_of_one_import_gets_a_new_server(tmp_path):
    need_engine()
    path = "lib/__init__.py"
    files = {
        path: "import subprocess\ndef count():\n    return int(subprocess.check_output(['redis-cli', 'incr', 'a']))\n",
        "tests/test_a.py": "import lib\ndef test_a(): assert lib.count() == 1\ndef test_b(): assert lib.count() == 2",
    }
    project = make_project(files, installs=True, services=["redis"], setup_commands=[["pip", ["install", "pytest"]]])
    with opened(tmp_path, project, "docker") as counter:
        found = [
            counter.quick(path, counter.edited(path, "'incr', 'a'", f"'incrby', 'a', '{each}'")) for each in (2, 1)
        ]
    assert [(each.route, each.tests_passed) for each in found] == [("warm fork", 0), ("warm fork", 2)]
