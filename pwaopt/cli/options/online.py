"""The options of an online run. One that is not given is left to the instance or the preset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pwaopt.cli.options import Seed, Solver, described, names


@dataclass
class StreamOptions:
    """The columns of a table that is learnt a row at a time."""

    target: Annotated[str | None, described("NAMES", "A table's column or columns to predict.")] = (
        None
    )
    features: Annotated[str | None, described("NAMES", "By default all other columns.")] = None
    categorical: Annotated[str | None, described("NAMES", "Numbers that are only codes.")] = None
    weights: Annotated[str | None, described("W", "A column of row weights.")] = None


@dataclass
class LearnerOptions:
    """A field reaches `OnlineRun` under its own name, unless `keywords` translates it."""

    modes: Annotated[str | None, described("K", "A number, or auto: the default for a table.")] = (
        None
    )
    split_on: Annotated[str | None, described("NAMES", "Features that the regions use.")] = None
    regress_on: Annotated[
        str | None, described("NAMES", "Features that the pieces use, or none.")
    ] = None
    loss: Annotated[str | None, described("NAME", "squared, absolute or zero_one.")] = None
    partition: Annotated[str | None, described("NAME", "argmax or tournament.")] = None
    degree: Annotated[int | None, described("R", "Of the boundaries.")] = None
    coef_bound: Annotated[float | None, described("X", "Bound on coefficients; ftpl needs it.")] = (
        None
    )
    separation: Annotated[float | None, described("X", "Least distance between boundaries.")] = None
    margin: Annotated[float | None, described("X", "Each row's lead over its boundaries.")] = None
    learner: Annotated[
        str | None, described("NAME", "pwa, ftpl or constant; by default the instance's, or pwa.")
    ] = None
    preset: Annotated[
        str | None, described("NAME", "practical; pwa: paper, leader; ftpl: theory.")
    ] = None
    perturbation: Annotated[str | None, described("NAME", "ftpl: exponential or gaussian.")] = None
    eta: Annotated[float | None, described("X", "ftpl: the perturbation's size; 0 for none.")] = (
        None
    )
    epoch: Annotated[int | None, described("N", "Rounds between oracle calls.")] = None
    rounds: Annotated[int | None, described("T", "By default the instance's, or all rows.")] = None
    max_rows: Annotated[int | None, described("N", "The rows kept; 50,000 by default.")] = None
    background: Annotated[bool, Option("--background", help="Predict on during refits.")] = False
    seed: Seed = 0

    @property
    def is_practical(self) -> bool:
        """Whether a table gets the practical preset of `OnlinePWA`."""
        return self.learner in (None, "pwa") and self.preset in (None, "practical")

    def keywords(self) -> dict[str, Any]:
        keywords = vars(self) | {
            "split_on": names(self.split_on),
            "regress_on": names(self.regress_on),
        }
        modes = self.modes
        del keywords["modes"]
        keywords["n_modes"] = int(modes) if modes and modes.isdecimal() else modes
        keywords["background"] = self.background or None
        return _given(keywords)


@dataclass
class OracleOptions:
    """The options of `Oracle`, under the same names."""

    method: Annotated[
        str | None, described("NAME", "The oracle: auto, milp, local or a plug-in.")
    ] = None
    solver: Solver = "highs"
    time_limit: Annotated[float | None, described("SECONDS", "For each oracle call.")] = None
    gap: Annotated[float | None, described("X", "The relative gap of each oracle call.")] = None
    abs_gap: Annotated[float | None, described("X", "Its absolute gap.")] = None

    def keywords(self) -> dict[str, Any]:
        return _given(vars(self))


@dataclass
class CheckpointOptions:
    """Saving a run as it goes, and resuming it."""

    checkpoint: Annotated[
        Path | None, described("FILE", "Save the run here; resume it if it exists.")
    ] = None
    checkpoint_every: Annotated[float, described("SECONDS", "Time between checkpoints.")] = 5.0
    append: Annotated[bool, Option("--append", help="The rows come after the checkpoint's.")] = (
        False
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
