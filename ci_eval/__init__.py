"""Runs the code that a model writes, for a base and for a change, and blocks real regressions."""

__version__ = "1.0.0"
