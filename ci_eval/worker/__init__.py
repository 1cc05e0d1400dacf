"""Runs inside jobs on the target's Python (3.10+). Standalone: use relative imports, and nothing else of ci_eval."""
