"""Refits in a thread, while a stand-in predicts.

When a refit is due, the thread takes over the learner. It refits, and then learns the rows that
have come meanwhile, just as the caller would have. So the learner ends in the same state as one
that never used a thread, and only the stand-in's predictions depend on the clock.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

from pwaopt.online.predictor import Predictor

# Python runs one thread at a time, so each round of the stand-in leaves the other this long.
PAUSE = 1e-3  # seconds


class BackgroundRefit:
    """Runs `refit`, and then `play` on each row that is handed in, until none is left."""

    def __init__(
        self, stand_in: Predictor, refit: Callable[[], None], play: Callable[..., Any]
    ) -> None:
        self.stand_in, self._play = stand_in, play
        self._rows: deque[tuple[Any, ...]] = deque()
        self._outcome: Future[None]
        self._start(refit)

    def hand_in(self, *row: Any) -> None:
        self._rows.append(row)

    def is_over(self, *, most_rows: float) -> bool:
        """Whether the learner has caught up. With over `most_rows` waiting, it waits for that."""
        wait([self._outcome], PAUSE if len(self._rows) <= most_rows else None)
        if not self._outcome.done():
            return False
        outcome, self._outcome = self._outcome, Future()
        self._outcome.set_result(None)
        outcome.result()
        if not self._rows:
            return True
        # A row came just as the thread ended, and may itself bring a refit.
        self._start(lambda: None)
        wait([self._outcome], PAUSE)
        return self._outcome.done() and self.is_over(most_rows=most_rows)

    def _start(self, first: Callable[[], None]) -> None:
        outcome: Future[None] = Future()

        def work() -> None:
            try:
                first()
                while self._rows:
                    self._play(*self._rows.popleft())
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(None)

        self._outcome = outcome
        Thread(target=work, name="pwaopt refit").start()
