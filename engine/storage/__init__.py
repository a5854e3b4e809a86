"""Trees on disk: the library, autosave and file formats."""
