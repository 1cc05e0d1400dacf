"""Many optimizer runs, and their analysis."""
