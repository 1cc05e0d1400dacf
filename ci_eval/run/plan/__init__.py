"""Reads both sides and decides what to run. It starts nothing and spends nothing."""
