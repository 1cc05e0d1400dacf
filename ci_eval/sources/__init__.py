"""Obtains the files of a repository."""
