"""Drawing the walks of a case, here or on a server, counting them and comparing the counts."""
