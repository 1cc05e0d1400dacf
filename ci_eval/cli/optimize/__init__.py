"""The work of the `optimize` command."""
