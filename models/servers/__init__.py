"""Models behind HTTP servers, one file for each kind of server."""
