"""The app's state and what each key does to it."""
