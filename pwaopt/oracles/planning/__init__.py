"""Start, search and verify for planning."""
