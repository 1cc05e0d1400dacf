"""Builds and tests projects in other languages than Python, with their own tools."""
