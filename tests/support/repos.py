"""Real git repositories in a temporary folder."""

import textwrap
from pathlib import Path

from ci_eval.config.git import git

IDENTITY = {
    f"GIT_{role}_{fact}": value
    for role in ("AUTHOR", "COMMITTER")
    for fact, value in (("NAME", "ci-eval tests"), ("EMAIL", "tests@example.invalid"))
}


def write_files(root, files):
    """Text is dedented, bytes are written as they are, and None deletes."""
    for name, contents in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if contents is None:
            path.unlink()
        else:
            path.write_bytes(contents if isinstance(contents, bytes) else textwrap.dedent(contents).encode())


class Repo:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        return git(self.root, *arguments, env=IDENTITY).decode().strip()

    def write(self, files):
        write_files(self.root, files)

    def commit(self, files=None, message="change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", message)
        return self.git("rev-parse", "HEAD")
