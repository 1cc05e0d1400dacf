"""Java projects."""
