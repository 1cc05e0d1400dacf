"""Runs queries, which can only read, on the real engine of their dialect."""
