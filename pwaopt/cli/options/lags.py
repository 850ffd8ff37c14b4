"""Reading a table as a time series."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pwaopt.cli.options import described, names
from pwaopt.core.errors import InputError

if TYPE_CHECKING:
    from pwaopt.estimators.identification.lags import Lags


@dataclass
class OrderOptions:
    """The options of `read_series` that put rows into runs, under the same names."""

    trajectory: Annotated[str | None, described("ID", "A column that labels separate runs.")] = None
    time: Annotated[
        str | None, described("NAME|row", "The column that orders the rows, for lags.")
    ] = None

    @property
    def given(self) -> bool:
        return any(vars(self).values())


@dataclass(kw_only=True)
class LagOptions:
    """Which past values are inputs."""

    lags: Annotated[str | None, described("N|1,12", "Regress on the past.")] = None
    input_lags: Annotated[
        str | None, described("N|0,1", "The inputs' lags; 0 is the present. Default: --lags.")
    ] = None
    order: OrderOptions

    def parsed(self) -> "Lags | None":
        from pwaopt.estimators.identification.lags import Lags

        if self.lags is None and self.input_lags is None:
            return None
        own = _lag_list(self.lags or "0", "--lags")
        if self.input_lags is None:
            return Lags.of(own)
        return Lags.of(own, _lag_list(self.input_lags, "--input-lags") or [0])


def _lag_list(text: str, option: str) -> int | list[int]:
    """ "2" is lags 1 and 2; "1,12" is those two, and "12," that one."""
    try:
        return [int(lag) for lag in names(text) or []] if "," in text else int(text)
    except ValueError:
        raise InputError(f"{option} must be a count or a list such as 1,12, not {text!r}") from None
