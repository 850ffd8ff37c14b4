"""The report's figures as files: a PDF for each, and a CSV of its points."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pwaopt.benchmark.charts import Chart, pdf
from pwaopt.benchmark.page import Panel
from pwaopt.benchmark.results import FIGURES, write_table
from pwaopt.files.atomic import replacing

_COLUMNS = ("x_axis", "y_axis", "series", "line", "x", "y", "low", "high")
# Only files with such names are ever replaced or removed.
_OURS = re.compile(r"(complexity|rates|regret|effects|warm|offline)-\d\d-[a-z0-9-]*\.(pdf|csv)")


class Figures:
    """The folder of figures, which holds those of the latest report."""

    def __init__(self, results: Path) -> None:
        self.folder = results / FIGURES
        self.written: set[str] = set()

    def write(self, anchor: str, number: int, panel: Panel, charts: Sequence[Chart]) -> str:
        """Returns the files' path from the results, without the suffix."""
        words = "-".join(re.findall("[a-z0-9]+", panel.title.partition(", against")[0].lower()))
        name = f"{anchor}-{number:02}-{words[:60]}"
        self.folder.mkdir(exist_ok=True)
        with replacing(self.folder / f"{name}.pdf") as path:
            path.write_bytes(pdf(charts, panel.title, panel.legend))
        write_table(self.folder / f"{name}.csv", _COLUMNS, _points(panel, charts))
        self.written.add(name)
        return f"{FIGURES}/{name}"

    def remove_stale(self) -> None:
        for path in self.folder.glob("*"):
            if _OURS.fullmatch(path.name) and path.stem not in self.written:
                path.unlink()


def _points(panel: Panel, charts: Sequence[Chart]) -> Iterator[dict[str, Any]]:
    for chart in charts:
        for line in chart.lines:
            kind = {"dashed": "theorem", "points": "fitted"}.get(line.look, "measured")
            head = chart.x_label, chart.y_label, panel.legend[line.colour], kind
            for point in zip(line.x, line.y, *(line.band or ()), strict=True):
                yield dict(zip(_COLUMNS, (*head, *map(float, point)), strict=False))
