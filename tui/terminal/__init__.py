"""Cells, colours and bytes: everything between a row of text and the terminal."""
