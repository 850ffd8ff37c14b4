"""CPU seconds to prove the best tree, and the best two modes on any two columns, on real tables.

Pieces use all columns. Each mode has at least three rows for each coefficient, except in the
section `any_size`. Limits are the defaults, so "open" is a proof that was dropped or ran out.
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bench.harness import main, print_table, timed
from bench.real_data import narrow_tables, wide_tables
from pwaopt import ERMProblem, solve
from pwaopt.core.planted import planted
from pwaopt.numerics.arrays import Floats

SMALL = {
    "2 columns": {"n_modes": 2, "max_split_columns": 2},
    "3 boxes": {"n_modes": 3, "partition": "tree"},
}
CLASSES = SMALL | {"4 boxes": {"n_modes": 4, "partition": "tree"}}


def prove(
    tables: Iterable[tuple[str, Floats, Floats]],
    classes: Mapping[str, Mapping[str, Any]],
    rows_per_coefficient: int = 3,
) -> None:
    first = planted(100, 3, 3, seed=0)
    for options in classes.values():
        solve(ERMProblem(first.x, first.y, **options))  # loads the kernels

    def lines() -> Iterator[list[str]]:
        for name, X, y in tables:
            line, least = (
                [name, f"{len(X)} × {X.shape[1]}"],
                rows_per_coefficient * (X.shape[1] + 1),
            )
            for options in classes.values():
                seconds, result = timed(solve, ERMProblem(X, y, min_size=least or 1, **options))
                line.append(f"{seconds:.2f}" + " (open)" * (result.status != "optimal"))
            yield line

    print_table(["table", "size", *classes], lines())


def wide(_: argparse.Namespace) -> None:
    prove(wide_tables(), CLASSES)


def narrow(_: argparse.Namespace) -> None:
    prove(narrow_tables(), CLASSES)


def any_size(_: argparse.Namespace) -> None:
    prove([*wide_tables(), *narrow_tables()], SMALL, 0)


if __name__ == "__main__":
    main({"wide": wide, "narrow": narrow, "any_size": any_size}, __doc__)
