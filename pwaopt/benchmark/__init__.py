"""The runner, scorer and report behind `pwaopt bench` and `pwaopt check`."""
