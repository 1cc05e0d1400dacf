"""The loop that learns to generate strong test suites."""
