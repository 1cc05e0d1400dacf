"""Advice names the one cause that an error shows, with the lines of config that fix it."""

import re

import pytest
import yaml

from ci_eval.config.tree import File
from ci_eval.projects.judge import Judge
from ci_eval.toolchains.advice import known_fix, set_up_diagnosis
from ci_eval.toolchains.advice.left_out import left_out_notes
from ci_eval.toolchains.base import IntactRun, Project, ProjectOptions
from ci_eval.toolchains.finding import find_toolchain
from tests.support.context import make_context
from tests.support.needs import need_program


def project(files=(), **options):
    files = tuple(File(path, text.encode()) for path, text in dict(files).items())
    return Project(name="shop", files=files, options=ProjectOptions(**options))


def keys_in(advice):
    """Its lines of config, as they would be pasted."""
    return yaml.safe_load("\n".join(re.findall(r"`(\w+: [^`]+)`", advice)))


NO_NAME = "Temporary failure in name resolution"
# Errors as the clients and tools word them, and the line that fixes each.
IN_TESTS = {
    'connection to server at "127.0.0.1", port 5432 failed: Connection refused': "services: [postgresql]",
    'connection to server at "localhost" (127.0.0.1), port 5433 failed: Connection refused\n\tIs the server running': (
        "services: [{name: postgresql, port: 5433}]"
    ),
    'connection to server on socket "/var/run/postgresql/.s.PGSQL.5432" failed: No such file': "services: [postgresql]",
    "ConnectionRefusedError: [Errno 111] Connect call failed ('127.0.0.1', 5432)": "services: [postgresql]",
    "ConnectionError: Error 111 connecting to localhost:6379. Connection refused.": "services: [redis]",
    "ServerSelectionTimeoutError: localhost:27017: [Errno 111] Connection refused": "services: [mongodb]",
    "Can't connect to MySQL server on 'localhost' ([Errno 111] Connection refused)": "services: [mysql]",
    "Error: connect ECONNREFUSED 127.0.0.1:3306": "services: [mysql]",
    "db_test.go:21: dial tcp [::1]:5432: connect: connection refused": "services: [postgresql]",
    "PSQLException: Connection to localhost:5432 refused. Check that": "services: [postgresql]",
    "HTTPConnection(host='localhost', port=9200): [Errno 111] Connection refused": (
        "services: [{name: server, command: WHAT STARTS IT, port: 9200}]"
    ),
    f'psycopg2.OperationalError: could not translate host name "db" to address: {NO_NAME}': (
        "services: [{name: postgresql, hosts: [db]}]"
    ),
    f"Error -3 connecting to cache:6380. {NO_NAME}.": "services: [{name: redis, hosts: [cache], port: 6380}]",
    f"Can't connect to MySQL server on 'db' ([Errno -3] {NO_NAME})": "services: [{name: mysql, hosts: [db]}]",
    "MongoServerSelectionError: getaddrinfo EAI_AGAIN store": "services: [{name: mongodb, hosts: [store]}]",
    'Download failed for url "https://fastdl.mongodb.org/a.tgz", Details: getaddrinfo EAI_AGAIN fastdl.mongodb.org': (
        "services: [mongodb]\nenv: [MONGOMS_SYSTEM_BINARY=/usr/local/bin/mongod]"
    ),
    'FATAL:  role "shop" does not exist': "services: [{name: postgresql, user: shop, password: ITS PASSWORD}]",
    "Error 1049: Unknown database 'shop'": "services: [{name: mysql, database: shop}]",
    'extension "vector" is not available': "services: [{name: postgresql, extensions: [pgvector]}]",
    'UndefinedTable: relation "user" does not exist': "migrate_commands: [WHAT MAKES THE TABLES]",
    "KeyError: 'DATABASE_URL'": "env: [DATABASE_URL=VALUE]",
    "ImproperlyConfigured: Set the SECRET_KEY environment variable": "env: [SECRET_KEY=VALUE]",
    "UndefinedValueError: API_KEY not found. Declare it as envvar": "env: [API_KEY=VALUE]",
    'EnvNotSetError: Environment variable "API_KEY" not set': "env: [API_KEY=VALUE]",
    "2 validation errors for Settings\nname\n  Field required [type=missing]\nDB_USER\n  Field required": (
        "env: [NAME=VALUE, DB_USER=VALUE]"
    ),
    "env must have required property 'A_B', env must have required property 'C_D'": "env: [A_B=VALUE, C_D=VALUE]",
    "Missing environment variables:\n    \x1b[34mAPI_KEY\x1b[0m: undefined": "env: [API_KEY=VALUE]",
    'Config validation error: "JWT_SECRET" is required': "env: [JWT_SECRET=VALUE]",
    "Could not resolve placeholder 'JWT_SECRET' in value": "env: [JWT_SECRET=VALUE]",
    "ImproperlyConfigured: Requested setting USE_TZ": "env: [DJANGO_SETTINGS_MODULE=tests.settings]",
    "OSError: libzbar.so.0: cannot open shared object file": "system_packages: [libzbar-dev]",
    "ImportError: libGL.so.1: cannot open shared object file": "system_packages: [libgl1]",
    "ImportError: failed to find libmagic.  Check your installation": "system_packages: [libmagic-dev]",
    "No module named 'tzdata'\nZoneInfoNotFoundError: 'No time zone found with key UTC'": "system_packages: [tzdata]",
    "Binary was compiled with 'CGO_ENABLED=0', it requires cgo to work": "system_packages: [build-essential]",
    "FileNotFoundError: [Errno 2] No such file or directory: 'pdftotext'": "system_packages: [poppler-utils]",
    "ModuleNotFoundError: No module named 'yarl.x'": "packages: [ITS NAME]",
    "Error: Cannot find module '@a/b'": "packages: ['@a/b']",
}
IN_SET_UP = {
    "a.h:36:10: fatal error: libpq-fe.h: No such file or directory\nerror: command 'gcc' failed with exit code 1": (
        "system_packages: [libpq-dev]"
    ),
    "Error: pg_config executable not found.": "system_packages: [libpq-dev]",
    "/bin/sh: 1: mysql_config: not found": "system_packages: [default-libmysqlclient-dev, pkg-config]",
    "/usr/bin/ld: cannot find -lldap": "system_packages: [libldap2-dev, libsasl2-dev]",
    "Package cairo was not found in the pkg-config search path.": "system_packages: [libcairo2-dev, pkg-config]",
    "error: command 'x86_64-linux-gnu-gcc' failed: No such file or directory": "system_packages: [build-essential]",
    "Package 'a' requires a different Python: 3.11.2 not in '<4,>=3.13'": "image: python:3.13-bookworm",
    "go: go.mod requires go >= 1.24.0 (running go 1.22.1)": "image: golang:1.24-bookworm",
    "a more recent version of the Java Runtime (class file version 65.0)": "image: maven:3-eclipse-temurin-21",
    "Detected Maven Version: 3.8.7 is not in the allowed range [3.9.9,).": "image: maven:3.9.9",
    "Detected JDK version 17.0.9 is not in the allowed range [25,).": "image: maven:3-eclipse-temurin-25",
    "go: inconsistent vendoring in /job/project:": "setup_commands: [[go, [mod, vendor]]]",
}


@pytest.mark.parametrize("error", [*IN_TESTS, *IN_SET_UP])
def test_the_advice_is_a_line_of_config_that_is_valid(error):
    shop = project({"pom.xml": ""})
    keys = keys_in(known_fix(shop, error) if error in IN_TESTS else set_up_diagnosis(shop)(error))
    assert keys == yaml.safe_load((IN_TESTS | IN_SET_UP)[error])
    ProjectOptions(**keys)


@pytest.mark.parametrize(
    ("error", "files", "options", "line"),
    [
        ("ECONNREFUSED ::1:6379", {}, {"services": ["mariadb"]}, "services: [mariadb, redis]"),
        ("ECONNREFUSED ::1:3307 mysql", {}, {"services": ["mariadb"]}, "services: [{name: mariadb, port: 3307}]"),
        ("EAI_AGAIN db", {"package.json": '"pg": "8"'}, {}, "services: [{name: postgresql, hosts: [db]}]"),
        ("No module named 'mail'", {"requirements/qa.txt": "mailer\nmail-kit==3\n"}, {}, "packages: [mail-kit]"),
        ("unknown time zone Asia/Tokyo", {}, {"system_packages": ["git"]}, "system_packages: [git, tzdata]"),
        ("KeyError: 'A_B'", {".env.production": "A_B=1", "ci/.env.ci": "A_B=2"}, {}, "env_file: ci/.env.ci"),
        ("no such table: user", {"alembic.ini": ""}, {}, "migrate_commands: [alembic upgrade head]"),
        ("No module named 'app'", {"backend/app/__init__.py": ""}, {}, "workdir: backend"),
        ("No such file or directory: 'data/a.csv'", {"api/data/a.csv": ""}, {}, "workdir: api"),
    ],
)
def test_it_fits_the_project_and_keeps_what_the_key_has(error, files, options, line):
    assert keys_in(known_fix(project(files, **options), error)) == yaml.safe_load(line)


def test_a_list_of_requirements_in_another_encoding_is_named():
    error = "error: failed to decode file `requirements.txt`: stream did not contain valid UTF-8"
    assert "requirements.txt is not UTF-8 text; save" in set_up_diagnosis(project({}))(error)


def test_npm_is_told_to_do_without_the_packages_from_a_git_host_and_not_to_get_ssh():
    manifest = '{"dependencies": {"a.js": "o/a#v1", "b": "^1", "c": "file:../c"}, "overrides": {"d": "github:o/d"}}'
    error = "npm error command git --no-replace-objects ls-remote ssh://git@example.com/o/a.git\nsh: 1: ssh: not found"
    keys = keys_in(set_up_diagnosis(project({"package.json": manifest}))(error))
    assert ProjectOptions(**keys).setup[0] == ("npm", "pkg", "delete", "dependencies[a.js]", "overrides.d")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("getaddrinfo ENOTFOUND api.example.com", "the tests call api.example.com, and jobs have no network"),
        ("Could not find a valid Docker environment", "jobs have no Docker"),
        ("fatal error: odd/one.h: No such file", "`apt-file search odd/one.h`"),
        ("Error: Cannot find module '../dist'", "`build_command`"),
        ("No module named 'shop._version'", "the project's own `shop`"),
    ],
)
def test_causes_that_no_one_line_fixes(error, words):
    assert words in known_fix(project({"shop/__init__.py": ""}), error)


@pytest.mark.parametrize(
    "error",
    ["AssertionError: 3 != 4", "KeyError: 'name'", "KeyError: 'SET_ALREADY'", "No such file or directory: 'out'"],
)
def test_no_cause_is_made_up(error):
    assert known_fix(project(env=["SET_ALREADY=1"]), error) is None


def test_left_out_tests_are_grouped_by_their_reason():
    reasons = {f"db{n}": f"user {n}: connect ECONNREFUSED 127.0.0.1:6379" for n in range(7)}
    reasons |= {"a": "1 != 2", "b": "3 != 4", "c": "it is odd"}
    intact = IntactRun(passing=("ok",), failing=(*reasons, "d"), reasons=reasons)
    assert left_out_notes(project(), intact, most=2) == [
        "shop: left out as failing on the intact code: db0, db1, db2, db3, db4 and 2 more (user 0: connect "
        "ECONNREFUSED 127.0.0.1:6379); nothing listens on port 6379, where the tests expect redis; give "
        "`services: [redis]`.",
        "shop: left out as failing on the intact code: a, b (1 != 2).",
        "shop: 2 more are left out as failing, for reasons that `ci-eval doctor` lists.",
    ]
    everything = " ".join(left_out_notes(project(), intact, most=None))
    assert all(words in everything for words in ("db6", "c (it is odd)", "d (its runner gave no reason)"))


GO = {
    "go.mod": "module shop\n\ngo 1.19\n\nrequire github.com/google/uuid v1.6.0\n",
    "a.go": 'package shop\n\nimport "github.com/google/uuid"\n\nfunc Zero() string { return uuid.Nil.String() }\n',
    "a_test.go": 'package shop\n\nimport "testing"\n\nfunc TestZero(t *testing.T) { Zero() }\n',
    "db/a_test.go": 'package db\n\nimport ("log"; "testing")\n\n'
    'func TestMain(m *testing.M) { log.Fatal("DB_NAME is not set") }\n',
}


@pytest.mark.slow
def test_a_stale_go_sum_is_completed_and_a_package_that_cannot_start_has_its_reason(tmp_path):
    need_program("go")
    shop = project(GO)
    with make_context(tmp_path) as context:
        judge = Judge(shop, find_toolchain(shop), context)
        assert judge.passes({"a.go": GO["a.go"].replace("Nil", "Max").encode()})
        stale, note = judge.notes
    assert stale.endswith("is stale, so set-up completed a copy; commit what `go mod tidy` writes.")
    assert re.search(r"do not load .*: shop/db \(.*DB_NAME is not set\); .*`env: \[DB_NAME=VALUE\]`", note)
