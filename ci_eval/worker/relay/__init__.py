"""Passes messages between the host and a subject that calls a model itself."""
