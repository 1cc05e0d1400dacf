"""The first process of every job. It starts, limits and ends all the others, and talks to the host over one stream."""
