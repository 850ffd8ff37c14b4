"""The errors that pwaopt raises on purpose. Their messages are one line, fit to show a user."""


class InputError(ValueError):
    """Data, an option or a file cannot be used as given.

    Examples
    --------
    >>> from pwaopt import ERMProblem
    >>> ERMProblem([1, 2, 3], [1, 2])
    Traceback (most recent call last):
    pwaopt.core.errors.InputError: X has 3 rows but y has 2
    """


class SolverError(RuntimeError):
    """A solver failed, or cannot take the model it was given."""
