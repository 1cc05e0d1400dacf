"""Runs the planned cases and any follow-up, under the one budget."""
