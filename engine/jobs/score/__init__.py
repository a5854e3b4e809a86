"""`score`: how likely a text is."""
