"""`pwaopt generate regression`."""

from typing import Annotated

from typer import Option

from pwaopt.cli import options
from pwaopt.cli.output import write_document


def command(
    rows: int = 1000,
    inputs: int = 2,
    modes: int = 3,
    noise: Annotated[float, Option(help="The standard deviation of the noise.")] = 0.1,
    loss: Annotated[str, Option(help="squared or absolute.")] = "squared",
    seed: options.Seed = 0,
    data: Annotated[bool, Option("--data", help="Write the rows, not their recipe.")] = False,
    out: options.Out = None,
) -> None:
    """Random rows from a planted piecewise-affine model."""
    from pwaopt.files.kinds.regression import RegressionFile
    from pwaopt.files.store import validated

    recipe = {"rows": rows, "inputs": inputs, "modes": modes, "seed": seed, "noise": noise}
    instance = validated(RegressionFile, {"n_modes": modes, "loss": loss, "planted": recipe})
    problem = instance.build()
    write_document(problem if data else instance, out)
