"""The baseline that does not learn."""

from typing import Any

from pwaopt.online.ftpl import LazyFTPL


class ConstantLearner(LazyFTPL):
    """Plays the task's fallback in every round, and never calls the oracle.

    That is the label 1, the prediction 0, or the plan that is nearest to doing nothing. It takes
    the arguments of `LazyFTPL`, and is scored like it.
    """

    def __init__(self, task: Any = None, **options: Any) -> None:
        options["eta"] = 0
        super().__init__(task, **options)

    def _renew(self) -> None:
        """There is nothing to choose."""
