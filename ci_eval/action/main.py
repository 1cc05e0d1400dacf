"""An event in, an exit code out. Only a verdict may end with 1, so nothing is left to Python's own handler."""

from __future__ import annotations

import signal
import traceback
from collections.abc import Mapping
from importlib import import_module

from ci_eval.action.context import ActionContext
from ci_eval.action.events import HANDLERS
from ci_eval.action.settings import read_settings
from ci_eval.action.workflow_log import WorkflowLog, hand_back
from ci_eval.errors import EXIT_UNMEASURED, CiEvalError, ConfigError
from ci_eval.results import Verdict


def main(environ: Mapping[str, str]) -> int:
    log = WorkflowLog(environ)
    # We are the container's first process, which ignores any signal that it has no handler for.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _handle(ActionContext(read_settings(environ), log))
    except CiEvalError as error:
        message, code = str(error), error.exit_code
    except KeyboardInterrupt:
        message, code = "interrupted", EXIT_UNMEASURED
    except Exception:
        log.announce(traceback.format_exc())
        message, code = "this is a bug in ci-eval; please report it with the lines above", EXIT_UNMEASURED
    finally:
        signal.signal(signal.SIGTERM, previous)
    log.annotate("error", message)
    log.set_outputs({"verdict": Verdict.UNMEASURED})
    return code


def _handle(action: ActionContext) -> int:
    settings = action.settings
    if settings.event_name not in HANDLERS:
        raise ConfigError(f"ci-eval does not run on `{settings.event_name}`; use one of {', '.join(HANDLERS)}")
    try:
        code: int = import_module(f"ci_eval.action.events.{HANDLERS[settings.event_name]}").handle(action)
        return code
    finally:
        action.client.close()
        hand_back(settings.workspace, [settings.out, settings.cache, settings.workspace / ".git"])
