"""Standard errors, intervals, the summary and the test of modes."""
