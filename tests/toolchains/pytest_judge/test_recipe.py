"""However a project is installed, its tests import the copy that has the hole."""

import pytest

from ci_eval.errors import SetupError
from ci_eval.toolchains.pytest.dependencies import find_dependencies
from ci_eval.toolchains.pytest.recipe import import_roots, python_recipe
from tests.toolchains.pytest_judge.kit import make_project, opened

pytestmark = pytest.mark.slow

PATH = "src/shop/__init__.py"
FILES = {
    "pyproject.toml": """\
        [build-system]
        requires = ["flit_core"]
        build-backend = "flit_core.buildapi"
        [project]
        name = "shop"
        version = "1"
        description = "A shop"
        scripts = {shop = "shop:main"}
        optional-dependencies = {test = ["six"]}
        """,
    PATH: "def price():\n    return 3\ndef main():\n    print(price())\n",
    "tests/test_shop.py": """\
        import subprocess, six, shop
        def test_price(): assert shop.price() == 3
        def test_script(): assert subprocess.check_output(["shop"], cwd="/") == b"3\\n"
        """,
}
# As testbed's files have it, with the oldest pytest that Python 3.10 can run.
TESTBED = {
    "setup_commands": (
        ("python3", ("-m", "venv", "shop-venv")),
        ("shop-venv/bin/python3", ("-m", "pip", "install", ".[test]", "pytest==6.2.5")),
    ),
    "runner_command": "shop-venv/bin/python3",
    "build_command": "shop-venv/bin/python3",
    "build_args": ("-m", "compileall", "-q", "."),
}


@pytest.mark.parametrize(
    ("kind", "options"), [("process", TESTBED), pytest.param("docker", {}, marks=pytest.mark.docker)]
)
def test_tests_and_scripts_see_the_hole(tmp_path, kind, options):
    with opened(tmp_path, make_project(FILES, "src/shop", installs=True, **options), kind) as evaluator:
        assert len(evaluator.reference.passing) == 2
        wrong = evaluator.edited(PATH, "return 3", "return 4")
        quick, whole = evaluator.quick(PATH, wrong), evaluator.whole(PATH, wrong)
        assert (quick.route, quick.tests_passed, whole.tests_passed) == ("warm fork", 0, 0)
        assert evaluator.quick(PATH, evaluator.edited(PATH, "return 3", "return 2 + 1")).passed


def test_a_project_that_is_not_installed_is_put_on_the_path(tmp_path):
    files = {PATH: FILES[PATH], "tests/test_shop.py": "import shop\ndef test_price(): assert shop.price() == 3\n"}
    with opened(tmp_path, make_project(files, "src/shop")) as evaluator:
        assert not evaluator.quick(PATH, evaluator.edited(PATH, "return 3", "return 4")).passed


def test_a_missing_interpreter_is_named(tmp_path):
    project = make_project(FILES, "src/shop", runner_command="nowhere/python")
    with pytest.raises(SetupError, match="nowhere/python"), opened(tmp_path, project):
        pass


@pytest.mark.parametrize(
    ("files", "required", "optional"),
    [
        ({}, "", ""),
        ({"requirements.txt": "", "requirements/test.txt": ""}, "-rrequirements.txt", "-rrequirements/test.txt"),
        ({"setup.py": "extras_require={'tests': [], 'dev': []}"}, "-e.[tests]", ""),
        ({"setup.cfg": "[metadata]\n[options.extras_require]\ndev =\n  a"}, "-e.", "-e.[dev]"),
        ({"setup.py": "", "requirements-dev.txt": ""}, "-e.", "-rrequirements-dev.txt"),
        ({"requirements.txt": "", "requirements/local.txt": ""}, "-rrequirements.txt", "-rrequirements/local.txt"),
        ({"pyproject.toml": "[project]\ndependencies = ['a']\noptional-dependencies.test = ['b']"}, "a b", ""),
        (
            {
                "pyproject.toml": "[dependency-groups]\ntest = ['a', {include-group = 'b'}]\n"
                "b = ['c', {include-group = 'test'}]"
            },
            "",
            "a c",
        ),
        ({"pyproject.toml": "[tool.poetry.group.test.dependencies]\na = '^1'\nb = {path = '..'}"}, "-e.", "a>=1,<2"),
        ({"pyproject.toml": "project = 3\ndependency-groups = {test = 1}"}, "", ""),
        ({"pyproject.toml": "[not toml"}, "-e.", ""),
        (
            {
                "pyproject.toml": "[tool.poetry]\npackage-mode = false\ndependencies = {python = '^3.9', "
                "a = '~1.2', b = {version = '^0.3.1', extras = ['x']}, c = '*', d = '2'}"
            },
            "a>=1.2,<1.3 b[x]>=0.3.1,<0.4 c d==2",
            "",
        ),
        (
            {
                "setup.py": "",
                "tox.ini": "[testenv]\ndeps =\n a>1\n old: b==1\n new: c\n {[x]y}",
                "tests/t.py": "import b",
            },
            "-e.",
            "a>1 b",
        ),
        (
            {"pyproject.toml": "[project.optional-dependencies]\nx = ['PyYAML', 'b']", "tests/t.py": "import yaml, c"},
            "",
            "PyYAML",
        ),
        ({"a/setup.py": "", "b/setup.py": "", "examples/c/setup.py": ""}, "-e./a -e./b", ""),
        (
            {
                "pyproject.toml": "[project]\n[tool.uv.workspace]\nmembers = ['p/*']",
                "p/a/setup.py": "",
                "q/setup.py": "",
            },
            "-e./p/a",
            "",
        ),
        (
            {"setup.py": "", "pyproject.toml": "project.name = 'Me'\ndependency-groups.test = ['me[x]']"},
            "-e.",
            "-e.[x]",
        ),
        ({"pytest.ini": "[pytest]\naddopts = --cov=x -n auto"}, "pytest-cov pytest-xdist", ""),
    ],
)
def test_dependencies(files, required, optional):
    found = find_dependencies({path: text.encode() for path, text in files.items()})
    assert (found.required, found.optional) == ((*required.split(), "pytest"), tuple(optional.split()))


@pytest.mark.parametrize(
    ("paths", "src_path", "roots"),
    [
        ("a/__init__.py a/b/__init__.py", "a/b", "."),
        ("src/a/__init__.py", "src/a", "src"),
        ("src/a/__init__.py", "src", "src"),
        ("src/a/__init__.py", "", "src ."),
        ("p/a/setup.py p/a/a/__init__.py", "", "p/a ."),
        ("src/space/a/__init__.py", "src/space/a", "src"),
        ("space/json.py", "space", "."),
        ("one.py", "one.py", "."),
    ],
)
def test_import_roots(paths, src_path, roots):
    assert import_roots(make_project(dict.fromkeys(paths.split(), ""), src_path)) == roots.split()


def recipe_of(files, **options):
    return python_recipe(make_project(files, "", installs=True, **options))


def test_a_lock_file_fixes_the_versions_of_what_comes_from_an_index():
    lock = "".join(
        f"[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{{source} = 'x'}}\n"
        for name, version, source in map(str.split, ("a 1 registry", "me 1 editable", "b 1 registry", "b 2 registry"))
    )
    assert [file.data for file in recipe_of({"uv.lock": lock}).files if "locked" in file.path] == [b"a==1"]


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": "[testenv]\nsetenv =\n DJANGO_SETTINGS_MODULE = tests.conf", "tests/conf.py": ""},
        {"runtests.py": "os.environ['DJANGO_SETTINGS_MODULE'] = 'tests.conf'", "tests/conf/__init__.py": ""},
        {"Makefile": "django-admin test --settings=tests.conf", "tests/conf.py": ""},
    ],
)
def test_django_gets_its_settings_and_its_plugin(files):
    recipe = recipe_of(files)
    assert recipe.env["DJANGO_SETTINGS_MODULE"] == "tests.conf"
    assert "pytest-django" in recipe.commands[1]
    assert recipe_of(files, env=["DJANGO_SETTINGS_MODULE=mine"]).env["DJANGO_SETTINGS_MODULE"] == "mine"


def test_packages_add_to_the_usual_set_up():
    usual, more = (recipe_of({"setup.py": ""}, packages=each).commands for each in ([], ["six"]))
    assert [command[2:] for command in more if command not in usual] == [("add", "six")]
    assert set(usual) < set(more)


def test_what_stands_in_for_a_project_that_cannot_be_built():
    text = """
        [build-system]
        [project]
        name = "ours"
        dependencies = ["attrs>=20"]
        optional-dependencies = {test = ["hypothesis", "ours[more]"], more = [], docs = ["sphinx"]}
    """
    assert find_dependencies({"pyproject.toml": text.encode()}).unbuilt == ("attrs>=20", "hypothesis", "pytest")
