"""Judges changed files of a Python project with pytest, running only the tests that can tell."""
