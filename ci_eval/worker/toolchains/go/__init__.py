"""Go projects."""
