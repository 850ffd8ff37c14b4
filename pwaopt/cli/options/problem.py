"""The loss, the regions and the constraints of a regression problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from pwaopt.cli.options import described, flag, spelt
from pwaopt.core.errors import InputError

# The fields that `keywords` translates.
_TRANSLATED = ("convex", "concave", "increasing", "decreasing", "slope")


@dataclass
class ProblemOptions:
    """A field reaches `ERMProblem` under its own name, unless `keywords` translates it."""

    loss: Annotated[
        str, Option(help="squared, absolute, quantile, logistic, poisson or zero_one.")
    ] = "squared"
    quantile: Annotated[float | None, Option(help="For quantile loss. Default: 0.5.")] = None
    partition: Annotated[
        str | None, Option(help="argmax, tournament or tree. Default: argmax, or chosen.")
    ] = None
    degree: Annotated[int, Option(help="The degree of the boundaries.")] = 1
    max_split_columns: Annotated[
        int | None, Option(help="The regions use only this many columns, which the search chooses.")
    ] = None
    continuous: Annotated[bool, flag("continuous", "No jumps between pieces.")] = False
    convex: Annotated[bool, flag("convex", "Continuous and convex.")] = False
    concave: Annotated[bool, flag("concave", "Continuous and concave.")] = False
    increasing: Annotated[str | None, described("A,B", "The fit never falls in these.")] = None
    decreasing: Annotated[str | None, described("A,B", "The fit never rises in these.")] = None
    slope: Annotated[
        list[str] | None,
        described("A=LOW:HIGH", "Bound a slope; omit an end for none. Repeatable."),
    ] = None
    shared: Annotated[str | None, described("A,B", "Slopes that all modes share.")] = None
    ridge: Annotated[float, Option(help="A penalty on squared slopes.")] = 0.0
    shrinkage: Annotated[
        float | None, Option(help="Pull slopes towards a common fit, like this many rows.")
    ] = None
    coef_bound: Annotated[float | None, Option(help="A box on all coefficients.")] = None
    margin: Annotated[float | None, Option(help="A gap between rows and boundaries.")] = None
    separation: Annotated[float | None, Option(help="A gap between boundary vectors.")] = None

    def __post_init__(self) -> None:
        if self.convex and self.concave:
            raise InputError("--convex and --concave exclude each other")

    def keywords(self, columns: Sequence[str], split_on: Sequence[str] | None) -> dict[str, Any]:
        """The options of `fit` on a table with these columns. Those not given are left out."""
        shape = "convex" if self.convex else "concave" if self.concave else self.continuous
        monotone = self._monotone(columns)
        if not shape and (jumpy := monotone.keys() & (columns if split_on is None else split_on)):
            raise InputError(
                f"the fit could jump back in {min(jumpy)!r}: add --continuous, "
                "or limit only its slopes with --slope"
            )
        keywords = vars(self) | {
            "continuous": shape,
            "monotone": monotone or None,
            "slope_bounds": dict(_slope_bound(text, columns) for text in self.slope or ()) or None,
            "shared": spelt(self.shared, columns),
        }
        return {k: v for k, v in keywords.items() if k not in _TRANSLATED and v is not None}

    def _monotone(self, columns: Sequence[str]) -> dict[str, int]:
        rising, falling = (
            spelt(text, columns) or [] for text in (self.increasing, self.decreasing)
        )
        if both := set(rising) & set(falling):
            raise InputError(f"{min(both)!r} is in both --increasing and --decreasing")
        return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)


def _slope_bound(text: str, columns: Sequence[str]) -> tuple[str, tuple[float | None, ...]]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        (column,) = spelt(name, columns) or []
    except ValueError:
        raise InputError(f"--slope must be like x=0:2 or x=0:, not {text!r}") from None
    return column, (low, high)
