"""Finds what a project's tests need around them, where its own files say so: servers, variables and migrations."""
