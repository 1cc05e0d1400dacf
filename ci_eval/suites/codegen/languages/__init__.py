"""The languages that a codegen suite can run."""
