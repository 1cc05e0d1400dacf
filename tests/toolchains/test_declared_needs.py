"""What a project's own files say of its servers, variables and folder."""

import json
import textwrap

import pytest

from ci_eval.cli.checkup import check_up
from ci_eval.config.section import Section
from ci_eval.config.tree import File
from ci_eval.errors import ConfigError
from ci_eval.projects.declared.completion import completed
from ci_eval.run.request import RunRequest
from ci_eval.toolchains.base import Project, ProjectOptions
from ci_eval.toolchains.finding import find_toolchain
from ci_eval.toolchains.pytest.manifest import Manifest

WORKFLOW = ".github/workflows/ci.yml"
CODE = {"pyproject.toml": "", "shop/a.py": "", "tests/test_a.py": ""}
WITH_POSTGRES = """
    env: {MODE: ci, PIP_INDEX_URL: "http://127.0.0.1:1", SECRET_KEY: "${{ secrets.KEY }}", TOKEN: "${{ secrets.T }}"}
    jobs:
      lint: {steps: [{run: pip install pytest}]}
      test:
        strategy: {matrix: {os: [windows, ubuntu], pg: [14, 13]}}
        services:
          store:
            image: "postgres:${{ matrix.pg }}"
            env: {POSTGRES_USER: clerk, POSTGRES_PASSWORD: 007, POSTGRES_DB: shop}
            ports: ["5433:5432"]
          search: {image: "elasticsearch:8"}
        steps:
          - run: sudo apt-get install -y libmagic1 vim
          - {run: sudo systemctl start mysql, if: "matrix.os == 'windows'"}
          - run: |
              pip install -e .
              poetry run alembic upgrade head
          - run: LEVEL=2 uv run --locked pytest -q
            env: {DB_PORT: "${{ job.services.store.ports[5433] }}", ON: "${{ matrix.pg == 14 && 'yes' || 'no' }}"}
"""
COMPOSE = """
    x-common: &common {restart: always}
    services:
      web:
        <<: *common
        build: .
        env_file: .env
        environment: ["DATABASE_URL=postgresql+psycopg://${DB_USER}:pw@db/${DB_NAME:-shop}", NODE_ENV=production]
        depends_on: [db]
      db:
        image: docker.io/library/postgres:15-alpine
        environment: {POSTGRES_USER: $DB_USER}
        ports: !override ["15432:5432"]
        volumes: ["./sql:/docker-entrypoint-initdb.d"]
      cache: {image: "redis:7", command: [redis-server, --requirepass, hush], ports: ["6380:6379"]}
"""


def complete(files, **options):
    given = Section.from_value(options, "ci-eval.yml").parse(ProjectOptions)
    data = {path: text if isinstance(text, bytes) else textwrap.dedent(text).encode() for path, text in files.items()}
    return completed(Project(name="shop", files=tuple(File(*each) for each in sorted(data.items())), options=given))


def servers(project):
    return [(each.name, each.port, each.user, each.password, each.database) for each in project.options.servers]


def env_of(project):
    return find_toolchain(project).recipe(project).env


def test_a_workflow_gives_the_services_variables_packages_and_migrations_of_its_test_job():
    project = complete(CODE | {WORKFLOW: WITH_POSTGRES, "compose.yml": COMPOSE, ".env.example": "OTHER=1"})
    assert servers(project) == [("postgresql", 5433, "clerk", "007", "shop")]
    variables = project.options.variables
    assert len(variables.pop("SECRET_KEY")) >= 32
    assert variables == {"MODE": "ci", "DB_PORT": "5433", "ON": "yes", "LEVEL": "2"}
    assert project.options.system_packages == ("libmagic1?",)
    assert "DATABASE_URL" not in env_of(project)
    told = " ".join(project.notes)
    assert all(each in told for each in (WORKFLOW, "port 5433", "steps `alembic upgrade head`", "`elasticsearch:8`"))


def test_a_workflow_that_tests_with_no_server_outweighs_a_compose_file():
    workflow = "env: {UNUSED: 1, USED: 2}\njobs: {test: {steps: [{run: python -m pytest}]}}"
    files = CODE | {WORKFLOW: workflow, "compose.yml": COMPOSE, ".env.example": "NEEDED=3\nOTHER=4"}
    project = complete(files | {"shop/a.py": "os.getenv('USED'), os.environ['NEEDED'], os.getenv('OTHER')"})
    assert (project.options.services, project.options.variables) == (None, {"NEEDED": "3", "USED": "2"})


def test_a_workflow_is_followed_into_the_makefile_and_the_scripts():
    files = {
        WORKFLOW: "jobs: {test: {steps: [{run: make check}]}}",
        "Makefile": "TOOL := docker compose\ncheck: up\n\t@bash bin/all.sh\nup:\n\t$(TOOL) up -d cache\n",
        "bin/all.sh": "set -e\nexport A=1\npython seed.py && B=2 coverage run -m pytest",
        "shop/a.py": "import redis",
    }
    project = complete(CODE | files | {"compose.yml": COMPOSE})
    assert (servers(project), project.options.env) == ([("redis", 6380, None, "hush", None)], ("A=1", "B=2"))
    assert "`python seed.py`" in project.notes[1]


def test_the_variables_that_make_is_called_with_reach_the_tests():
    call = "A=1 make test DATABASE_URL=postgresql://clerk:pw@localhost:5432/shop LEVEL='2'"
    files = {
        WORKFLOW: json.dumps({"jobs": {"test": {"steps": [{"run": call}]}}}),
        "Makefile": "LEVEL := 0\ntest:\n\tB=$(LEVEL) uv run python manage.py test\n",
    }
    project = complete(CODE | files)
    assert [each.name for each in project.options.servers] == ["postgresql"]
    assert {name: project.options.variables[name] for name in ("A", "B", "LEVEL")} == {"A": "1", "B": "2", "LEVEL": "2"}
    assert 'CREATE DATABASE "shop"' in str(find_toolchain(project).recipe(project).commands)


def test_a_compose_file_is_read_with_the_example_of_its_variables():
    files = {"compose.yml": COMPOSE, ".env.example": "DB_USER=clerk\nEMPTY=", "sql/1.sql": "", "alembic.ini": ""}
    project = complete(CODE | files)
    assert servers(project) == [("postgresql", 5432, "clerk", None, "clerk"), ("redis", 6380, None, "hush", None)]
    assert project.options.variables == {"DB_USER": "clerk", "DATABASE_URL": "postgresql+psycopg://clerk:pw@db/shop"}
    recipe = find_toolchain(project).recipe(project)
    assert (set(recipe.hosts), recipe.env["REDIS_URL"]) == ({"db", "cache"}, "redis://:hush@127.0.0.1:6380/0")
    assert [each.title for each in recipe.offline_commands] == ["`sql/1.sql`", "`alembic upgrade head`"]
    assert 'CREATE DATABASE "shop"' in str(recipe.commands)


def test_a_dev_container_is_read():
    settings = '{\n// the app\n"dockerComposeFile": "dev.yml", "service": "app", "remoteEnv": {"A": "http://b",},}'
    compose = "services: {app: {image: python}, db: {image: mariadb, environment: {MARIADB_ROOT_PASSWORD: pw}}}"
    project = complete(CODE | {".devcontainer/devcontainer.json": settings, ".devcontainer/dev.yml": compose})
    assert (servers(project), project.options.variables) == ([("mariadb", 3306, None, "pw", None)], {"A": "http://b"})


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("MONGO=mongodb://localhost:27018/shop", ("mongodb", 27018, None, None, None)),
        ("DB_HOST=db\nDB_PORT=3306\nDB_USERNAME=u\nDB_PASSWORD=p\nDB_DATABASE=d", ("mysql", 3306, "u", "p", "d")),
        ("export POSTGRES_HOST='localhost'\r\nPOSTGRES_DB=d # its name", ("postgresql", 5432, None, None, "d")),
    ],
)
def test_a_file_of_variables_alone_names_a_server(text, found):
    assert servers(complete(CODE | {".env.test": text})) == [found]


def test_a_file_that_git_ignores_is_never_read(monkeypatch):
    monkeypatch.setenv("DB_USER", "of-this-machine")
    files = CODE | {"compose.yml": COMPOSE, ".env": "DB_USER=private", ".gitignore": "*.pyc\n.env*\n"}
    assert not {"private", "of-this-machine"} & set(str(complete(files).options.model_dump()).replace("'", " ").split())
    assert complete(files | {".gitignore": ""}).options.servers[0].user == "private"
    with pytest.raises(ConfigError, match=r"`env_file` is `\.env`, .* which git ignores"):
        complete(files, env_file=".env")


def test_the_config_comes_before_what_is_found():
    files = CODE | {WORKFLOW: WITH_POSTGRES, "ci.env": "MODE=file\nLEVEL=${MODE}-3\nRAW='${MODE}'".encode("utf-16")}
    project = complete(files, env_file="ci.env", env=["ON=own"], services=["postgres", "redis"], migrate_commands=[])
    env = env_of(project)
    assert [env[name] for name in ("MODE", "LEVEL", "RAW", "ON")] == ["file", "file-3", "${MODE}", "own"]
    assert env["DATABASE_URL"] == "postgresql://clerk:007@127.0.0.1:5433/shop"
    assert (env["REDIS_URL"], project.options.migrate_commands) == ("redis://127.0.0.1:6379/0", ())
    moved = complete(files, env=["DATABASE_URL=postgres://me@localhost:6000/mine"])
    assert moved.options.servers[0].port == 6000
    off = complete(files, services=[])
    assert not find_toolchain(off).recipe(off).offline_commands


def test_a_workspace_member_is_installed_from_the_root_and_any_other_project_from_its_folder():
    step = "{run: pytest, working-directory: ./api}"
    files = {WORKFLOW: f"jobs: {{t: {{services: {{r: {{image: redis}}}}, steps: [{step}]}}}}", "README.md": ""}
    files |= {"api/pyproject.toml": "[build-system]", "api/test_a.py": "", "api/a.py": ""}
    for root, script in (({}, "api/"), ({"pyproject.toml": "[tool.uv.workspace]\nmembers = ['api']"}, "")):
        project = complete(files | root)
        paths = {file.path for file in find_toolchain(project).recipe(project).files}
        assert project.options.workdir == "api"
        assert {"README.md", f"{script}.ci-eval/install.py"} <= paths


@pytest.mark.parametrize("path", [WORKFLOW, "compose.yml", ".devcontainer.json", ".env.example"])
@pytest.mark.parametrize(
    "text",
    [
        b"\xff\x00",
        "[",
        "jobs: {a: 1, b: {steps: [1, {run: [], env: 2}, {run: pytest}], services: {c: [], d: {ports: {}}}}}",
        "services: {a: 1, b: {image: mysql, ports: [{}, 99999:3306], depends_on: 1, environment: 2, volumes: {}}}",
    ],
)
def test_a_file_of_any_shape_does_no_harm(path, text):
    assert complete(CODE | {path: text}).options.services is None


def test_doctor_shows_what_was_found_even_with_no_engine(repo):
    suite = {"kind": "holes", "model": "m", "repositories": [{"source": {"type": "local", "path": "."}}]}
    config = json.dumps({"models": {"m": {"provider": "ngram"}}, "suites": {"s": suite}})
    repo.commit(CODE | {"ci-eval.yml": config, WORKFLOW: WITH_POSTGRES})
    request = RunRequest(config=repo.root / "ci-eval.yml", environ={"DOCKER_HOST": f"unix://{repo.root}/none"})
    told = [check.message for check in check_up(request) if check.subject == "repository ."]
    assert told[0] == "its tests have postgresql on port 5433 (user `clerk`, database `shop`, host `store`)."
    assert told[1].startswith(f"found in `{WORKFLOW}`: its services; the variables `MODE`")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env.example", "# Zoë's\nDB=redis://db\n"),
        (".devcontainer.json", '// Zoë\n{"features": {"a/redis-server:1": {}}, "remoteEnv": {"DB": "redis://db"}}'),
    ],
)
def test_variables_are_found_though_a_comment_is_not_utf_8(path, text):
    assert complete(CODE | {path: text.encode("cp1252")}).options.variables["DB"] == "redis://db"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_requirements_are_found_as_powershell_saves_them(encoding):
    assert Manifest({"docs-requirements.txt": "redis==5\r\n".encode(encoding)}).everything() == ["redis==5"]


BAD_COMPOSE = "services:\n\tdb: {image: postgres}"


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"compose.yml": BAD_COMPOSE}, "compose.yml:2"),
        ({"docker/compose.yml": BAD_COMPOSE}, "docker/compose.yml:2"),
        ({WORKFLOW: f"jobs:\n{BAD_COMPOSE}"}, f"{WORKFLOW}:3"),
        ({".devcontainer.json": '/* a\nb */{"features": {"a/redis-server:1": {}} "name": 1}'}, "json:2"),
        ({".devcontainer/devcontainer.json": '{"dockerComposeFile": "dev.yml"'}, "json:1"),
        ({".devcontainer.json": '{"dockerComposeFile": "dev.yml"}', "dev.yml": BAD_COMPOSE}, "dev.yml:2"),
    ],
)
def test_servers_in_a_file_that_cannot_be_read_stop_the_run_unless_the_config_names_the_services(files, place):
    with pytest.raises(ConfigError, match=f"{place}: not valid"):
        complete(CODE | files)
    assert servers(complete(CODE | files, services=[])) == []
    assert servers(complete(CODE | files | {WORKFLOW: WITH_POSTGRES}))[0][0] == "postgresql"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workdir": "shops"}, "did you mean `shop`"),
        ({"workdir": "../x"}, "leaves the repository"),
        ({"env_file": "bad.env"}, "bad.env:3: this is not NAME=value"),
        ({"services": ["postgress"]}, "did you mean `postgresql`"),
        ({"services": [{"name": "a", "command": "b"}]}, "give its `port`, or a `ready` command"),
        ({"services": ["mysql", "mariadb"]}, "two `services` have port 3306"),
        ({"system_packages": ["a; b"]}, "not the name of a package"),
    ],
)
def test_a_wrong_key_says_how_to_fix_it(options, message):
    with pytest.raises(ConfigError, match=message):
        complete(CODE | {"bad.env": "A=1\n\nnot a variable"}, **options)


def with_service(image):
    return complete({WORKFLOW: f"jobs: {{test: {{services: {{db: {{image: '{image}'}}}}, steps: [{{run: pytest}}]}}}}"})


@pytest.mark.parametrize("image", ["postgres:${{ vars.PG }}", "postgres:20240101"])
def test_a_server_is_started_whatever_its_tag(image):
    assert [each.name for each in with_service(image).options.servers] == ["postgresql"]


@pytest.mark.parametrize("image", ["elasticsearch:8", "${{ vars.IMAGE }}"])
def test_a_lone_container_that_nothing_stands_in_for_is_named(image):
    assert f"nothing stands in for `{image}`" in with_service(image).notes[-1]


@pytest.mark.parametrize("pattern", ["secrets/", "/secrets", "secrets", "secrets/*"])
def test_a_file_in_a_folder_that_git_ignores_is_never_read(pattern):
    with pytest.raises(ConfigError, match="which git ignores"):
        complete(CODE | {"secrets/app.env": "KEY=live", ".gitignore": pattern}, env_file="secrets/app.env")
