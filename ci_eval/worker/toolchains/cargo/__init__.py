"""Rust projects."""
