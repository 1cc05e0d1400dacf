"""`kind: agent`: a coding agent works on tasks, and hidden tests judge what it leaves."""
