"""One module for each `provider`, and what several of them share."""
