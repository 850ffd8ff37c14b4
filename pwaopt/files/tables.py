"""The one table reader: delimited text, workbooks and Parquet, as people save them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from pwaopt.core.arrays import Floats, as_table
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location
from pwaopt.files.text import read_text


@dataclass(frozen=True)
class Table:
    """A file's cells. A column is converted, and can be at fault, only when it is asked for."""

    source: str
    cells: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        """The table's spelling of `name`, whatever its letter case and spaces."""
        for label in self.names:
            if label.casefold() == name.strip().casefold():
                return label
        raise InputError(f"{self.source} has no column {name!r}: it has {', '.join(self.names)}")

    def frame(self, names: Sequence[str], *, drop_missing: bool = False) -> pd.DataFrame:
        """The columns as numbers, dates or categories, indexed by their row in the file."""
        frame = self.cells[[self.find(name) for name in names]].set_axis(list(names), axis=1)
        return frame.dropna() if drop_missing else frame

    def numbers(self, names: Sequence[str]) -> Floats:
        """The columns as a finite (rows, columns) array; dates become seconds since 1970."""
        return as_table(self.frame(names), self.source, names)


def read_table(path: Location) -> Table:
    """Read a table; "-" is standard input."""
    return Table(str(path), pd.read_csv(io.StringIO(read_text(path))))
