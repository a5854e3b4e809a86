"""The architectures that run locally, one file each."""
