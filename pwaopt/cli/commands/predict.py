"""`pwaopt predict`."""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from pwaopt.cli import options, output
from pwaopt.files.atomic import check_writable, write_text


@options.reads_tables
def command(
    model: Annotated[Path, Argument(help="A model file, from fit --out.")],
    data: options.Data,
    trajectory: options.Trajectory = None,
    time: options.Time = None,
    out: options.Out = None,
    json: options.Json = False,
    drop_missing: options.DropMissing = False,
    **reading: Any,
) -> None:
    """Predictions and modes as CSV, a line for each row. Columns are matched by name."""
    import numpy as np

    from pwaopt.core.function import PWAFunction
    from pwaopt.estimators.encoding import Column, encode
    from pwaopt.estimators.identification.arx import ARXModel
    from pwaopt.estimators.identification.lags import column_names
    from pwaopt.files.store import load
    from pwaopt.files.tables import ROW, read_table
    from pwaopt.files.tables.series import read_series
    from pwaopt.files.text import naming

    check_writable(out, inputs=(model, data))
    output.check_csv(out)
    loaded = load(model, "model", "arx", "function")
    if isinstance(loaded, ARXModel):
        function, targets, inputs = loaded.function, loaded.output_names, loaded.input_names
        table = read_table(data, [*targets, *inputs], **reading)
        series = read_series(
            table,
            targets,
            inputs,
            forecast=True,
            trajectory=trajectory,
            time=time,
            drop_missing=drop_missing,
        )
        rows, places = series.known_rows(loaded.lags)
    else:
        if isinstance(loaded, PWAFunction):
            function, targets = loaded, column_names(None, loaded.pieces.shape[1], "y")
            names = loaded.feature_names or [f"x{j}" for j in range(loaded.n_features)]
            columns = tuple(map(Column, names))
        else:
            function, targets, columns = loaded.function, loaded.targets, loaded.columns
        needed = [column.name for column in columns]
        labels = [column.name for column in columns if column.kind == "category"]
        table = read_table(data, needed, **reading)
        frame = table.frame(needed, drop_missing=drop_missing, labels=labels)
        if ROW in needed and ROW not in table.names:
            output.note("The model uses the row number, which counts from 1 in this table too.")
        with naming(data):
            rows, places = encode(columns, frame), table.cells.index.get_indexer(frame.index)

    # A row without a prediction keeps its line, so that the output aligns with the table.
    modes = np.ma.array(np.zeros(len(table.cells), dtype=np.int64), mask=True)
    values = np.ma.array(np.zeros((len(modes), len(targets))), mask=True)
    modes[places] = found = function.partition.modes(rows)
    values[places] = function.values(rows, found)
    if out or not json:
        text = _as_csv(targets, values, modes)
        write_text(out, text) if out else sys.stdout.write(text)
    if json:
        output.print_json(
            {"predictions": values[:, 0] if function.flat else values, "modes": modes}
        )


def _as_csv(targets: tuple[str, ...], values: Any, modes: Any) -> str:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = ["prediction"] if len(targets) == 1 else [f"prediction_{name}" for name in targets]
    header, body = io.StringIO(), io.BytesIO()
    csv.writer(header, lineterminator="\n").writerow([*names, "mode"])
    columns = [pa.array(column.data, mask=column.mask) for column in (*values.T, modes)]
    options = arrow_csv.WriteOptions(include_header=False)
    arrow_csv.write_csv(pa.table(columns, names=[*names, "mode"]), body, options)
    return header.getvalue() + body.getvalue().decode()
