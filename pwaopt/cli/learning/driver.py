"""Playing a run for `pwaopt learn`, with its checkpoints and streamed predictions."""

import csv
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pwaopt.cli.output import note
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import replacing
from pwaopt.files.checkpoints import resume_run, save_run
from pwaopt.online.history import Round
from pwaopt.online.run import OnlineRun


class Driver:
    """Plays a run, from its checkpoint if that exists.

    Ctrl-C and SIGTERM wait for the round to end, so that it can be saved.
    """

    def __init__(self, run: OnlineRun, checkpoint: Path | None, pause: float, source: Any) -> None:
        self.run, self.checkpoint, self.pause, self.source = run, checkpoint, pause, source
        if checkpoint and checkpoint.exists():
            resume_run(run, checkpoint, source)
            note(f"Resuming after round {len(run.ledger)}.")
        self._busy = self._stopping = False
        self._saved = len(run.ledger)
        self._due = time.monotonic() + pause

    def remaining(self, *, recorded: bool, append: bool) -> Iterator[Round]:
        """The rounds after those of the checkpoint, which a table must repeat."""
        rounds, done = self.run.stream(), 0 if append else len(self.run.ledger)
        columns, met = self.run.learner.history.columns, 0
        for met, revealed in enumerate(islice(rounds, done), 1):
            if recorded and not all(map(np.array_equal, revealed, (c[met - 1] for c in columns))):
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
            total = float(run.ledger.columns[0].sum()) if len(run.ledger) else 0.0
            try:
                for revealed in rounds:
                    self._busy = True
                    outcome = run.play(revealed)
                    self._busy, count, total = False, len(run.ledger), total + outcome[0]
                    if sink:
                        sink.write(_line(count, outcome))
                    if sink and live_rows:
                        sink.flush()
                    if self._stopping:
                        return True
                    if count % 64 == 0 or live_rows or count - 1 <= run.learner.epoch_start:
                        calls = run.learner.oracle.calls
                        live.show(
                            f"round {count}  mean loss {total / count:.6g}  oracle calls {calls}"
                        )
                        if time.monotonic() >= self._due:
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
        piped = str(path) == "-"
        if not piped and path.exists():
            path = stack.enter_context(replacing(path))
        sink = (
            sys.stdout
            if piped
            else stack.enter_context(path.open("w", encoding="utf-8", newline=""))
        )
        csv.writer(sink, lineterminator="\n").writerow(
            ["round", *self.run.instance.outcome_names()]
        )
        if not piped:
            earlier = enumerate(zip(*self.run.ledger.columns, strict=True), 1)
            sink.writelines(_line(*entry) for entry in earlier)
        return sink

    def _save(self) -> None:
        began = time.monotonic()
        if self.checkpoint and len(self.run.ledger) > self._saved:
            save_run(self.run, self.checkpoint, self.source)
            self._saved = len(self.run.ledger)
        # A long history is slow to write: saving never takes more than a tenth of the time.
        self._due = time.monotonic() + max(self.pause, 9 * (time.monotonic() - began))

    def _on_signal(self, *_: Any) -> None:
        if self._stopping or not self._busy:
            raise KeyboardInterrupt
        self._stopping = True


def _line(count: int, outcome: Round) -> str:
    numbers: list[float] = [count]
    for field in outcome:
        numbers += field.ravel().tolist() if isinstance(field, np.ndarray) else [float(field)]
    return (",".join(map(repr, numbers)) + "\n").replace(".0,", ",").replace(".0\n", "\n")
