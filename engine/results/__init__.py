"""A result's JSON, rows, tables and notebook view."""
