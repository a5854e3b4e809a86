"""The rarer work that opens over the main screen."""
