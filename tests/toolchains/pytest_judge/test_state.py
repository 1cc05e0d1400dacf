"""Wrong state that an answer leaves or finds, which just one test among many notices."""

import pytest

from tests.toolchains.pytest_judge.kit import make_project, opened

PATH = "lib/app.py"
SOURCE = """
    import csv, json

    SHARED = {"calls": 0, "limit": 1}
    SEEN = []
    HIDDEN = {"value": 1}
    MODE = {"strict": False}
    TICKETS = iter([1, 2, 3])

    def handle():
        SHARED["calls"] += 1
    def configure():
        SHARED["limit"] = 2
    def note(number):
        SEEN.append(number)
    def size():
        return 0
    def widen():
        csv.field_size_limit(200_000)
    def mark():
        json._marked = 1
    def set_hidden():
        HIDDEN["value"] = 2
    def relax():
        MODE["strict"] = False
    def plain():
        return 1
"""
# Each test passes in both orders on the intact code.
TESTS = """
    import csv, gc, json, os, time, pytest
    from lib import app

    gc.disable()  # or the test in which garbage is collected is a matter of chance
    def read(holder, name):
        return getattr(holder, name)
    def many(function):
        return pytest.mark.parametrize("number", range(75))(function)

    @many
    def test_notes(number):
        time.sleep(0.0005)
        app.note(number)
    def test_size(): assert app.size() == 0
    def test_configure(): app.configure()
    def test_widen(): app.widen()
    def test_mark(): app.mark()
    def test_set_hidden(): app.set_hidden()
    def test_relax(): app.relax()
    def test_plain(): assert app.plain() == 1
    @many
    def test_before(number): app.handle()
    def test_limit():
        time.sleep(0.03)
        assert app.SHARED["limit"] in (1, 2)
    @many
    def test_after(number): app.handle()
    def test_width(): assert csv.field_size_limit() > 100
    def test_marked(): assert getattr(json, "_marked", 1) == 1
    def test_computed(): assert read(app, "NEDDIH"[::-1])["value"] < 3
    def test_lenient(): assert not app.MODE["strict"]
    def test_relax_again(): app.MODE["strict"] = False
    def test_ticket(): assert next(app.TICKETS) == 1
    def test_socket():
        import socket
        assert socket.getdefaulttimeout() is None
    @pytest.mark.filterwarnings("error")
    def test_collects(): gc.collect()
    def test_unrelated():
        time.sleep(0.1)
        os.write(os.open(os.environ["CI_EVAL_SCRATCH"] + "/ran", os.O_WRONLY | os.O_CREAT | os.O_APPEND), b"x")
"""


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    files = {"lib/__init__.py": "", PATH: SOURCE, "tests/test_app.py": TESTS}
    with opened(tmp_path_factory.mktemp("state"), make_project(files)) as evaluator:
        yield evaluator


@pytest.mark.parametrize(
    ("old", "new", "failed"),
    [
        pytest.param('"limit"] = 2', '"limit"] = 3', "limit", id="in a dict that 150 tests share"),
        pytest.param("return 1", 'SHARED["limit"] = 3; return 1', "limit", id="where the original leaves none"),
        pytest.param("return 0", "return len(SEEN)", "size", id="left by many earlier tests"),
        pytest.param("200_000", "10", "width", id="inside a library"),
        pytest.param("_marked = 1", "_marked = 2", "marked", id="behind a library's private name"),
        pytest.param('"value"] = 2', '"value"] = 3', "computed", id="read by a computed name"),
        pytest.param('"strict"] = False', '"strict"] = True', "lenient", id="that a later test puts back"),
        pytest.param("return 1", "return next(TICKETS)", "ticket", id="in an iterator"),
        pytest.param(
            "return 1", "import socket; socket.setdefaulttimeout(1); return 1", "socket", id="in a new import"
        ),
    ],
)
@pytest.mark.parametrize("fail_fast", [False, True])
def test_the_one_test_that_notices_is_run(evaluator, old, new, failed, fail_fast):
    judgement = evaluator.quick(PATH, evaluator.edited(PATH, old, new), fail_fast)
    assert (judgement.route, judgement.failed_tests) == ("warm fork", (f"tests/test_app.py::test_{failed}",))


def test_a_file_left_open_fails_the_test_that_collects_it(evaluator):
    leak = "cycle = [open('/dev/null')]; cycle.append(cycle); return 1"
    contents = evaluator.edited(PATH, "return 1", leak)
    assert not evaluator.whole(PATH, contents).passed
    assert not evaluator.quick(PATH, contents).passed


def test_a_test_that_can_see_no_state_is_not_run(evaluator):
    count = ["wc", "-c", f"{evaluator.job.scratch}/ran"]
    before = evaluator.job.run(count, timeout=60).stdout
    assert evaluator.quick(PATH, evaluator.edited(PATH, '"limit"] = 2', '"limit"] = 1 + 1')).passed
    assert evaluator.job.run(count, timeout=60).stdout == before != b""
