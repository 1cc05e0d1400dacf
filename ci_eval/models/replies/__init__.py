"""Keeps replies, and finds the code in them."""
