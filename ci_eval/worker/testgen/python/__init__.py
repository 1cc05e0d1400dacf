"""Generates, runs and scores Python tests for one module, for the optimizer."""
