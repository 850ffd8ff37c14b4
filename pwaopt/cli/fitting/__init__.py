"""The steps of `pwaopt fit`: from a table to its inputs, and from a fit to its report."""
