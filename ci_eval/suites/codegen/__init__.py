"""Code-generation cases: write a function, run it on hidden input."""
