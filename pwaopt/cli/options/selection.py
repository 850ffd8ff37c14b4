"""How many modes a fit has, and how that is chosen."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from pwaopt.cli.options import described, flag


@dataclass
class SelectionOptions:
    """A field reaches `fit` under its own name, unless `keywords` translates it."""

    modes: Annotated[str, described("K|auto", "At most this many modes. auto chooses.")] = "auto"
    min_size: Annotated[
        float | None, described("N", "Rows in a mode, or a share. Default: 3 for each coefficient.")
    ] = None
    criterion: Annotated[
        str | None,
        described("bic|cv|blocked-cv", "How auto chooses. Default: bic, if the loss has one."),
    ] = None
    max_modes: Annotated[int, Option(help="The most modes that auto tries.")] = 12
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5
    search_split: Annotated[bool, flag("search-split", "Split on the best one of --split-on.")] = (
        False
    )

    def keywords(self) -> dict[str, Any]:
        keywords, size = dict(vars(self)), self.min_size
        modes = keywords.pop("modes")
        keywords["n_modes"] = int(modes) if modes.isdecimal() else modes
        keywords["min_size"] = int(size) if size is not None and size.is_integer() else size
        return keywords
