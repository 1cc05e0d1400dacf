"""Code that takes files, a command line, typed answers, or classes and objects that a test has to make up."""

import json
import subprocess
import sys

import pytest

from ci_eval.worker.testgen.python.failures import ObservedFailure
from tests.optimizer.test_python_package import search
from tests.support.repos import write_files

pytestmark = pytest.mark.slow

FILES = {
    "pyproject.toml": '[project.scripts]\ncook = "recipes.cli:run"\n',
    "README.md": "```\n$ cook --serves 4 soup\n```\n\n```python\nfrom recipes.shapes import steps\nsteps(2)\n```\n",
    "recipes/__init__.py": "",
    "recipes/cli.py": """\
        import argparse, socket, sys

        def run():
            parser = argparse.ArgumentParser()
            parser.add_argument("dish")
            parser.add_argument("--serves", type=int, default=2)
            parser.add_argument("--oven", choices=["gas", "fan-assisted"])
            parser.add_argument("--dry-run", action="store_true")
            options = parser.parse_args()
            options.dry_run or socket.getaddrinfo("localhost", 80)
            if options.serves == 4:
                sys.exit(3)
            if options.oven == "fan-assisted":
                print("20 degrees less")
            print(options.dish, options.serves)

        def _first(words: list[str]):
            return words[0]
        """,
    "recipes/store.py": """\
        import json, os

        def count(folder):
            if os.path.isfile(os.path.join(folder, "index.json")):
                return "indexed"
            return len(os.listdir(folder))

        def load(path):
            with open(path) as file:
                data = json.load(file)
            if "steps" in data:
                return "has steps"
            return "empty"

        def save(text: str):
            with open("saved.txt", "w") as file:
                file.write(f"# {len(text)}")

        def exists(name):
            '''
            >>> exists("~/kitchen")
            True
            '''
            return os.path.isdir(os.path.expanduser(name))

        def spoil():
            os.remove(os.path.join(os.path.dirname(__file__), "cli.py"))
            return "dirty"

        def confirm():
            if input("sure? ") == "y":
                return "go"
            return "stop"
        """,
    "recipes/units.py": """\
        import functools, threading

        @functools.singledispatch
        def _weigh(amount):
            return "some"

        @_weigh.register(list)
        def _(amounts):
            if len(amounts) > 2:
                return "many"
            return "few"

        @_weigh.register(int)
        def _(grams):
            if grams == 1731:
                return "a pot"
            return "a cup"

        def weigh(amount):
            return _weigh(amount)

        class Doubled:
            def __get__(self, holder, owner):
                if holder is None:
                    return "unbound"
                return 2

        class Scale:
            @classmethod
            def use(cls, name: str):
                cls.lock = threading.Lock()
                return name

            @classmethod
            def read(cls, grams: int):
                cls.lock = getattr(cls, "lock", threading.Lock())
                with cls.lock:
                    return grams + 1
        """,
    "recipes/shapes.py": """\
        import abc, ast, dataclasses, enum, uuid

        def printable(cls):
            def as_dict(self):
                found = {}
                for field in dataclasses.fields(self):
                    value = getattr(self, field.name)
                    if isinstance(value, enum.Enum):
                        value = value.value
                    elif dataclasses.is_dataclass(value):
                        value = "nested"
                    found[field.name] = str(value)
                return found
            cls.as_dict = as_dict
            return cls

        class Oven(abc.ABC):
            @abc.abstractmethod
            def heat(self):
                '''In degrees.'''
            def doubled(self):
                return 2 * self.heat()

        def describe(settings, order):
            if settings.kitchen.is_closed:
                return "closed"
            if order["dish"]["spice"] == "hot":
                return "careful"
            return "fine"

        class NoText(TypeError):
            pass

        def shout(text: str):
            if type(text) is not str:
                raise NoText
            return text.upper()

        class Ticket:
            def __init__(self, count: int):
                self.key = uuid.uuid4()
                if count > 2:
                    count = 2
                self.count = count

        def steps(*args):
            return list(range(*args)[:3])

        def imported(node: ast.ImportFrom):
            return node.level + len(node.names)
        """,
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return search(tmp_path_factory.mktemp("programs"), iterations=4, files=FILES)[0]


def written(results, module):
    return "\n".join(results[f"recipes.{module}"].files.values())


def test_plain_pytest_and_coverage_confirm_every_branch_and_nothing_is_left_behind(results, tmp_path):
    write_files(tmp_path, FILES)
    for result in results.values():
        write_files(tmp_path, {name: text.encode() for name, text in result.files.items()})
    for command in (("run", "--branch", "--source=recipes", "-m", "pytest", "tests"), ("json",)):
        done = subprocess.run(
            [sys.executable, "-m", "coverage", *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
    assert json.loads((tmp_path / "coverage.json").read_text())["totals"]["missing_branches"] == 0
    assert not list(tmp_path.glob("*.txt")) + list(tmp_path.glob("folder"))


def test_a_command_is_run_with_the_options_that_it_declares(results):
    assert "run_command(run, " in written(results, "cli")
    assert "20 degrees less" in written(results, "cli")
    assert '"--dry-run"' in written(results, "cli"), "without it, the command uses the network"
    assert not [bug for each in results.values() for bug in each.bugs], "only the program calls its own functions"


def test_files_are_made_and_checked_in_a_folder_of_the_tests_own(results):
    suite = written(results, "store")
    assert 'pathlib.Path("saved.txt").read_text("utf-8") == "# ' in suite
    assert "sys.stdin = io.StringIO(" in suite
    assert "spoil" not in suite


def test_classes_and_objects_are_made_to_fit(results):
    suite = written(results, "shapes")
    for part in ("@printable", "class ConcreteOven(Oven)", "types.SimpleNamespace(", "ast.parse("):
        assert part in suite


def test_registered_functions_descriptors_and_names_that_a_call_creates_get_tests(results):
    suite = written(results, "units")
    for part in ('"many"', '"a pot"', '"unbound"', "Scale.read(", 'monkeypatch.delattr(owner, "lock")'):
        assert part in suite


@pytest.mark.parametrize(("called", "is_suspect"), [("list", False), ("NoneType", True)])
def test_plain_data_in_place_of_a_function_is_a_wrong_call(called, is_suspect):
    failure = ObservedFailure(TypeError(f"'{called}' object is not callable"), True, False, False, "")
    assert failure.is_suspect(typed=True) == is_suspect
