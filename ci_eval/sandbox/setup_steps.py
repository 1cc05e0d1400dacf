"""Runs a recipe's commands in a job."""

from __future__ import annotations

import shlex
import time

from ci_eval.errors import SetupError
from ci_eval.sandbox.base import WORKER_PACKAGE, Command, Completed, Ending, Recipe, TitledCommand
from ci_eval.sandbox.common import recipe_digest
from ci_eval.sandbox.host_settings import HostSettings
from ci_eval.sandbox.job import LinkedJob
from ci_eval.sandbox.remarks import Remarks
from ci_eval.sandbox.setup_log import SetupLogs

_TITLE_CHARACTERS = 160
_TIDY = f"import sys; sys.path.append(sys.argv.pop(1)); from {WORKER_PACKAGE}.core.tidy import main; main()"


def set_up(job: LinkedJob, recipe: Recipe, settings: HostSettings, logs: SetupLogs) -> None:
    job.put_files(recipe.files)
    if not recipe.commands:
        return
    job.put(settings.files)
    env = {name: value for name, value in settings.env.items() if name not in recipe.env}
    deadline, told = time.monotonic() + recipe.timeout, 0
    with logs.open(recipe.name, recipe_digest(recipe), settings.mask) as log:
        for number, command in enumerate(recipe.commands, 1):
            title = _title(command, settings)
            log.begin(f"step {number} of {len(recipe.commands)}, {title}", shlex.join(command))
            done = job.run(command, timeout=deadline - time.monotonic(), env=env, max_output=1, on_output=log.write)
            log.flush()
            remarks = Remarks.read(job, recipe.name)
            for warning in remarks.warnings[told:]:
                logs.announce(settings.mask(warning))
            told = len(remarks.warnings)
            if done.status != 0:
                advice = (recipe.diagnose(log.output) or recipe.advice) + settings.how_to_grant
                error = SetupError(
                    f"set-up of {recipe.name} failed: {title} {_ending(done, recipe)}; {advice}\n"
                    + "\n".join(line[:300] for line in log.output.splitlines()[-12:])
                )
                remarks.put_first(error)
                raise error
        log.begin("removing temporary files")
        tidy = ["python3", "-I", "-c", _TIDY, job.layout.library, *settings.files]
        if job.run(tidy, timeout=600, on_output=log.write).status != 0:
            raise SetupError(f"set-up of {recipe.name} left files that cannot be removed; see its log")
    job.put(settings.lasting_files)


def _title(command: Command, settings: HostSettings) -> str:
    title = command.title if isinstance(command, TitledCommand) else f"`{shlex.join(command)}`"
    title = " ".join(settings.mask(title).split())
    return title if len(title) <= _TITLE_CHARACTERS else f"{title:.{_TITLE_CHARACTERS}}…`"


def _ending(done: Completed, recipe: Recipe) -> str:
    return {
        Ending.EXITED: f"exited with status {done.status}",
        Ending.TIMED_OUT: f"was still running after {recipe.timeout:g} s",
    }.get(done.ending, f"ran {done.ending}")
