"""`blame`: where in a reply its outcome was settled."""
