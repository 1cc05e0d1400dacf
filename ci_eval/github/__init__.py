"""GitHub's API, and the repository's `origin`."""
