"""How to read a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pwaopt.cli.options import described

if TYPE_CHECKING:
    from pwaopt.files.tables import Table


@dataclass
class ReadingOptions:
    """The options of `read_table`, under the same names."""

    sheet: Annotated[str | None, described("NAME", "The sheet of a workbook.")] = None
    header: Annotated[
        int | None, described("ROW", "The row that names the columns, from 1; 0 if none does.")
    ] = None
    names: Annotated[
        str | None, described("A,B", "Names for the columns, in place of the file's.")
    ] = None
    skip_rows: Annotated[
        str | None, described("1-3,7,90-", "The numbers of rows to leave out.")
    ] = None
    missing: Annotated[str | None, described("M,-9999", "Marks and codes for a missing value.")] = (
        None
    )
    keep: Annotated[
        str | None, described("9999", "Numbers that look like such codes, but were measured.")
    ] = None
    flags: Annotated[str | None, described("*,b", "Marks beside numbers to ignore.")] = None
    decimal: Annotated[str | None, described("point|comma", "If numbers are ambiguous.")] = None
    date_order: Annotated[str | None, described("dmy|mdy", "If dates are ambiguous.")] = None
    encoding: Annotated[
        str | None, described("NAME", "If not UTF-8, UTF-16 or Western Windows: cp1251, gbk, ...")
    ] = None

    def read(self, path: Path, wanted: Sequence[str] = ()) -> "Table":
        from pwaopt.files.tables import read_table

        return read_table(path, wanted, **vars(self))
