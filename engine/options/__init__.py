"""The flags that jobs share."""
