"""Options that several commands share. Write `seed: Seed = 0` in a signature.

Options that belong together are the fields of a dataclass, in a module of this package. A command
takes the whole group as one parameter (see `groups`). Every start loads these modules, so they
import heavy libraries only inside functions.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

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
Data = Annotated[
    Path,
    Argument(help="A table: delimited text, a workbook, Parquet, Stata, .mat, .npy; - for stdin."),
]
DropMissing = Annotated[bool, Option("--drop-missing", help="Skip rows with a missing value.")]


def described(metavar: str, explanation: str) -> Any:
    return Option(metavar=metavar, help=explanation)


def flag(name: str, explanation: str) -> Any:
    """A switch with no --no- form."""
    return Option(f"--{name}", help=explanation)


def names(listed: str | None) -> list[str] | None:
    """The names in "a,b"; "none" is the empty list."""
    if listed is None:
        return None
    if listed.strip().casefold() == "none":
        return []
    return [name.strip() for name in listed.split(",") if name.strip()]


def spelt(text: str | None, columns: Sequence[str]) -> list[str] | None:
    """The names in "a,b" as `columns` spell them; an unknown one is left for `fit` to refuse."""
    from pwaopt.files.tables.headers import key

    if (found := [text] if text and text in columns else names(text)) is None:
        return None
    spellings = {key(column): column for column in reversed(columns)}
    return [name if name in columns else spellings.get(key(name), name) for name in found]
