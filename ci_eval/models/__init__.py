"""Model providers, under the cap and the cache."""
