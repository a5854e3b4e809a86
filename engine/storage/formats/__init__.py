"""Trees as files to share: our JSON, Loom's JSON, text and HTML."""
