"""Calls to a model's server: their formats, retries and failures."""
