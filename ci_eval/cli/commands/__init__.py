"""One file for each command. Each imports its work inside the function, so that `--help` stays quick."""
