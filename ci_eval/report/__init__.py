"""Renders a report for people and tools."""
