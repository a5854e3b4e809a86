"""What the numbers mean: distributions, samplers, the tree, scoring, search, storage."""
