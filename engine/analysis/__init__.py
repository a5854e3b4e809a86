"""Questions that take many model passes: walks, searches and scores."""
