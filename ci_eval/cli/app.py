"""Registers the commands, and is the one place where an error becomes a message and an exit code."""

from __future__ import annotations

import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from ci_eval import __version__
from ci_eval.errors import EXIT_UNMEASURED, EXIT_USAGE, CiEvalError, SetupError
from ci_eval.shipped_files import manual_folder

# Modules of cli/commands, in the order that --help lists them.
COMMANDS = [
    "demo",
    "init",
    "run",
    "doctor",
    "calibrate",
    "optimize",
    "compare",
    "merge",
    "holes",
    "tasks",
    "testbed",
    "import_",
    "study",
    "schema",
    "clean",
]

_EXAMPLES = """\b
Examples:
  ci-eval demo                    a whole pull request, with no key
  ci-eval init --yes              set up this repository
  ci-eval run --base origin/main  did my change make it worse?
"""


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ci-eval {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run the code that your model writes, for the base and for a change, and block real regressions."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="ci-eval",
        callback=_root,
        epilog=f"{_EXAMPLES}\n\n\b\nThe manual starts at:\n  {manual_folder() / 'tutorial.md'}",
        no_args_is_help=True,
        rich_markup_mode=None,  # importing rich would double the time of --help
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in COMMANDS:
        command = import_module(f"ci_eval.cli.commands.{module}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.strip("_"))
        else:
            app.command(module.strip("_"))(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    # Exit code 1 means "regressed", so nothing else may end with it, as typer and Python would have it.
    try:
        code = build_app()(arguments, prog_name="ci-eval", standalone_mode=False)
    except CiEvalError as error:
        log = f"{error.log[-4000:]}\n" if isinstance(error, SetupError) and error.log else ""
        _complain(f"{log}error: {error}")
        code = error.exit_code
    except (KeyboardInterrupt, typer.Abort):
        _complain("interrupted")
        code = EXIT_UNMEASURED
    except OSError as error:
        _complain(f"error: {error}; check the path, its permissions and the free disk space")
        code = EXIT_UNMEASURED
    except Exception as error:
        if show_usage := getattr(error, "show", None):  # typer does not export the class of its usage errors
            show_usage()
            code = EXIT_USAGE
        else:
            _complain(f"{traceback.format_exc()}This is a bug in ci-eval; please report it with the lines above.")
            code = EXIT_UNMEASURED
    sys.exit(code or 0)


def _complain(text: str) -> None:
    from ci_eval.cli.terminal import say

    say(text, error=True)
