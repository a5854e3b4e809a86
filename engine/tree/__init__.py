"""The tree of tokens, its cursor and its history."""
