"""Projects whose own command writes JUnit XML."""
