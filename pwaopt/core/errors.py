"""The errors that pwaopt raises on purpose. Their messages are one line, fit to show a user."""


class InputError(ValueError):
    """Data, an option or a file cannot be used as given."""


class SolverError(RuntimeError):
    """A solver failed, or cannot take the model it was given."""
