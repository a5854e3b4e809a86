"""A debugger for language model sampling."""
