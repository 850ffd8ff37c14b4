"""What drives a simulation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from pwaopt.cli.options import Seed


@dataclass
class SimulationOptions:
    """The start, the inputs and the noise."""

    x0: Annotated[
        str | None, Option(metavar="A,B", help="By default the model's own start, or 0.")
    ] = None
    steps: Annotated[
        int | None, Option(metavar="H", help="By default one for each input, or 20.")
    ] = None
    inputs: Annotated[
        Path | None,
        Option(metavar="TABLE", help="A row for each step, or a plan; by default zeros."),
    ] = None
    gains: Annotated[
        str | None, Option(metavar="JSON", help="Feedback: a matrix, or one for each mode.")
    ] = None
    lyapunov: Annotated[
        str | None, Option(metavar="JSON", help="First make the model stable for this P.")
    ] = None
    noise: Annotated[float, Option(help="The size of the state noise.")] = 0.0
    noise_kind: Annotated[str, Option(help="gaussian, ball or uniform.")] = "gaussian"
    samples: Annotated[int, Option(help="The number of trajectories.")] = 1
    seed: Seed = 0
