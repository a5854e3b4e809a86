"""What a person touches: the full-screen app and the commands."""
