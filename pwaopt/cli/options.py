"""Options that several commands share. Write `method: Method = "auto"` in a signature."""

import inspect
from collections.abc import Callable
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


_READING = {
    "sheet": ("NAME", "The sheet of a workbook."),
    "header": ("ROW", "The row that names the columns, from 1; 0 if none does."),
    "names": ("A,B", "Names for the columns, in place of the file's."),
    "skip_rows": ("1-3,7,90-", "The numbers of rows to leave out."),
    "missing": ("M,-9999", "Marks and codes for a missing value."),
    "keep": ("9999", "Numbers that look like such codes, but were measured."),
    "flags": ("*,b", "Marks beside numbers to ignore."),
    "decimal": ("point|comma", "If numbers are ambiguous."),
    "date_order": ("dmy|mdy", "If dates are ambiguous."),
    "encoding": ("NAME", "If not UTF-8, UTF-16 or Western Windows: cp1251, gbk, ..."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_table`, which reach it as its `**reading`."""
    *own, _ = inspect.signature(command, eval_str=True).parameters.values()
    for name, (metavar, explanation) in _READING.items():
        kind = int | None if name == "header" else str | None
        option = Option(f"--{name.replace('_', '-')}", metavar=metavar, help=explanation)
        own.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind, option],
            )
        )
    command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return command


Data = Annotated[
    Path,
    Argument(help="A table: delimited text, a workbook, Parquet, Stata, .mat, .npy; - for stdin."),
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
