"""The whole screen: where the panes go, and which of them gets a key."""
