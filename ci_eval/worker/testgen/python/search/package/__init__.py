"""The search of a whole package, entered as its users enter it."""
