"""Generates tests for one module in a loop that learns. The optimizer suite and the study both use it."""
