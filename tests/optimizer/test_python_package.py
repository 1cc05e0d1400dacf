"""The search of a whole package and `optimize --base`, refereed by plain pytest, coverage.py and mutmut."""

import json
import os
import re
import shutil
from dataclasses import replace
from textwrap import dedent
from types import SimpleNamespace

import pytest

from ci_eval.cli.optimize.changes import changed_lines, describe_changes
from ci_eval.config.tree import Tree
from ci_eval.errors import ConfigError
from ci_eval.run.engine import run
from ci_eval.run.request import Progress, RunRequest
from ci_eval.sources import fetch_source
from ci_eval.testgen import filtering
from ci_eval.testgen.budget import LoopLimits
from ci_eval.testgen.embedding import LexicalEmbedder
from ci_eval.testgen.loop import LoopPlan, optimize_package
from ci_eval.testgen.options import Settings, TargetOptions
from ci_eval.testgen.python.files import lay_out
from ci_eval.testgen.strategies import make_strategy
from ci_eval.testgen.strategies.base import Tuning
from ci_eval.testgen.target import Test, open_target
from ci_eval.worker.testgen.python import rerunning
from ci_eval.worker.testgen.python.machine import job_folder
from ci_eval.worker.testgen.python.search import scenario_recorder
from tests.optimizer.test_python_search import python
from tests.support.cli import ci_eval
from tests.support.context import make_context
from tests.support.needs import OWN_PYTEST
from tests.support.repos import write_files

pytestmark = pytest.mark.slow(minutes=1)

FILES = {
    "README.md": """
        # recipes

        ```python
        import recipes

        class Loud(recipes.Style):
            shouts = True

        recipes.render("2 cup flour; 1 pinch salt", style=Loud())
        recipes.parse(your_text)
        ```

        A comment looks like this:

        ```
        3 cup oats %% rolled
        ```
    """,
    "recipes/__init__.py": "from recipes.api import Style, parse, render\n",
    "recipes/api.py": """
        from recipes import layout, reader

        class Style:
            shouts = False
            def word(self, text):
                if self.shouts:
                    return text.upper()
                return text
            def line(self, words):
                return " ".join(self.word(each) for each in words)

        def parse(text: str):
            return reader.read(text)

        def render(text: str, style=None, **options):
            return layout.lay_out(parse(text), style or Style(), options)
    """,
    "recipes/reader.py": """
        import re
        from recipes.model import Item, Recipe

        def read(text):
            return Recipe([read_item(part.split()) for part in text.split(";") if part.strip()])

        def read_item(words):
            if not re.fullmatch("[0-9]{1,3}", words[0]):
                raise ValueError("an item starts with its amount")
            note = ""
            if "%%" in words:
                note = words[words.index("%%") + 1]
            return Item(int(words[0]), words[1:], note)
    """,
    "recipes/model.py": """
        class Recipe:
            def __init__(self, items):
                self.items = items

        class Item:
            def __init__(self, amount, words, note):
                self.amount, self.words, self.note = amount, words, note
            def is_small(self):
                return "pinch" in self.words
    """,
    "recipes/layout.py": """
        _style = None

        def lay_out(recipe, style, options):
            global _style
            _style = _style or "plain"
            order = options.get("order")
            lines = [style.line([str(item.amount), *item.words]) for item in recipe.items]
            if order == "backwards-please":
                lines.reverse()
            if options.get("numbered", False):
                lines = [f"{n}. {line}" for n, line in enumerate(lines, 1)]
            return lines
    """,
    "recipes/kitchen.py": """
        import contextlib
        import enum

        class Heat(enum.Enum):
            LOW = 1
            HIGH = 2
            def degrees(self):
                return self.value * 110

        @contextlib.contextmanager
        def oven(minutes: int):
            yield minutes + 5

        async def stirs():
            yield "left"

        class Timer:
            async def __aenter__(self):
                return 60
            async def __aexit__(self, *failure):
                return False
    """,
    "recipes/broken.py": "import nowhere\ndef f(): return 1\n",
}
REPOSITORY = {
    "source": {"type": "local", "path": "project", "src_path": "recipes"},
    **OWN_PYTEST,
}


def search(folder, iterations=4, files=FILES, **fields):
    write_files(folder / "project", files)
    repository = TargetOptions(**REPOSITORY)
    plan = LoopPlan(
        strategy=make_strategy("b2", Tuning(seed=1)),
        limits=LoopLimits(iterations=iterations),
        settings=Settings(generators=["unit", "fuzz"]),
        **{"reruns": 1} | fields,
    )
    with make_context(folder) as context, pytest.MonkeyPatch.context() as patch:
        patch.setattr(filtering, "_MAX_FULLY_SCORED", 0)  # as in a large package
        snapshot = fetch_source(
            repository.source, Tree.of_folder(folder), context.cache, context.environ, context.trust
        )
        target = open_target(snapshot, repository, context)
        results, left_out = optimize_package(target, list(target.modules), plan, LexicalEmbedder(), context)
    return {each.module: each for each in results}, left_out


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("package")


@pytest.fixture(scope="module")
def searched(folder):
    return search(folder)


@pytest.fixture(scope="module")
def suite(searched):
    return "\n".join(text for each in searched[0].values() for text in each.files.values())


@pytest.fixture
def project(folder, searched, tmp_path):
    shutil.copytree(folder / "project/recipes", tmp_path / "recipes", ignore=shutil.ignore_patterns("broken.py"))
    for result in searched[0].values():
        write_files(tmp_path, {name: text.encode() for name, text in result.files.items()})
    return tmp_path


def test_plain_pytest_and_coverage_confirm_each_modules_figures(searched, project):
    python(project, "coverage", "run", "--branch", "--source=recipes", "-m", "pytest", "-Werror", "tests")
    python(project, "coverage", "json")
    files = json.loads((project / "coverage.json").read_text())["files"]
    for result in searched[0].values():
        found = files[result.path]["summary"]
        assert result.tallies["line_coverage"] == (found["covered_lines"], found["num_statements"])
        assert result.tallies["branch_coverage"] == (found["covered_branches"], found["num_branches"])
        assert result.score("branch_coverage") == 1


def test_mutmut_confirms_each_kill_that_the_search_reports(searched, project):
    (project / "pyproject.toml").write_text(
        '[tool.mutmut]\nsource_paths = ["recipes"]\nonly_mutate = ["recipes/reader.py"]\n'
        'process_isolation = "forkserver"\n'
    )
    python(project, "mutmut", "run", "--max-children", "1")
    codes = json.loads((project / "mutants/recipes/reader.py.meta").read_text())["exit_code_by_key"]
    reader = searched[0]["recipes.reader"]
    assert {name for name, code in codes.items() if code in (0, 5, 33)} <= {each["id"] for each in reader.survivors}
    assert reader.score("mutation_score") > 0.8


@pytest.mark.parametrize(
    "pattern",
    [
        r'order="backwards-please"',
        r"item\.is_small\(\) is",
        r"assert recipe\.items\[0\]\.amount == ",
        r"    class Loud\(Style\):",
        r"Heat\.(LOW|HIGH)\n.*degrees\(\)",
        r"entered\(oven\(",
        r"asyncio\.run\(collected\(stirs\(\)\)\)",
        r"asyncio\.run\(entered_async\(",
    ],
)
def test_it_uses_the_package_as_its_users_would(suite, pattern):
    assert re.search(pattern, suite)


def test_state_that_is_filled_on_demand_gets_no_fixture(suite):
    assert "fixture" not in suite


def test_the_tests_are_formatted(project):
    python(project, "ruff", "format", "--check", "--no-cache", "tests")


def test_only_a_crash_through_the_public_api_is_a_suspected_bug(searched):
    """`read_item([])` crashes too, but no user can cause that."""
    ((module, bug),) = [(name, bug) for name, each in searched[0].items() for bug in each.bugs]
    assert (module, bug.error.partition(":")[0]) == ("recipes.reader", "IndexError")
    assert re.search(r'recipes\.(parse|render)\("\d+\s+%%"', bug.test)


def test_a_module_that_cannot_be_imported_costs_no_other(searched):
    assert list(searched[1]) == ["recipes.broken"]
    assert "cannot be imported" in searched[1]["recipes.broken"]


def test_a_run_bounded_by_iterations_replays(searched, tmp_path):
    def steps(results):
        return [replace(step, seconds=0, cpu_seconds=0) for step in results["recipes.api"].curve[:2]]

    assert steps(search(tmp_path, reruns=0)[0]) == steps(searched[0])


def ask_model(tmp_path, **more):
    reply = "from recipes import parse\ndef test_it():\n    assert parse('2 eggs').items[0].amount == 2\n"
    keys = {"kind": "optimizer", "scope": "package", "model": "m", "strategy": "b0", "iterations": 2, "reruns": 0}
    suite = keys | more | {"repository": REPOSITORY, "embedding": {"model": "lexical"}}
    config = {"version": 1, "models": {"m": {"provider": "replay", "file": "r.jsonl"}}, "suites": {"tests": suite}}
    write_files(tmp_path / "project", FILES)
    replies = json.dumps({"match": "tests of", "reply": reply})
    write_files(tmp_path, {"ci-eval.yml": json.dumps(config), "r.jsonl": replies})
    request = RunRequest(config=tmp_path / "ci-eval.yml", environ=os.environ, sandbox="process", cache=tmp_path / "c")
    return {case.id.split(":")[1]: case.head for case in run(request, Progress()).suites[0].cases}


@pytest.mark.parametrize(("share", "kills"), [(0, False), (1, True)])
def test_a_models_tests_are_tried_on_mutants_only_while_their_batch_has_time(tmp_path, monkeypatch, share, kills):
    monkeypatch.setattr(filtering, "_MAX_FULLY_SCORED", 0)
    monkeypatch.setattr(filtering, "_SCORING_SHARE", share)
    reader = ask_model(tmp_path, minutes=30)["recipes.reader"]
    assert (reader.score > 0, reader.tallies["line_coverage"][0] > 5) == (kills, True)


def test_a_model_is_asked_about_one_modules_function_and_earns_credit_in_all(tmp_path):
    cases = ask_model(tmp_path)
    prompts = [each["prompt"] for case in cases.values() for each in case.details.get("exchanges", ())]
    (prompt,) = [each for each in prompts if "of `read_item`" in each]
    assert "`recipes.reader`" in prompt
    assert "9: if not re.fullmatch" in prompt
    assert cases["recipes.reader"].score > 0
    assert cases["recipes.model"].tallies["line_coverage"][0] > 5


SLOW_TO_START = """
    _tables = {}

    def read(text):
        if not _tables:
            for number in range(100_000):
                _tables["a"] = number
        return text.upper()
"""


def test_a_table_that_is_slow_to_build_is_built_once(tmp_path):
    files = {name: FILES[name] for name in ("README.md", "recipes/__init__.py", "recipes/api.py")}
    files |= {"recipes/layout.py": "", "recipes/reader.py": SLOW_TO_START}
    results, _ = search(tmp_path, iterations=2, files=files, reruns=0)
    assert results["recipes.reader"].functions_touched == 1


ODD = {
    "README.md": "This gives a :class:`Note`:\n\n```python\nimport recipes\nrecipes.read('a b')[0]\n```",
    "recipes/__init__.py": "from recipes.api import fill, has_plugins, kind_of, read, run, typed, where\n",
    "recipes/api.py": """
        import os
        import pkgutil
        import sys
        from recipes import kinds
        from recipes.notes import Note

        def has_plugins():
            root = os.path.dirname(os.path.dirname(__file__))
            return "plugins" in [each.name for each in pkgutil.iter_modules([root])]

        def read(text: str):
            return [Note(word) for word in text.split()]

        def run(text: str):
            return eval(compile(f"len({len(text)})", "<formula>", "eval"))

        def fill(text: str):
            return eval(compile("look_up(text)", "<template>", "eval"), {"look_up": _refuse, "text": text})

        def _refuse(text):
            raise ValueError("no such variable")

        def where():
            return is_deep(os.path.dirname(os.getcwd()))

        def is_deep(folder):
            return folder == os.getcwd() or folder.count("/") > 1

        def typed():
            return sys.stdin.read() + "!"

        def kind_of(text: str):
            if lookup(text) is kinds.RARE:
                return "rare"
            return "usual"

        def lookup(word):
            return kinds.WORDS.get(word.strip())
    """,
    "recipes/kinds.py": "class Kind: pass\nRARE = Kind()\nWORDS = {'quince'[::-1]: RARE}\n",
    "recipes/notes.py": """
        import itertools

        class Note:
            def __init__(self, word):
                self.word = word
            def __repr__(self):
                return f"<Note {id(self):X}>"
            def __str__(self):
                return f"note {next(_numbers)}"
            def loud(self):
                return self.word.upper()
            def second(self):
                '''Its second letter.'''
                return self.word[1]

        _numbers = itertools.count()
    """,
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return search(tmp_path_factory.mktemp("odd"), files=ODD, reruns=0)[0]


def test_an_object_that_shows_differently_each_time_still_has_its_methods_tested(odd):
    written = "\n".join(text for each in odd.values() for text in each.files.values())
    assert ".loud() ==" in written
    assert not re.search(r"<Note [0-9A-F]{6}|note \d|/job-", written)


def test_it_looks_for_plugins_and_in_tables_and_types_the_input_that_is_read(odd):
    written = "\n".join(odd["recipes.api"].files.values())
    assert ("has_plugins() is False" in written, "ecniuq" in written) == (True, True)
    assert re.search(r"sys.stdin = io.StringIO\(.*\)\s+assert recipes.typed\(\) ==", written)


def test_one_of_two_reruns_is_as_under_plain_pytest_in_the_project(tmp_path, monkeypatch):
    write_files(tmp_path, {"settings.txt": ""})
    monkeypatch.chdir(tmp_path)
    checks = {"elsewhere": "not os.path.exists('settings.txt')", "reads": "not sys.stdin.read()"}
    checks |= {"always": "sys.stdout.fileno()"}  # as `curses` asks for it
    source = "import os, sys\n" + "".join(f"def test_{name}(): assert {each}\n" for name, each in checks.items())
    turns = [rerunning.rerun({"test_it.py": source}, [], seed) for seed in (0, 1)]
    assert [sorted(filter(turn.get, turn)) for turn in turns] == [
        ["test_always", "test_elsewhere", "test_reads"],
        ["test_always"],
    ]


@pytest.mark.parametrize(("call", "bare"), [("(a | b)", "a | b"), ("(a | b).add(c)",) * 2, ("(a) + (b)",) * 2])
def test_only_brackets_around_a_whole_call_are_left_out(call, bare):
    assert scenario_recorder._without_brackets(call) == bare


def test_a_documented_method_s_crash_is_a_suspected_bug_and_that_of_a_compiled_text_is_not(odd):
    assert [bug.error.partition(":")[0] for each in odd.values() for bug in each.bugs] == ["IndexError"]


def test_an_error_that_the_package_raises_for_a_compiled_text_is_pinned(odd):
    assert '"no such variable"' in "\n".join(odd["recipes.api"].files.values())


@pytest.mark.parametrize(
    ("text", "is_stable"), [("/job", False), ("'/job/home/x'", False), ("/jobs/1", True), ("/job-list", True)]
)
def test_only_a_path_inside_the_job_is_kept_out_of_tests(text, is_stable):
    assert (job_folder(SimpleNamespace(top="/job/project")).search(text) is None) == is_stable


OWN_TEST = "import recipes\ndef test_render():\n    assert recipes.render('1 egg; 2 figs') == ['1 egg', '2 figs']\n"
CHANGED = FILES["recipes/layout.py"].replace("return lines", "return lines[:2] if lines else ['nothing']")


@pytest.fixture
def base(repo):
    return repo.commit({f"project/{name}": text for name, text in {**FILES, "tests/test_own.py": OWN_TEST}.items()})


def test_changed_lines_are_those_since_the_branch_left_the_base(repo, base):
    repo.git("checkout", "-q", "-b", "other")
    other = repo.commit({"project/recipes/reader.py": "x = 1\n"})
    repo.git("checkout", "-q", base)
    repo.commit({"project/recipes/layout.py": CHANGED, "project/recipes/broken.py": None, "outside.py": "x = 1\n"})
    repo.git("mv", "project/recipes/model.py", "project/recipes/möved [1].py")
    write_files(repo.root, {"project/recipes/new.py": "x = 1"})
    assert changed_lines(repo.root / "project", other) == {"recipes/layout.py": [13], "recipes/new.py": [1]}
    with pytest.raises(ConfigError, match="nowhere"):
        changed_lines(repo.root / "project", "nowhere")


def aimed_at_change(repo, base, tmp_path):
    keys = {"scope": "package", "lines": changed_lines(repo.root / "project", base), "iterations": 3, "reruns": 0}
    keys |= {"kind": "optimizer", "strategy": "b2", "embedding": {"model": "lexical"}}
    config = {"version": 1, "suites": {"tests": keys | {"repository": REPOSITORY | {"existing_tests": True}}}}
    write_files(repo.root, {"ci-eval.yml": json.dumps(config)})
    request = RunRequest(
        config=repo.root / "ci-eval.yml", environ=os.environ, sandbox="process", cache=tmp_path / "cache"
    )
    (result,) = [case.head for case in run(request, Progress()).suites[0].cases]
    return result


def test_a_change_gets_tests_for_the_mutants_that_the_projects_tests_miss(repo, base, tmp_path):
    repo.commit({"project/recipes/layout.py": CHANGED})
    result = aimed_at_change(repo, base, tmp_path)
    missed = result.details["missed_by_existing"]
    assert {(each["line"], each["killed"]) for each in missed} == {(13, True)}, missed
    assert len(missed) < result.tallies["mutation_score"][1]
    assert list(describe_changes([result]))[1] == f"recipes/layout.py:13: {len(missed)} survived, 0 still do"
    assert '["nothing"]' in result.output


def test_a_change_behind_an_option_that_no_example_sets_is_reached(repo, base, tmp_path):
    changed = FILES["recipes/layout.py"].replace("lines.reverse()", "lines = lines[::-1] + ['done']")
    repo.commit({"project/recipes/layout.py": changed})
    assert '"done"' in aimed_at_change(repo, base, tmp_path).output


def test_a_change_with_no_mutants_is_scored_by_the_lines_that_its_tests_reach(repo, base, tmp_path):
    # mutmut changes no call of `isinstance`, and no input reaches the first `return`.
    added = "def same(size: int):\n    if isinstance(size, memoryview):\n        return\n    return size\n"
    repo.commit({"project/recipes/layout.py": dedent(FILES["recipes/layout.py"]) + added})
    result = aimed_at_change(repo, base, tmp_path)
    assert result.tallies["mutation_score"] == (0, 0)
    assert result.score == 3 / 4
    assert "cover 3 of 4 lines" in result.reason


def test_a_change_of_no_function_needs_no_run(repo, base):
    repo.commit({"project/tests/test_own.py": OWN_TEST + "\n# more\n"})
    done = ci_eval(repo.root, "optimize", "project", "--base", base, "--sandbox", "process")
    assert (done.code, "nothing to write" in done.out) == (0, True)


# As a web framework's `request` or `settings` is, before there is an application.
UNBOUND = {
    "README.md": """
        ```python
        import recipes
        from recipes import current, extra

        recipes.double(recipes.extra.size)
        recipes.double(current.size)
        recipes.double(recipes.current)
        current.start(2)
        ```
    """,
    "recipes/__init__.py": """
        from recipes.api import Shelf, current, double

        def __getattr__(name):
            raise ImportError("install recipes[extra]") if name == "extra" else AttributeError(name)
    """,
    "recipes/api.py": """
        class Proxy:
            def _refuse(self, *arguments):
                raise RuntimeError("there is no application")
            __getattr__ = __call__ = __bool__ = __eq__ = __hash__ = __repr__ = __dir__ = _refuse
            __class__ = __dict__ = property(_refuse)

        current = CURRENT = Proxy()
        ALL = {"current": current}

        class Shelf:
            owner = current
            def size(self, count: int, owner=current):
                return count + 1 if count < 100 else self.owner.size

        def double(count: int):
            if count > 100 and current.size in ALL:
                return CURRENT
            return count * 2
    """,
}


@pytest.mark.parametrize("others", [{}, {"recipes/__init__.py": ""}], ids=["package", "module"])
def test_an_object_that_raises_when_looked_at_costs_the_other_code_no_tests(tmp_path, others):
    results, _ = search(tmp_path, files=UNBOUND | others, reruns=0)
    written = "\n".join(results["recipes.api"].files.values())
    assert re.search(r"double\(.+\) ==", written)
    assert re.search(r"\.size\(.+\) ==", written)


SERVICE = {
    "README.md": "```python\nimport recipes\nrecipes.header(request)\n```",
    "recipes/__init__.py": "from recipes.api import header, log_in, pause, take, user\n",
    "recipes/api.py": """
        import contextvars
        import queue
        from time import sleep
        from recipes.requests import header

        _user = contextvars.ContextVar("user")

        def log_in(number: int):
            _user.set(number)
            return number + 1

        def user():
            return _user.get("nobody")

        def pause(count: int):
            sleep(0.001)
            return count + 1

        def take(count: int):
            return queue.Queue().get() + count
    """,
    "recipes/requests.py": "def header(request):\n    return request.headers['Host']\n",
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    results, _ = search(folder, files=SERVICE, reruns=0)
    return folder / "project", results


def test_a_test_that_sets_a_context_variable_leaves_it_unset_for_the_next(service):
    project, results = service
    ((name, text),) = results["recipes.api"].files.items()
    assert re.findall(r"@in_own_context\ndef test_(log_in|user)", text)[:1] == ["log_in"]
    assert "@in_own_context\ndef test_user" not in text
    write_files(project, {name: f"{text}\ndef test_last():\n    assert recipes.user() == 'nobody'\n".encode()})
    python(project, "pytest", "-Werror", name)


def test_a_function_that_sleeps_or_blocks_gets_no_test(service):
    assert not re.search(r"pause\(|take\(", "".join(service[1]["recipes.api"].files.values()))


def test_an_argument_that_the_docs_leave_undefined_is_not_taken_for_a_text(service):
    assert [bug.error for each in service[1].values() for bug in each.bugs] == []


def test_a_function_whose_name_a_later_one_takes_stops_nothing(tmp_path):
    twice = """
        def size(count: int):
            unused = 1
            return count + 1

        _plain = size

        def size(count: int):
            return _plain(count) * 2
    """
    files = {"recipes/__init__.py": "from recipes.api import size\n", "recipes/api.py": twice}
    results, _ = search(tmp_path, files=files | {"recipes/model.py": FILES["recipes/model.py"]}, reruns=0)
    assert results["recipes.api"].score("line_coverage") == 1


def test_no_test_records_the_stack_that_it_was_called_from(tmp_path):
    looking = """
        import sys

        def caller():
            return sys._getframe(1).f_code.co_name

        def program():
            frame = sys._getframe()
            while frame.f_back:
                frame = frame.f_back
            return frame.f_code.co_filename

        def double(count: int):
            return count * 2
    """
    results, _ = search(tmp_path, files={"recipes/__init__.py": "", "recipes/api.py": looking})
    written = "".join(results["recipes.api"].files.values())
    assert set(re.findall(r"assert (\w+)\(", written)) == {"double"}


LISTED = {
    "README.md": """
        ```python
        import recipes

        recipes.parse("2 cup flour")
        ```

        .. autoclass:: recipes.model.Recipe
    """,
    "recipes/__init__.py": "from recipes.api import parse\n",
    "recipes/api.py": """
        from recipes.model import Recipe

        def parse(text: str):
            return Recipe(text.split())
    """,
    "recipes/model.py": """
        class Recipe:
            def __init__(self, words):
                self.words = words
            def __len__(self):
                return 10 // (len(self.words) - 3) ** 2
            def share(self):
                return 20 // (len(self.words) - 3)
    """,
}


def test_a_crash_in_a_special_method_of_a_listed_class_is_a_suspected_bug(tmp_path):
    """That in `share` is not, since nothing describes it."""
    results, _ = search(tmp_path, files=LISTED, reruns=0)
    (bug,) = results["recipes.model"].bugs
    assert bug.error.startswith("ZeroDivisionError")
    assert "len(" in bug.test


def test_a_rerun_imports_the_tests_of_routes_before_the_others():
    plain = Test(
        name="test_unset", code="def test_unset(): assert not KEY", preamble=("import os", "KEY = os.getenv('K')")
    )
    preamble = ("import os", "os.environ['K'] = 'x'")
    route = Test(name="test_route", code="def test_route(): pass", preamble=preamble, kind="routes")
    files, _ = lay_out(SimpleNamespace(name="a"), [plain, route])
    assert rerunning.rerun(files, [], 0) == {"test_route": True, "test_unset": False}
