"""Builds and tests a project's changed files."""
