from __future__ import annotations

import os
from pathlib import Path

from ci_eval.cli import flags
from ci_eval.config.sandboxes import DEFAULT_SANDBOX, HOST_SANDBOX
from ci_eval.errors import EXIT_UNMEASURED, SandboxError


def command(
    out: flags.OutFlag = flags.DEFAULT_OUT,
    sandbox: flags.SandboxFlag = None,
    jobs: flags.JobsFlag = None,
) -> int:
    """Evaluate a whole pull request on a real library, with no key.

    The change drops a rule from a scripted agent's AGENTS.md, cuts the context out of a completion prompt, and gives
    the optimizer another strategy.

    \b
    Example:
      ci-eval demo && cat ci-eval-out/comment.md
    """
    import tempfile

    from ci_eval.cli.progress import show_progress
    from ci_eval.cli.terminal import deliver, say
    from ci_eval.run.engine import run
    from ci_eval.run.request import RunRequest

    flags.claim_out(out)
    with tempfile.TemporaryDirectory(prefix="ci-eval-demo-") as scratch:
        folder = Path(scratch, "repository")
        base = _make_pull_request(folder)
        say("A pull request shortens AGENTS.md and a prompt. Does the code get worse?", error=True)
        cache = Path(scratch, "cache")
        kind = sandbox or _best_sandbox(cache)
        request = RunRequest(
            config=folder / flags.DEFAULT_CONFIG, environ=os.environ, base=base, sandbox=kind, cache=cache, jobs=jobs
        )
        with show_progress() as progress:
            report = run(request, progress)
    deliver(report.model_copy(update={"command": "ci-eval demo"}), out)
    say(f"The comment that the pull request would get is in {out / 'comment.md'}")
    return EXIT_UNMEASURED if any(suite.verdict == "unmeasured" for suite in report.suites) else 0


def _make_pull_request(folder: Path) -> str:
    """Returns the base commit."""
    import shutil

    from ci_eval.config.git import git, resolve_commit
    from ci_eval.shipped_files import templates_folder

    # The user's own settings, such as signing and hooks, have no place in a scratch repository.
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ("-c", "user.name=ci-eval demo", "-c", "user.email=demo@example.invalid")

    def commit(message: str) -> str:
        git(folder, "add", "--all", env=alone)
        git(folder, *author, "commit", "--quiet", "--message", message, env=alone)
        return resolve_commit(folder, "HEAD")

    shutil.copytree(templates_folder() / "demo", folder, copy_function=shutil.copyfile)
    folder.chmod(0o700)  # an installed package can be read-only
    git(folder, "init", "--quiet", env=alone)
    base = commit("Measure an agent, completion and test writing")
    config = folder / flags.DEFAULT_CONFIG
    config.write_text(config.read_text().replace("strategy: b2", "strategy: random"))
    (folder / "complete.j2").write_text("{{ prefix[-60:] }}\n")
    (folder / "AGENTS.md").write_text("# Rules\n\nBe thorough.\n")
    commit("Shorten the rules and the prompt, and try another strategy")
    return base


def _best_sandbox(cache: Path) -> str:
    from contextlib import closing

    from ci_eval.cache import Cache
    from ci_eval.cli.terminal import say
    from ci_eval.config.schema import SandboxOptions
    from ci_eval.sandbox import make_sandbox

    with closing(make_sandbox(SandboxOptions(), Cache(cache), os.environ)) as docker:
        try:
            docker.check()
        except SandboxError:
            say("No Docker engine answers, so the demo uses the process sandbox.", error=True)
            return HOST_SANDBOX
    say("Jobs run in Docker.", error=True)
    return DEFAULT_SANDBOX
