"""The command line: arguments in, an exit code out."""


def main() -> None:
    from ci_eval.cli.app import main

    main()
