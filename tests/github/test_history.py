from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_eval.errors import CiEvalError
from ci_eval.github import data_branch
from ci_eval.github.clone import Clone
from ci_eval.github.history import MAX_POINTS, History, append_history, parse_history, read_history
from ci_eval.results import HistoryPoint
from tests.support.needs import PROJECT
from tests.support.reports import history
from tests.support.repos import Repo

PATH = "ci-eval.yml/history.json"


@pytest.fixture
def clone(repo, tmp_path):
    repo.git("remote", "add", "origin", Repo(tmp_path / "origin").root.as_uri())
    return Clone(repo.root, "http://127.0.0.1", "")


def test_the_first_format_loads():
    loaded = parse_history((PROJECT / "tests/fixtures/formats/history-v1.json").read_bytes(), PATH)
    assert [(point.scores["completion"], point.fresh) for point in loaded.points] == [(0.5, False), (1, True)]
    assert loaded.references["completion"].cases == {"a": 1, "b": 0}


def test_simultaneous_runs_lose_no_point(clone):
    points = history(0.1, 0.2, 0.3, 0.4)
    with ThreadPoolExecutor(len(points)) as pool:
        list(pool.map(lambda point: append_history(clone, "ci-eval.yml", point, {}, {}), reversed(points)))
    assert list(read_history(clone, "ci-eval.yml").points) == points


def test_a_run_that_loses_the_race_builds_on_the_winner(clone):
    seen = []

    def revise(data):
        if not seen:
            data_branch.update_files(clone, "log", lambda _: {"log": b"winner", "a b/other": b"kept"}, "First")
        seen.append(data)
        return {"log": (data or b"") + b" loser"}

    data_branch.update_files(clone, "log", revise, "Second")
    assert seen == [None, b"winner"]
    assert [data_branch.read_file(clone, path) for path in ("log", "a b/other")] == [b"winner loser", b"kept"]


@pytest.mark.parametrize(
    ("data", "said"),
    [(b'{"version": 2}', "upgrade ci-eval"), (b"[]", "damaged"), (b'{"version": 1, "points": 1}', "damaged")],
)
def test_a_newer_or_damaged_history_is_left_untouched(clone, data, said):
    data_branch.update_files(clone, PATH, lambda _: {PATH: data}, "Write")
    with pytest.raises(CiEvalError, match=said):
        append_history(clone, "ci-eval.yml", history(0.5)[0], {}, {})
    assert data_branch.read_file(clone, PATH) == data


def test_the_oldest_points_make_room():
    points = [HistoryPoint(commit="c", time=f"{n:05}", scores={}) for n in range(MAX_POINTS + 1)]
    assert list(History(points=points[:-1]).including(points[-1], {}, {}).points) == points[1:]


def test_only_a_rerun_of_a_push_replaces_a_point():
    def point(score, fresh):
        return HistoryPoint(commit="c", time="the same second", scores={"suite": score}, fresh=fresh)

    found = History()
    for each in (point(0.1, False), point(0.2, False), point(0.3, True), point(0.4, True), point(0.4, True)):
        found = found.including(each, {}, {})
    assert found.points == (point(0.2, False), point(0.3, True), point(0.4, True))
