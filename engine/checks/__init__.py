"""The checks that a reply must pass."""
