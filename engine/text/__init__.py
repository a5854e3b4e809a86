"""Words, sentences and spacing, and how tokens and numbers are spelled."""
