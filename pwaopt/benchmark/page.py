"""The parts of which the report is made. All their text is escaped when the page is written."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from pwaopt.benchmark.charts import Chart
from pwaopt.benchmark.results import Row

Key = TypeVar("Key", bound=Hashable)


class PageTable(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Panel(NamedTuple):
    """`legend[i]` names the lines of colour i. `draw` gives the charts, when they are wanted."""

    title: str
    legend: Sequence[str]
    draw: Callable[[], list[Chart]]
    wide: bool = False


class Section(NamedTuple):
    anchor: str
    title: str
    text: str
    tables: Sequence[PageTable] = ()
    panels: Sequence[Panel] = ()


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    """Groups in the order of their first rows."""
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def mean(rows: Sequence[Row], name: str) -> float:
    return float(sum(row[name] for row in rows) / len(rows))


def figure(value: Any) -> str:
    """A cell's text."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, float):
        return str(value)
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
