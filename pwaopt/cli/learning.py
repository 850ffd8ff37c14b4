"""What `pwaopt learn` does around a run: sources, checkpoints, predictions and the plot."""

import csv
import hashlib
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

from pwaopt.cli.progress import Live
from pwaopt.core.arrays import Floats
from pwaopt.core.errors import InputError
from pwaopt.environments.base import Environment
from pwaopt.estimators.lags import Lags, LagWindow
from pwaopt.files.checkpoints import save_run
from pwaopt.files.store import dumps, read
from pwaopt.files.streams import Rows
from pwaopt.files.text import naming
from pwaopt.online.history import Round
from pwaopt.online.instance import OnlineInstance
from pwaopt.online.rows import check_magnitude
from pwaopt.online.run import OnlineRun, Report


class Recorded(Environment):
    """The rows of a table or of standard input, perhaps turned into lags."""

    def __init__(self, source: Rows, lags: Lags | None) -> None:
        self.source, self.lags = source, lags
        names = source.features if lags is None else lags.names(source.targets, source.features)
        if not names:
            raise InputError("there are no features: name some, or use --lags")
        self.feature_names, self.output_names = tuple(names), tuple(source.targets)
        self.n_features, self.n_outputs = len(names), len(source.targets)

    def stream(self, rng: np.random.Generator, learner: Any) -> Iterator[Round]:
        split, window = len(self.source.features), self.lags and LagWindow(self.lags)
        for row in self.source.rows:
            x, y = check_magnitude(row, "a row")[:split], row[split:]
            learner.check_targets(y)
            if (regressors := window.advance(y, x) if window else x) is not None:
                yield regressors, y


def open_instance(path: Path) -> tuple[OnlineInstance, str]:
    """The instance in a file, and a fingerprint of it."""
    document = read(path)
    with naming(path):
        if not isinstance(instance := document.build(), OnlineInstance):
            raise InputError(f'"kind" is {document.kind()!r}, which is not an online instance')
    return instance, hashlib.sha256(dumps(document).encode()).hexdigest()


class Driver:
    """Plays a run. Ctrl-C and SIGTERM wait for the round to end, so that it can be saved."""

    def __init__(self, run: OnlineRun, checkpoint: Path | None, pause: float, source: Any) -> None:
        self.run, self.checkpoint, self.pause, self.source = run, checkpoint, pause, source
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
        """A file is written from the first round; standard output gets only new rounds."""
        if path is None:
            return None
        piped = str(path) == "-"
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


def summary(report: Report) -> list[str]:
    figures, regret = report.figures(), report.regret
    rounds, loss = figures["rounds"], figures["loss"]
    lines = [
        f"Rounds: {rounds} in {report.seconds:.2f} s; loss {loss:.6g}, {loss / rounds:.6g} a round"
    ]
    if regret is not None and regret.against == "truth":
        lines.append(f"Regret against the true model: {regret.low:.6g}")
    elif regret is not None:
        lines.append(
            f"Regret against the best in hindsight: between {regret.low:.6g} and {regret.high:.6g}"
        )
    error = (
        f"at most {figures['oracle_error']:.3g}"
        if np.isfinite(figures["oracle_error"])
        else "unknown"
    )
    counts = "{oracle_calls} ({oracle_proven} proven, {oracle_failures} failed)".format(**figures)
    lines.append(f"Oracle calls: {counts}; error {error}")
    for name, value in report.measures.items():
        shown = ", ".join(
            f"{entry:.6g}" if isinstance(entry, float) else str(entry) for entry in np.ravel(value)
        )
        lines.append(f"{name.replace('_', ' ').capitalize()}: {shown}")
    return lines


def draw(report: Report, title: str, figure: Any) -> None:
    regret, axes = report.regret, figure.subplots()
    curve: Floats = np.cumsum(report.losses)
    label = "cumulative loss"
    if regret is not None and len(regret.curve):
        against = "the true model" if regret.against == "truth" else "the best found in hindsight"
        curve, label = regret.curve, f"regret against {against}"
    shown = np.unique(np.linspace(0, len(curve) - 1, 4000).astype(int))
    axes.plot(shown + 1, curve[shown])
    calls = np.clip(report.call_rounds, 1, len(curve)).astype(int)
    axes.plot(calls, curve[calls - 1], ".", markersize=4, label="oracle calls")
    axes.set(xlabel="round", ylabel=label, title=title)
    axes.legend(frameon=False)


def _line(count: int, outcome: Round) -> str:
    numbers = [float(number) for field in outcome for number in np.ravel(field)]
    return ",".join([str(count), *(repr(number).removesuffix(".0") for number in numbers)]) + "\n"
