"""Pieces of projects in which running only the tests that enter a function gives the wrong result.

Each has a module, tests that must keep their order, and wrong answers whose effects are hard to trace.
"""

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Piece:
    source: str
    tests: tuple[str, ...]
    answers: tuple[tuple[str, str], ...]
    fixtures: str = ""


def piece(source, tests, *answers, fixtures=""):
    """Tests are split at empty lines. In them, `M` is the piece's module and `NAME` its name."""
    parts = tuple(textwrap.dedent(tests).strip().split("\n\n"))
    return Piece(textwrap.dedent(source).lstrip(), parts, answers, textwrap.dedent(fixtures))


PIECES = {
    "registers_with_a_library": piece(
        """
        import csv
        def separator():
            return ";"
        def register():
            csv.register_dialect(__name__, delimiter=separator(), quotechar="'")
        register()
        """,
        """
        def test_the_dialect_reads():
            import csv
            assert next(csv.reader(["'a';b"], M.__name__)) == ["a", "b"]

        def test_the_dialect_is_found_without_its_module():
            import csv
            assert {csv.get_dialect(each).delimiter for each in csv.list_dialects() if "." in each} == {";"}
        """,
        ('return ";"', 'return ","'),
        ("""quotechar="'\"""", 'quotechar="|"'),
    ),
    "at_import": piece(
        """
        import os
        def build(size):
            return [each * 2 for each in range(size)]
        def configure():
            os.environ["AWKWARD_MODE"] = "on"
        TABLE = build(4)
        LIMIT = 3
        configure()
        def look_up(index):
            return TABLE[min(index, LIMIT)]
        """,
        """
        def test_table(): assert M.look_up(9) == 6

        def test_mode(): assert __import__("os").environ["AWKWARD_MODE"] == "on"

        @pytest.mark.parametrize("value", M.build(3))
        def test_even(value): assert value % 2 == 0
        """,
        ("each * 2", "each * 3"),
        ('= "on"', '= "off"'),
        ("LIMIT = 3", "LIMIT = 2"),
    ),
    "fixtures": piece(
        """
        def connect():
            return {"rows": [1]}
        def insert(base, row):
            base["rows"].append(row)
        def disconnect(base):
            assert base["rows"]
        def title():
            return 7
        """,
        """
        def test_title(shared_title): assert shared_title

        def test_insert(base): M.insert(base, 2)

        def test_rows(base): assert base["rows"] == [1, 2]

        def test_title_again(shared_title): assert shared_title == 7
        """,
        (".append(row)", ".append(row + 1)"),
        ("return 7", "return 8"),
        ('assert base["rows"]', 'assert not base["rows"]'),
        fixtures="""
        @pytest.fixture(scope="session")
        def base():
            made = M.connect()
            yield made
            M.disconnect(made)
        @pytest.fixture(scope="module")
        def shared_title(): return M.title()
        """,
    ),
    "cached": piece(
        """
        import functools
        def slow(number):
            return number * number
        @functools.lru_cache(maxsize=None)
        def square(number):
            return slow(number)
        class Shape:
            @functools.cached_property
            def area(self):
                return 12
        UNIT = Shape()
        """,
        """
        def test_fill(): assert M.square(3) and M.UNIT.area

        def test_hit(): assert M.square(3) == 9

        def test_area(): assert M.UNIT.area == 12
        """,
        ("number * number", "number + number"),
        ("return 12", "return 13"),
    ),
    "decorators": piece(
        """
        import functools
        HANDLERS = {}
        def handles(name):
            def register(function):
                HANDLERS[name] = function
                return function
            return register
        def doubled(function):
            factor = 2
            @functools.wraps(function)
            def wrapper(value):
                return factor * function(value)
            return wrapper
        @handles("next")
        @doubled
        def following(value):
            return value + 1
        """,
        """
        def test_direct(): assert M.following(1) == 4

        def test_registered(): assert list(M.HANDLERS) == ["next"]
        """,
        ("factor * function(value)", "function(value)"),
        ("HANDLERS[name] = function", "pass"),
        ("factor = 2", "factor = 3"),
    ),
    "closures": piece(
        """
        def counter():
            count = 0
            def step():
                nonlocal count
                count += 1
                return count
            return step, lambda: count
        STEP, PEEK = counter()
        total = 10
        def scoped(flag):
            if flag:
                unused = 1
            return total
        """,
        """
        def test_step(): assert M.STEP()

        def test_peek(): assert M.PEEK() == 1

        def test_scope(): assert M.scoped(False) == 10
        """,
        ("count += 1", "count += 2"),
        ("unused = 1", "total = 1"),
    ),
    "defaults": piece(
        """
        def start():
            return 5
        def shifted(value, by=start()):
            return value + by
        def remember(item=None, seen=[]):
            if item:
                seen.append(item)
            return list(seen)
        """,
        """
        def test_shifted(): assert M.shifted(1) == 6

        def test_add(): M.remember("a")

        def test_seen(): assert M.remember() == ["a"]
        """,
        ("return 5", "return 4"),
        ("seen.append(item)", "seen.append(item * 2)"),
        ("by=start()", "by=1"),
    ),
    "generators": piece(
        """
        def lazily(values):
            for value in values:
                yield 1 / value
        def numbers():
            yield 1
            yield 2
        STREAM = numbers()
        """,
        """
        def test_never_started(): M.lazily([0])

        def test_first(): assert next(M.STREAM) == 1

        def test_second(): assert next(M.STREAM) == 2
        """,
        ("yield 1 / value", "return 1 / value"),
        ("yield 2", "yield 3"),
    ),
    "subprocesses": piece(
        """
        def greeting():
            return "hello"
        """,
        """
        def test_child():
            import subprocess, sys
            command = [sys.executable, "-S", "-c", "import lib.NAME as m; print(m.greeting())"]
            assert subprocess.check_output(command, text=True) == "hello\\n"
        """,
        ('"hello"', '"hullo"'),
    ),
    "forks": piece(
        """
        def triple(number):
            return 3 * number
        """,
        """
        def test_pool():
            with __import__("multiprocessing").get_context("fork").Pool(1) as pool:
                assert pool.map(M.triple, [2]) == [6]
        """,
        ("3 * number", "4 * number"),
    ),
    "threads": piece(
        """
        import threading
        GUARD = threading.Lock()
        def work(results):
            GUARD.acquire()
            results.append(1)
            GUARD.release()
        def run():
            results = []
            thread = threading.Thread(target=work, args=[results])
            thread.start()
            thread.join()
            return results
        """,
        """
        def test_run(): assert M.run() == [1]

        def test_free(): assert not M.GUARD.locked()
        """,
        ("results.append(1)", "results.append(2)"),
        ("GUARD.release()", "pass"),
    ),
    "doctests": piece(
        '''
        def halve(number):
            """
            >>> halve(8)
            4
            """
            return number // 2
        ''',
        """
        def test_examples(): assert not __import__("doctest").testmod(M).failed
        """,
        ("number // 2", "number / 2"),
        ("    4\n", "    5\n"),
    ),
    "order": piece(
        """
        import os
        SETTINGS = {"strict": False}
        class Plugins:
            names = []
        def strictly(action):
            SETTINGS["strict"] = True
            try:
                return action()
            finally:
                SETTINGS["strict"] = False
        def install(name):
            Plugins.names.append(name)
        def first():
            return "a"
        def locked():
            open("NAME.lock", "w").close()
            os.remove("NAME.lock")
        """,
        """
        def test_strictly(): assert M.strictly(lambda: M.SETTINGS["strict"])

        def test_lenient(): assert not M.SETTINGS["strict"]

        def test_install(): M.install("a")

        def test_first(): assert M.first() == "a"

        def test_lock(): M.locked()

        def test_unlocked(): assert not __import__("os").path.exists("NAME.lock")
        """,
        ('SETTINGS["strict"] = False', "pass"),
        ('return "a"', "return Plugins.names[0]"),
        ('os.remove("NAME.lock")', "pass"),
    ),
    "reading": piece(
        """
        def tidy(value):
            return (value)
        """,
        """
        def test_style(): assert "  #" not in open(M.__file__).read()
        """,
        ("return (value)", "return value  # as it came"),
    ),
    "classes": piece(
        """
        class Base:
            def __init__(self):
                self.size = 1
        class Box(Base):
            def __init__(self):
                super().__init__()
                self.__hidden = 2
            def __len__(self):
                return self.size + self.__hidden
            def grow(self):
                self.size += 1
        """,
        """
        class TestBox(__import__("unittest").TestCase):
            @classmethod
            def setUpClass(cls): cls.box = M.Box()
            def test_a_grow(self): self.box.grow()
            def test_b_size(self):
                with self.subTest("length"): self.assertEqual(len(self.box), 4)
        """,
        ("super().__init__()", "self.size = 1"),
        ("self.size += 1", "self.size += 2"),
        ("def __len__(self)", "def __int__(self)"),
    ),
    "lazy_libraries": piece(
        """
        import re, warnings
        import wsgiref.util
        def scheme():
            return wsgiref.util.guess_scheme({})
        def colour():
            import colorsys
            return colorsys.rgb_to_hsv(0, 0, 0)
        def finds(text):
            return re.search("[[a]", text)
        """,
        """
        def test_scheme(): assert M.scheme() == "http"

        def test_colour():
            assert "colorsys" not in __import__("sys").modules
            assert M.colour() == (0, 0, 0)

        def test_warns():
            with pytest.warns(FutureWarning): M.finds("a")
        """,
        ("import wsgiref.util", "import wsgiref"),
        ("rgb_to_hsv", "rgb_to_hls"),
        ('a]", text)', 'a]", text + "")'),
    ),
    "loggers": piece(
        """
        import logging
        LOG = logging.getLogger("awkward")
        def quieten():
            LOG.setLevel(logging.ERROR)
        """,
        """
        def test_quieten(): M.quieten()

        def test_level(): assert __import__("logging").getLogger("awkward").level == 40
        """,
        ("logging.ERROR", "logging.INFO"),
    ),
    "late": piece(
        """
        def make():
            return [1]
        ITEMS = make()
        def add():
            ITEMS.append(2)
        """,
        """
        def test_import(): import lib.NAME

        def test_add():
            from lib.NAME import add
            add()

        def test_items():
            from lib.NAME import ITEMS
            assert ITEMS == [1, 2]
        """,
        ("return [1]", "return [0]"),
        ("append(2)", "append(3)"),
    ),
}
