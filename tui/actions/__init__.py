"""What each key does, in the groups of the key table."""
