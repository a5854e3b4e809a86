"""A case, and how a row of a table becomes one."""
