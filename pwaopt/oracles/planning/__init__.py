"""FirstPlans, search and verify for planning."""
