"""Finds tests without a model, by calling the module and recording what it does."""
