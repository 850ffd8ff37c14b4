"""Thresholds on one split column, found by scans, perturbed or not."""
