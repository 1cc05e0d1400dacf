"""Expected failures. Each message names the cause and the fix; anything else is a bug and gets a traceback."""

EXIT_BLOCKED = 1
EXIT_USAGE = 2
EXIT_UNMEASURED = 3


class CiEvalError(Exception):
    """The run, or one case of it, cannot go on."""

    exit_code = EXIT_UNMEASURED
    log = ""  # what the failed step printed, or a worker's traceback


class ConfigError(CiEvalError):
    """Bad usage, config or input file."""

    exit_code = EXIT_USAGE


class MissingKeyError(ConfigError):
    """The variable that should hold a model's key is empty, as it is on a fork's pull request."""


class CheckoutError(CiEvalError):
    """A commit's files cannot be had from this clone. That is no fault of the commit, so no change can repair it."""


class SetupError(CiEvalError):
    """A repository could not be fetched, installed or tested intact."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Outage(SetupError):
    """A server failed in a way that may pass, so this says nothing of the config that names it."""


class SandboxError(CiEvalError):
    """The engine or a job failed through no fault of the code that it ran."""


class ProviderError(CiEvalError):
    """A model gave no answer, through no fault of the prompt."""

    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        # True when the model itself is gone or rejects its settings, so that only an edit to the config can help.
        self.lasting = lasting


class BudgetExhausted(CiEvalError):
    """The next step does not fit under the cap, or the run was interrupted."""
