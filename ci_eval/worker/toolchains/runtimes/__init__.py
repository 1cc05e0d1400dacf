"""Gives a job the version of a language's tools that its project asks for."""
