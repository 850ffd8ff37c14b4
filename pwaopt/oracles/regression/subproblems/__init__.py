"""What is left to solve once rows have modes: the pieces, and the boundaries."""
