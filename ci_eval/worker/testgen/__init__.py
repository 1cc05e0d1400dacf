"""The optimizer's side of a job, for each language."""
