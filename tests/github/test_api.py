import time

import pytest

from ci_eval.github.client import ATTEMPTS, PATIENCE, GitHubClient, GitHubError
from ci_eval.github.comments import Posted, StickyComment
from ci_eval.github.pulls import GitHubRepository, can_write, find_pulls, get_pull
from ci_eval.github.statuses import Statuses
from ci_eval.results import Waiver
from tests.support import github_schema
from tests.support.github import BOT, REPOSITORY, REPOSITORY_ID, Fault, GitHub
from tests.support.reports import EVERY_FRAGMENT

HEAD, BASE = "b" * 40, "a" * 40


@pytest.fixture
def github():
    with GitHub() as server:
        server.put_pull(2, HEAD, BASE)
        yield server


@pytest.fixture
def waits():
    return []


@pytest.fixture
def connect(github, waits):
    clients = []

    def connect(token="write-token"):
        clients.append(GitHubClient(github.api_url, REPOSITORY, token, sleep=waits.append))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def post(client, text, purpose="ci-eval.yml"):
    StickyComment(client, 2, purpose).update(lambda _: Posted(text, HEAD, 7))


def texts(github, login=BOT):
    return [body.partition("\n")[2] for body in github.bodies(login)]


def test_the_schema_check_can_fail():
    operation = github_schema.find_operation("POST", f"/repos/{REPOSITORY}/statuses/{HEAD}")
    assert not github_schema.request_faults(operation, {}, {"state": "error", "description": None})
    assert github_schema.request_faults(operation, {}, {"state": "green"})
    assert github_schema.request_faults(operation, {"colour": "red"}, {"state": "error"})
    assert github_schema.reply_faults(operation, 201, {"id": "1"})
    assert not github_schema.find_operation("GET", f"/repos/{REPOSITORY}/statuses/{HEAD}")


def test_the_comment_is_found_on_a_later_page_and_edited(github, connect):
    for number in range(101):
        github.add_comment(2, "octocat", f"remark {number}")
    post(connect(), "first")
    post(connect(), "second")
    assert texts(github) == ["second"]
    assert StickyComment(connect(), 2, "ci-eval.yml").read() == Posted("second", HEAD, 7)


@pytest.mark.parametrize(
    ("token", "login"), [("write-token", BOT), ("own-token", "hubot"), ("app-token", "gatekeeper[bot]")]
)
def test_a_pasted_marker_is_not_ours(github, connect, token, login):
    post(connect(token), "first")
    copied = github.comments.pop()["body"]
    for other in ("mallory", "parrot[bot]"):
        github.add_comment(2, other, copied)
    post(connect(token), "second")
    post(connect(token), "third")
    assert texts(github, "mallory") == texts(github, "parrot[bot]") == ["first"]
    assert texts(github, login) == ["third"]


def test_each_config_has_its_own_comment(github, connect):
    names = ["ci-eval.yml", "ci-eval.yml2", "a --> b/ci-eval.yml"]
    for name in names * 2:
        post(connect(), name, purpose=name)
    assert texts(github) == names
    assert all(body.partition("\n")[0].count("--") == 2 for body in github.bodies())


@pytest.mark.parametrize("status", [0, 429, 500, 502])
@pytest.mark.parametrize("after_storing", [False, True])
def test_a_failed_create_never_makes_a_second_comment(github, connect, status, after_storing):
    github.faults.append(Fault("POST .*/comments", status, after_storing=after_storing))
    post(connect(), "text")
    assert texts(github) == ["text"]
    assert not any(request.startswith("DELETE") for request in github.requests)


def test_nothing_is_created_while_the_list_cannot_be_read(github, connect):
    post(connect(), "first")
    github.faults.append(Fault("GET .*/comments", 503, times=99))
    with pytest.raises(GitHubError, match="503"):
        post(connect(), "second")
    assert texts(github) == ["first"]


def test_twins_from_simultaneous_runs_are_removed(github, connect):
    post(connect(), "first")
    github.add_comment(2, BOT, github.comments[0]["body"])
    post(connect(), "second")
    assert texts(github) == ["second"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault("pulls", 502, 99, {}), [1, 2, 4]),
        (Fault("pulls", 429, 99, {"Retry-After": "20"}), [20, 20, 20]),
        (Fault("pulls", 429, 99, {"Retry-After": "3600"}), []),
        (Fault("pulls", 403, 99, {}, "You have exceeded a secondary rate limit"), [60]),
        (Fault("pulls", 403, 99, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 9000}), []),
        (Fault("pulls", 403, 99, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}), [1, 1, 1]),
        (Fault("pulls", 403, 99, {}), []),
        (Fault("pulls", 422, 99, {}), []),
        (Fault("pulls", 200, 99, {}), []),
    ],
)
def test_waits_are_bounded(github, connect, waits, fault, expected):
    github.faults.append(fault)
    with pytest.raises(GitHubError):
        get_pull(connect(), 2)
    assert waits == expected
    assert len(github.requests) == len(expected) + 1 <= ATTEMPTS


def test_patience_is_for_the_whole_run(github, connect, waits):
    github.faults.append(Fault("pulls", 429, 99, {"Retry-After": "25"}))
    client = connect()
    for _ in range(5):
        with pytest.raises(GitHubError):
            get_pull(client, 2)
    assert 0 < sum(waits) <= PATIENCE


@pytest.mark.parametrize(("token", "said"), [("read-token", "must allow pull_requests=write"), ("", "no token")])
def test_a_refusal_says_what_is_missing(connect, token, said):
    with pytest.raises(GitHubError, match=said):
        post(connect(token), "text")


def test_only_write_access_counts(github, connect):
    github.permissions = {name: name for name in ("admin", "write", "read", "none")}
    assert [name for name in (*github.permissions, "unknown") if can_write(connect(), name)] == ["admin", "write"]


def test_a_pull_request_is_matched_by_commit_and_repository(github, connect):
    github.put_pull(3, HEAD, BASE, fork="stranger")
    fork = GitHubRepository(id=REPOSITORY_ID + 1, owner={"login": "stranger"})
    assert [pull.number for pull in find_pulls(connect(), fork, "change", HEAD)] == [3]
    assert not find_pulls(connect(), fork, "change", BASE)
    assert not find_pulls(connect(), fork.model_copy(update={"id": 5}), "change", HEAD)


def test_a_waiver_holds_for_one_commit_pull_request_and_config(connect):
    statuses = Statuses(connect(), "ci-eval.yml")
    statuses.set(HEAD, "success", "#2 by mallory: the name of a suite", "http://127.0.0.1/run")
    assert statuses.waiver(2, "", HEAD) is None
    waiver = Waiver(by="octocat", reason="cheaper: on purpose", head=HEAD)
    statuses.waive(2, "", waiver, "http://127.0.0.1/comment")
    assert statuses.waiver(2, "", HEAD) == waiver
    assert (
        statuses.waiver(3, "", HEAD)
        is statuses.waiver(2, "", BASE)
        is Statuses(connect(), "b.yml").waiver(2, "", HEAD)
        is None
    )


def test_any_text_fits_a_description(github, connect):
    Statuses(connect(), "ci-eval.yml").set(HEAD, "error", f"😀 {EVERY_FRAGMENT}", "http://127.0.0.1/run")
    assert len(github.status(HEAD)["description"]) == 140
