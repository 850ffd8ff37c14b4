"""Which columns of a table a fit uses, and for what."""

from dataclasses import dataclass
from typing import Annotated

from pwaopt.cli.options import described


@dataclass
class ColumnOptions:
    """The user's text. `cli.fitting.datasets` finds the columns that it names."""

    target: Annotated[str, described("Y", "The column to predict, or several: a,b.")]
    features: Annotated[str | None, described("A,B", "The inputs. Default: all others.")] = None
    split_on: Annotated[
        str | None, described("A,B|auto", "What regions use; auto finds the best single column.")
    ] = None
    regress_on: Annotated[str | None, described("A,B|none", "What pieces use.")] = None
    categorical: Annotated[str | None, described("A,B", "Numbers that are only codes.")] = None
    absorb: Annotated[str | None, described("G", "Labels of groups with fixed effects.")] = None
    weights: Annotated[str | None, described("W", "A column of row weights.")] = None
    exposure: Annotated[
        str | None, described("E", "A column of times (poisson loss) or of trials (logistic).")
    ] = None
