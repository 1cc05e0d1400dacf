"""Starts the action."""
