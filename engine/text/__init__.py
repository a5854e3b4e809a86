"""Tokens and numbers as people read them, and text as people save it."""
