"""Starts the servers that sandbox/services.py describes."""
