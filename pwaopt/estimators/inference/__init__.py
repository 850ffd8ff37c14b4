"""Standard errors, intervals and the summary."""
