"""The work of the `holes` and `testbed` commands."""
