"""The GitHub Action: an event in, an exit code out."""
