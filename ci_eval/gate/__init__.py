"""The statistics that turn paired results into a verdict."""
