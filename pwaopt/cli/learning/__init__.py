"""The steps of `pwaopt learn`: its rounds, playing them, and the report."""
