"""Finds tests without a model, by calling the code and recording what it does."""
