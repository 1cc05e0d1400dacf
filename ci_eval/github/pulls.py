"""Pull requests, as events and the API both describe them, and who may command one."""

from __future__ import annotations

from itertools import islice
from typing import Annotated

from pydantic import BaseModel, Field

from ci_eval.github.client import GitHubClient, GitHubError

DEPENDABOT = "dependabot[bot]"

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class Account(BaseModel):
    login: str
    type: str = "User"


class GitHubRepository(BaseModel):
    id: int
    owner: Account | None = None


class Branch(BaseModel):
    sha: Sha
    ref: str
    repo: GitHubRepository | None = None


class Pull(BaseModel):
    number: int
    state: str = "open"
    user: Account | None = None
    head: Branch
    base: Branch

    @property
    def is_fork(self) -> bool:
        """A deleted fork has no repository. The `fork` flag would only say that ours is a fork of something."""
        return not (self.head.repo and self.base.repo and self.head.repo.id == self.base.repo.id)

    @property
    def is_dependabots(self) -> bool:
        return self.user is not None and self.user.login == DEPENDABOT


def get_pull(client: GitHubClient, number: int) -> Pull:
    return client.call(lambda: Pull.model_validate(client.repository.get_pull(number).raw_data))


def find_pulls(client: GitHubClient, repository: GitHubRepository, branch: str, head: str) -> list[Pull]:
    """The open pull requests whose head is this commit of this branch of this repository."""
    label = f"{repository.owner.login if repository.owner else ''}:{branch}"
    listed = client.call(lambda: [pull.number for pull in islice(client.repository.get_pulls("open", head=label), 10)])
    pulls = (get_pull(client, number) for number in listed)
    return [pull for pull in pulls if pull.head.sha == head and pull.head.repo and pull.head.repo.id == repository.id]


def can_write(client: GitHubClient, login: str) -> bool:
    """Asks for the right itself, as a comment's `author_association` describes only a relationship."""
    try:
        return client.call(lambda: client.repository.get_collaborator_permission(login)) in ("admin", "write")
    except GitHubError as error:
        if error.status == 404:
            return False
        raise
