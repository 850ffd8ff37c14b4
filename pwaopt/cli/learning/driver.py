"""Playing a run for `pwaopt learn`, with its checkpoints and streamed predictions."""

import csv
import math
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pwaopt.cli.learning.run import CommandRun
from pwaopt.cli.output import note
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import replacing
from pwaopt.files.checkpoints import resume_run, save_run
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import Round


class Driver:
    """Plays a run, from its checkpoint if that exists.

    Ctrl-C and SIGTERM wait for the round to end, so that it can be saved.
    """

    def __init__(self, run: CommandRun, checkpoint: Path | None, pause: float, source: Any) -> None:
        self.run, self.checkpoint, self.pause, self.source = run, checkpoint, pause, source
        if checkpoint and checkpoint.exists():
            resume_run(run, checkpoint, source)
            note(f"Resuming after round {run.ledger.rounds}.")
        self._busy = self._stopping = False
        self._saved = run.ledger.rounds
        self._due = time.monotonic() + pause

    def remaining(self, *, recorded: bool, append: bool) -> Iterator[Round]:
        """The rounds after those of the checkpoint, which a table must repeat."""
        rounds, done = self.run.stream(), 0 if append else self.run.ledger.rounds
        history, met = self.run.learner.history, 0
        columns = history.columns
        for met, revealed in enumerate(islice(rounds, done), 1):
            place = met - 1 - history.dropped
            if recorded and place >= 0 and not _is_same(revealed, [c[place] for c in columns]):
                raise InputError(
                    f"round {met} differs from the checkpoint's; for new rows give --append"
                )
        if met < done:
            raise InputError(f"the checkpoint has {done} rounds, but this run only {met}")
        return rounds

    def play(self, rounds: Iterator[Round], predictions: Path | None, *, live_rows: bool) -> bool:
        """Returns whether the run was interrupted."""
        run = self.run
        with ExitStack() as stack, Live() as live:
            if self.checkpoint and threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            sink = self._open(predictions, stack)
            recent: deque[float] = deque(maxlen=100)
            try:
                for revealed in rounds:
                    self._busy = True
                    outcome = run.play(revealed)
                    self._busy, count = False, run.ledger.rounds
                    recent.append(outcome[0])
                    if sink:
                        sink.write(_line(count, outcome))
                    if sink and live_rows:
                        sink.flush()
                    if self._stopping:
                        return True
                    if count % 64 == 0 or live_rows or count - 1 <= run.learner.epoch_start:
                        loss, calls = sum(recent) / len(recent), run.learner.oracle.calls
                        live.show(f"round {count}  recent loss {loss:.6g}  oracle calls {calls}")
                        # A checkpoint would wait for a refit in the background.
                        is_free = not getattr(run.learner, "is_refitting", False)
                        if is_free and time.monotonic() >= self._due:
                            self._save()
            except KeyboardInterrupt:
                return True
            finally:
                if not self._busy:
                    self._save()
        return False

    def _open(self, path: Path | None, stack: ExitStack) -> TextIO | None:
        """A file is written from the first round; standard output gets only new rounds.

        A new file can be read as it grows. An old one is replaced only when the run ends.
        """
        if path is None:
            return None
        piped, ledger, old = str(path) == "-", self.run.ledger, None
        if not piped and path.exists():
            old = path
            path = stack.enter_context(replacing(path))
        sink = (
            sys.stdout
            if piped
            else stack.enter_context(path.open("w", encoding="utf-8", newline=""))
        )
        csv.writer(sink, lineterminator="\n").writerow(["round", *self.run.outcome_names()])
        if old and ledger.dropped:
            # The ledger of a long live run no longer has the first rounds.
            with old.open(encoding="utf-8") as lines:
                sink.writelines(line for line in lines if _round_of(line) <= ledger.dropped)
        if not piped:
            earlier = enumerate(zip(*ledger.columns, strict=True), ledger.dropped + 1)
            sink.writelines(_line(*entry) for entry in earlier)
        return sink

    def _save(self) -> None:
        began = time.monotonic()
        if self.checkpoint and self.run.ledger.rounds > self._saved:
            save_run(self.run, self.checkpoint, self.source)
            self._saved = self.run.ledger.rounds
        # A long history is slow to write: saving never takes more than a tenth of the time.
        self._due = time.monotonic() + max(self.pause, 9 * (time.monotonic() - began))

    def _on_signal(self, *_: Any) -> None:
        if self._stopping or not self._busy:
            raise KeyboardInterrupt
        self._stopping = True


def _is_same(revealed: Round, kept: list[Floats]) -> bool:
    """The history has no words, and has values in the gaps, so those are not compared."""
    return all(
        new.shape == old.shape and ((new == old) | np.isnan(new)).all()
        for new, old in zip(revealed, kept, strict=False)
        if isinstance(new, np.ndarray)
    )


def _round_of(line: str) -> float:
    first = line.partition(",")[0]
    return int(first) if first.isdecimal() else math.inf


def _line(count: int, outcome: Round) -> str:
    numbers: list[float] = [count]
    for field in outcome:
        numbers += field.ravel().tolist() if isinstance(field, np.ndarray) else [float(field)]
    return (",".join(map(repr, numbers)) + "\n").replace(".0,", ",").replace(".0\n", "\n")
