"""Python projects as a target of the optimizer: pytest, coverage.py and mutmut."""
