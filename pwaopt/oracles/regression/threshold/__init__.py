"""Two modes on one split column: a scan over the threshold, perturbed or not."""
