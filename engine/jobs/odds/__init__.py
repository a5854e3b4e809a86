"""`odds`: how often a model passes a check, and whether a change helped."""
