"""What calls cost, and the proxy that counts those of a subject."""
