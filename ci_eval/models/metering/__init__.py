"""The proxy that counts the calls which a subject makes itself."""
