"""Rates, their intervals, and the tests that compare two of them."""
