"""Calls GitHub, with a bound on every retry and wait."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ci_eval.errors import CiEvalError
from ci_eval.report.escape import one_line

if TYPE_CHECKING:
    from github import Github
    from github.Repository import Repository

T = TypeVar("T")

ATTEMPTS = 4
# Seconds for all of a run's failed calls and waits together: enough for one of GitHub's one-minute penalties.
PATIENCE = 90
_TIMEOUT = 15
_UNSTATED_PENALTY = 60


class GitHubError(CiEvalError):
    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait  # None if trying again cannot help

    @property
    def is_refusal(self) -> bool:
        return self.wait is None and self.status in (403, 404)


class GitHubClient:
    def __init__(self, api_url: str, repository: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self._api_url = api_url
        self._name = repository
        self._token = token
        self._sleep = sleep
        self._patience: float = PATIENCE

    @cached_property
    def github(self) -> Github:
        from github import Auth, Github

        if not self._token:
            raise GitHubError("there is no token; leave the `github-token` input at its default")
        # PyGithub's own retry repeats a POST that may have been stored, and sleeps until a rate limit resets.
        return Github(
            auth=Auth.Token(self._token),
            base_url=self._api_url,
            retry=None,
            lazy=True,
            per_page=100,
            timeout=_TIMEOUT,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    @cached_property
    def repository(self) -> Repository:
        return self.github.get_repo(self._name)

    def close(self) -> None:
        if "github" in vars(self):
            self.github.close()

    def call(self, requests: Callable[[], T]) -> T:
        """`requests` may run several times, so it must look before it creates anything that cannot be made twice."""
        attempt = 0
        while True:
            started = time.monotonic()
            try:
                return requests()
            except Exception as cause:
                error = _explain(cause, backoff=2**attempt)
                attempt += 1
                self._patience -= time.monotonic() - started
                if error.wait is None or attempt == ATTEMPTS or error.wait > self._patience:
                    raise error from cause
                self._patience -= error.wait
                self._sleep(error.wait)


def _explain(error: Exception, backoff: float) -> GitHubError:
    from github import GithubException

    if isinstance(error, GitHubError):
        return GitHubError(str(error), error.status)  # from a call within this one, which has had its retries
    if isinstance(error, OSError):
        return GitHubError(f"GitHub did not answer ({type(error).__name__})", wait=backoff)
    if not isinstance(error, GithubException):
        # PyGithub meets an odd reply with anything from AssertionError to KeyError, and none may cost the verdict.
        return GitHubError(f"GitHub's reply was not understood ({type(error).__name__}: {one_line(str(error), 200)})")
    headers = {name.lower(): value for name, value in (error.headers or {}).items()}
    said = one_line(str(error.data.get("message", "")), 200) if isinstance(error.data, dict) else ""
    message = f"GitHub answered {error.status} {said}".strip()
    wait = _stated_wait(headers)
    if error.status >= 500:
        return GitHubError(message, error.status, backoff if wait is None else wait)
    if error.status == 429 or (error.status == 403 and (wait is not None or "rate limit" in said.lower())):
        return GitHubError(message, error.status, _UNSTATED_PENALTY if wait is None else wait)
    if needed := headers.get("x-accepted-github-permissions"):
        message += f"; the workflow's `permissions` must allow {one_line(str(needed), 100)}"
    return GitHubError(message, error.status)


def _stated_wait(headers: Mapping[str, str | int]) -> float | None:
    after, reset = (str(headers.get(name, "")) for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after)
    if str(headers.get("x-ratelimit-remaining")) == "0" and reset.isdecimal():
        return max(0, float(reset) - time.time()) + 1
    return None
