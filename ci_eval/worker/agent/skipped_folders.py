"""The folders of a workspace in which no change counts as an agent's work."""

DEPENDENCY_FOLDERS = (".ci-eval", "node_modules", ".venv")
SKIPPED_FOLDERS = (".git", "__pycache__", ".pytest_cache", *DEPENDENCY_FOLDERS)
