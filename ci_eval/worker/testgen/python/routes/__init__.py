"""Finds tests of a web application without a model, by sending requests through its framework's test client."""
