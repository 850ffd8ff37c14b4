"""Options that several commands share. Write `method: Method = "auto"` in a signature."""

from pathlib import Path
from typing import Annotated

from typer import Option

Method = Annotated[
    str, Option(help="auto (search and prove), milp (the whole model in the solver) or local.")
]
Solver = Annotated[str, Option(help="highs, ortools, or another solver that Pyomo knows.")]
TimeLimit = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Without it, a search stops after a fixed count of work."),
]
Gap = Annotated[float, Option(help="The relative gap that counts as optimal.")]
Seed = Annotated[int, Option(min=0, help="Seed of all random choices.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Out = Annotated[Path | None, Option("--out", metavar="FILE", help="Write the result to a file.")]
Plot = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Draw the result: .png, .svg or .pdf.")
]


def names(listed: str | None) -> list[str] | None:
    """The names in "a,b"; "none" is the empty list."""
    if listed is None:
        return None
    if listed.strip().casefold() == "none":
        return []
    return [name.strip() for name in listed.split(",") if name.strip()]
