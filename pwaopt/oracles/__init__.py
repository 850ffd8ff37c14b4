"""Start, search and verify; and the counting oracle."""
