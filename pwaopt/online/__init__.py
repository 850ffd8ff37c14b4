"""One epoch loop, the learners on it, and their measures."""
