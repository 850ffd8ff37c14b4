"""What `pwaopt simulate` runs, prints and draws."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pwaopt.core.arrays import Floats, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.system import PWASystem
from pwaopt.environments.noise import Noise
from pwaopt.environments.systems import SYSTEMS, benchmark
from pwaopt.estimators.identification import score
from pwaopt.estimators.lags import ARXModel, column_names
from pwaopt.files.store import load
from pwaopt.files.tables import Table
from pwaopt.online.dynamics import as_system
from pwaopt.online.simulation import check_size, simulate

DEFAULT_STEPS = 20


class Rollout(NamedTuple):
    """Inputs and modes belong to the move out of each step; the last step has none."""

    names: tuple[str, ...]
    states: Floats  # (samples, steps, columns)
    others: dict[str, Any]  # by name, (samples, steps - 1)
    figures: dict[str, Any]
    measured: Floats | None = None

    def frame(self) -> pd.DataFrame:
        samples, steps, _ = self.states.shape
        index = np.indices((samples, steps)).reshape(2, -1)
        columns = [("sample", index[0]), ("step", index[1])]
        columns += zip(self.names, self.states.reshape(samples * steps, -1).T, strict=True)
        for name, values in self.others.items():
            padded = np.pad(values.astype(float), ((0, 0), (0, 1)), constant_values=np.nan).ravel()
            columns.append((name, pd.Series(padded, dtype="Int64" if name == "mode" else float)))
        return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)

    def draw(self, figure: Any) -> None:
        axes = figure.subplots()
        for column, name in enumerate(self.names):
            paths = self.states[:50, :, column].T
            lines = axes.plot(paths, color=f"C{column}", alpha=max(0.2, 1 / paths.shape[1]))
            lines[0].set_label(f" {name}")  # matplotlib hides a label that starts with "_"
            if self.measured is not None:
                axes.plot(
                    self.measured[:, column], ":", color=f"C{column}", label=f" {name}, measured"
                )
        axes.set_xlabel("step")
        axes.legend(frameon=False)


def open_model(source: str) -> tuple[PWASystem | ARXModel, Floats | None]:
    """The model, and its own start if it has one."""
    if source in SYSTEMS and not Path(source).exists():
        return benchmark(source).system, benchmark(source).x0
    held = load(source)
    held = getattr(held, "environment", held)
    if isinstance(held, PWAFunction) and held.pieces.shape[1] <= held.n_features:
        held = as_system(held)
    if not isinstance(model := getattr(held, "system", held), PWASystem | ARXModel):
        raise InputError(
            f"{source} holds no dynamical system; the built-in ones are {', '.join(SYSTEMS)}"
        )
    return model, np.atleast_2d(held.x0)[0] if hasattr(held, "x0") else None


def numbers(text: str | None, option: str) -> Any:
    """The numbers in "1,2" or "[[1,2],[3,4]]"."""
    if text is None:
        return None
    try:
        return (
            json.loads(text)
            if text.lstrip().startswith("[")
            else [float(n) for n in text.split(",")]
        )
    except ValueError:
        raise InputError(f"{option} must be numbers between commas, or a JSON array") from None


def of_system(
    system: PWASystem, x0: Any, table: Table | None, steps: int | None, **options: Any
) -> Rollout:
    names = column_names(None, system.n_inputs, "u")
    inputs: Any = DEFAULT_STEPS if steps is None else steps
    if table is not None:
        exact = len(table.names) == system.n_inputs
        inputs = _first(table.numbers(table.names if exact else names), steps)
    paths = simulate(system, np.zeros(system.n_states) if x0 is None else x0, inputs, **options)
    others = dict(zip(names, paths.inputs.transpose(2, 0, 1), strict=True)) | {"mode": paths.modes}
    figures = {"inputs": paths.inputs, "modes": paths.modes}
    return Rollout(column_names(None, system.n_states, "x"), paths.states, others, figures)


def of_arx(
    model: ARXModel, table: Table | None, steps: int | None, noise: Noise, samples: int, seed: int
) -> Rollout:
    """A free run from the first rows of `table`, scored against the rest."""
    if table is None:
        raise InputError("a lag model needs --inputs, a table with its columns to start from")
    y = table.numbers(model.output_names)
    u = _first(table.numbers(model.input_names), steps) if model.input_names else None
    steps = len(y) if steps is None else check_count(steps, "--steps")
    check_size(check_count(samples, "samples") * steps * y.shape[1])
    shocks = noise(np.random.default_rng(seed), (samples, steps, y.shape[1]))
    runs = np.array([model.simulate(y, u, steps=steps, noise=shock) for shock in shocks])
    figures = {}
    if min(steps, len(y)) > model.lags.depth:
        figures = {kind: s._asdict() for kind, s in score(model, y[:steps], u)._asdict().items()}
    return Rollout(model.output_names, runs.reshape(samples, steps, -1), {}, figures, y[:steps])


def _first(rows: Floats, steps: int | None) -> Floats:
    if steps is not None and check_count(steps, "--steps") > len(rows):
        raise InputError(f"--steps is {steps}, but there are inputs for {len(rows)}")
    return rows[:steps]
