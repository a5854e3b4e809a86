"""A model's files: where they come from, how they are read, and the cache."""
