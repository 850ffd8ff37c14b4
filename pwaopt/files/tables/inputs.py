"""The columns of a table that are inputs unless the user names some."""

import logging
from collections.abc import Collection

import pandas as pd

from pwaopt.estimators.encoding import is_identifier
from pwaopt.files.tables import Table

_log = logging.getLogger("pwaopt")


def usable_inputs(table: Table, taken: Collection[str], labels: Collection[str] = ()) -> list[str]:
    """All but the `taken`, the empty ones, and names and remarks. `labels` are categories."""
    usable = []
    for name in (name for name in table.names if name not in taken):
        values = table.column(name, label=name in labels)
        is_text = isinstance(values.dtype, pd.CategoricalDtype) and name not in labels
        if values.isna().all():
            _log.info(f"Column {name!r} is empty, and is left out.")
        elif is_text and (is_identifier(values) or values.nunique() == 1):
            _log.info(f"Column {name!r} holds names or remarks, and is left out.")
        else:
            usable.append(name)
    return usable
