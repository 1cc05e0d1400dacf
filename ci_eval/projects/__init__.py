"""A repository that code is run against: its options, its files, and the cached judge of changes to it."""
