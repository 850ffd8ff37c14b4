"""What to report about a fit, besides its formulas."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from pwaopt.cli.options import described, flag
from pwaopt.core.errors import InputError


@dataclass
class InferenceOptions:
    """`FitReport.add_inference` acts on these."""

    summary: Annotated[bool, flag("summary", "Standard errors and intervals.")] = False
    robust: Annotated[bool, flag("robust", "A summary that always takes the noise as unequal.")] = (
        False
    )
    classical: Annotated[bool, flag("classical", "A summary for equal, independent noise.")] = False
    level: Annotated[float, Option(help="The coverage of intervals.")] = 0.95
    test_modes: Annotated[bool, flag("test-modes", "Test these modes against one more.")] = False
    draws: Annotated[int, Option(min=19, help="Bootstrap draws of the test.")] = 199
    polyhedra: Annotated[bool, flag("polyhedra", "Give the regions as A x <= b.")] = False

    @property
    def has_summary(self) -> bool:
        return self.summary or self.robust or self.classical

    def __post_init__(self) -> None:
        if self.robust and self.classical:
            raise InputError("--robust and --classical exclude each other")
        if not 0 < self.level < 1:
            raise InputError("--level must lie between 0 and 1, such as 0.95")


@dataclass
class IntervalOptions:
    """The intervals of `pwaopt predict`."""

    interval: Annotated[
        str | None, described("prediction|mean", "Add low and high: for a new row, or the mean.")
    ] = None
    total: Annotated[bool, flag("sum", "Give only the rows' total, with its interval.")] = False
    level: Annotated[float, Option(help="The coverage of intervals.")] = 0.95
