"""Builds and tests a project in its own language."""
