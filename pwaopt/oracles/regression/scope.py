"""The options that the specialised searches know. Any other sends a problem to a general route."""

from dataclasses import fields

import numpy as np

from pwaopt.core.regression.problem import ERMProblem

_COMMON = {
    *("X", "y", "n_modes", "loss", "quantile", "sample_weight", "feature_names"),
    *("partition", "degree", "rule", "split_on", "regress_on", "min_size", "continuous", "margin"),
    *("coef_bound", "ridge", "slope_bounds", "monotone", "shared"),
}


def has_only_common_options(problem: ERMProblem, *also: str) -> bool:
    known = {*_COMMON, *also}
    others = [(getattr(problem, f.name), f.default) for f in fields(problem) if f.name not in known]
    is_known = problem.partition in ("argmax", "tournament")
    return is_known and all(
        value is default or (np.isscalar(value) and value == default) for value, default in others
    )
