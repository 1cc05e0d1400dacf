"""Holed repositories: fill a hole, run the tests."""
