"""`rank`: phrases as continuations of a prompt."""
