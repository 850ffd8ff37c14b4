"""From trajectories to rows of lagged regressors."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from pwaopt.core.arrays import as_table, check_count
from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats, Ints

MAX_LAG = 10_000

LagList = int | Sequence[int]


def trajectories(values: Any, name: str) -> list[Floats]:
    """One trajectory, with a row for each step, or a sequence of them, as a list of tables."""
    many = getattr(values, "ndim", 0) == 3
    if isinstance(values, list | tuple) and values and np.ndim(values[0]) > 0:
        # Vectors are steps, unless they differ in length or outnumber their entries.
        lengths = {len(entry) for entry in values if np.ndim(entry)}
        many = np.ndim(values[0]) == 2 or len(lengths) > 1 or max(lengths) > len(values)
    if not many:
        return [as_table(values, name)]
    tables = [as_table(entry, f"{name}[{index}]") for index, entry in enumerate(values)]
    if len({table.shape[1] for table in tables}) != 1:
        raise InputError(f"the trajectories of {name} must all have the same columns")
    return tables


def paired(y: Any, u: Any, names: tuple[str, str] = ("y", "u")) -> list[tuple[Floats, Floats]]:
    """Each trajectory with its inputs, which may lack the last step."""
    outputs = trajectories(y, names[0])
    inputs = [rows[:, :0] for rows in outputs] if u is None else trajectories(u, names[1])
    if len(inputs) != len(outputs):
        raise InputError(f"{names[0]} has {len(outputs)} trajectories but {names[1]} {len(inputs)}")
    for rows, driven in zip(outputs, inputs, strict=True):
        if len(rows) - len(driven) not in (0, 1):
            raise InputError(f"{names[0]} has {len(rows)} steps but {names[1]} has {len(driven)}")
    return list(zip(outputs, inputs, strict=True))


@dataclass(frozen=True)
class Lags:
    """Which past steps of the outputs and of the inputs predict y[t]. Input lag 0 is u[t]."""

    outputs: tuple[int, ...]
    inputs: tuple[int, ...] = ()

    @classmethod
    def of(cls, lags: LagList, input_lags: LagList | None = None) -> Self:
        """A number n means lags 1 to n. By default the inputs have the outputs' lags."""
        outputs = _listed(lags, "lags", least=1)
        inputs = outputs if input_lags is None else _listed(input_lags, "input_lags", least=0)
        if not outputs and not inputs:
            raise InputError("at least one lag is needed")
        return cls(outputs, inputs)

    @property
    def depth(self) -> int:
        """The number of steps that precede the first prediction."""
        return max(self.outputs + self.inputs, default=0)

    def names(self, outputs: Sequence[str], inputs: Sequence[str]) -> list[str]:
        """The regressors' names, such as "y_lag2", in the order of `regressors`."""
        groups = [(self.outputs, outputs), (self.inputs, inputs)]
        return [f"{name}_lag{lag}" for lags, names in groups for lag in lags for name in names]

    def regressors(self, y: Floats, u: Floats, steps: Ints) -> Floats:
        """A row for each of `steps`: the lagged outputs, nearest first, then the lagged inputs."""
        if u.shape[1] and self.inputs and len(steps) and steps.max() - min(self.inputs) >= len(u):
            raise InputError(f"u has {len(u)} steps, too few to predict step {steps.max()}")
        past = [y[steps - lag] for lag in self.outputs]
        past += [u[steps - lag] for lag in self.inputs if u.shape[1]]
        if not past:
            raise InputError("there are no regressors: give lags of y, or inputs")
        return np.hstack(past)

    def table(self, y: Any, u: Any = None) -> tuple[Floats, Floats]:
        """Regressors and targets of one or many trajectories. No row reaches across two."""
        pairs = paired(y, u)
        if (longest := max(len(rows) for rows, _ in pairs)) <= self.depth:
            raise InputError(f"too few steps: {self.depth + 1} needed, {longest} present")
        X = [self.regressors(*pair, np.arange(self.depth, len(pair[0]))) for pair in pairs]
        return np.vstack(X), np.vstack([rows[self.depth :] for rows, _ in pairs])


class LagWindow:
    """The last few steps of a stream, as regressors."""

    def __init__(self, lags: Lags) -> None:
        self.lags = lags
        self.steps: deque[tuple[Floats, Floats]] = deque(maxlen=lags.depth)

    def regressors(self, u: Floats) -> Floats | None:
        """For the coming step, whose input is `u`. None until there are enough steps."""
        if len(self.steps) < self.lags.depth:
            return None
        past = [self.steps[-lag][0] for lag in self.lags.outputs]
        return np.concatenate(
            past + [self.steps[-lag][1] if lag else u for lag in self.lags.inputs]
        )

    def advance(self, y: Floats, u: Floats) -> Floats | None:
        """The regressors of a step, which then joins the window."""
        row = self.regressors(u)
        self.steps.append((y, u))
        return row


def column_names(values: Any, count: int, letter: str) -> tuple[str, ...]:
    """A data frame's or a series' own names; else "y", or "y1", "y2" and so on."""
    first = values[0] if isinstance(values, list | tuple) and values else values
    if hasattr(first, "columns") and all(isinstance(label, str) for label in first.columns):
        return tuple(str(label) for label in first.columns)
    if count == 1:
        return (str(getattr(first, "name", None) or letter),)
    return tuple(f"{letter}{index + 1}" for index in range(count))


def _listed(lags: LagList, name: str, least: int) -> tuple[int, ...]:
    if isinstance(lags, Integral) or not isinstance(lags, Sequence | np.ndarray):
        return tuple(range(1, check_count(lags, name, 0, MAX_LAG) + 1))
    return tuple(sorted({check_count(lag, name, least, MAX_LAG) for lag in lags}))
