"""Runs generated programs, their tests and users' scoring functions, each in a fresh fork."""
