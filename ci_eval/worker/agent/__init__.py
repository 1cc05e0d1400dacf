"""The workspace of a coding agent, inside its job."""
