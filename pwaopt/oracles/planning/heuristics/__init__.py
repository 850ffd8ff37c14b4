"""Good plans from their scores alone, with no proof."""
