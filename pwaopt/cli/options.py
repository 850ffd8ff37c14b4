"""Options that several commands share. Write `method: Method = "auto"` in a signature."""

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


def described(metavar: str, explanation: str) -> Any:
    return Option(metavar=metavar, help=explanation)


def names(listed: str | None) -> list[str] | None:
    """The names in "a,b"; "none" is the empty list."""
    if listed is None:
        return None
    if listed.strip().casefold() == "none":
        return []
    return [name.strip() for name in listed.split(",") if name.strip()]


# How to read a table: pass these on to `read_table`, and the last to `Table.frame`.
Data = Annotated[
    Path,
    Argument(
        help="A table: CSV or other delimited text, a workbook, Parquet, Stata, or - for stdin."
    ),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Decimal = Annotated[str | None, Option(metavar="point|comma", help="If numbers are ambiguous.")]
DateOrder = Annotated[str | None, Option(metavar="dmy|mdy", help="If dates are ambiguous.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="If not Unicode or Western Windows: cp1251, gbk, ...")
]
Lags = Annotated[str | None, Option(metavar="N|1,12", help="Regress on the past.")]
InputLags = Annotated[
    str | None, Option(metavar="N|0,1", help="The inputs' lags; 0 is the present. Default: --lags.")
]
Trajectory = Annotated[str | None, Option(metavar="ID", help="A column that labels separate runs.")]
Time = Annotated[
    str | None, Option(metavar="NAME|row", help="The column that orders the rows, for lags.")
]
DropMissing = Annotated[bool, Option("--drop-missing", help="Skip rows with a missing value.")]
