from __future__ import annotations

import json
import os

from ci_eval.cli import flags
from ci_eval.errors import EXIT_USAGE


def command(
    config: flags.ConfigFlag = flags.DEFAULT_CONFIG,
    sandbox: flags.SandboxFlag = None,
    cache: flags.CacheFlag = None,
    as_json: flags.JsonFlag = False,
) -> int:
    """Check the config, engine, images, keys, prices and endpoints, and set each repository and program up.

    It spends nothing, and exits 2 if it finds a problem.

    \b
    Example:
      ci-eval doctor --config evals/ci-eval.yml
    """
    from ci_eval.cli.checkup import check_up
    from ci_eval.cli.terminal import say, show_json
    from ci_eval.run.request import RunRequest

    checks = []
    for check in check_up(RunRequest(config=config, environ=os.environ, sandbox=sandbox, cache=cache)):
        checks.append(check)
        if not as_json:
            say(f"{check.state:<8}{check.subject}: {check.message}")
    if as_json:
        show_json(json.dumps([check.model_dump() for check in checks], indent=1))
    return EXIT_USAGE if any(check.state == "problem" for check in checks) else 0
