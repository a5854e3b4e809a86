"""The scriptable commands."""
