"""Validation of a regression problem: each error names the option at fault."""

from collections.abc import Mapping

import numpy as np

from pwaopt.core.arrays import check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.partition import KINDS
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.segments import is_slope_range
from pwaopt.core.regression.statement import ProblemStatement

MAX_MODES = 60
MAX_TOURNAMENT_MODES = 6
MAX_TERMS = 500
MAX_CELLS = 200_000_000
# Squares of larger values overflow.
MAX_MAGNITUDE = 1e100
# Under a stronger pull, the rounding of a slope would show in the objective.
MAX_SHRINKAGE = 1e12


def check_options(problem: ProblemStatement) -> None:
    """Each option on its own."""
    check_choice(problem.partition, "partition", KINDS)
    most = MAX_TOURNAMENT_MODES if problem.partition == "tournament" else MAX_MODES
    check_count(problem.n_modes, "n_modes", most=most)
    check_count(problem.degree, "degree", most=MAX_TERMS)
    check_choice(problem.continuous, "continuous", (False, True, "convex", "concave"))
    if not (isinstance(problem.min_size, float) and 0 < problem.min_size < 1):
        check_count(problem.min_size, "min_size (unless a share below 1)")
    for name in ("coef_bound", "margin", "separation"):
        if getattr(problem, name) is not None:
            check_amount(getattr(problem, name), name, positive=True)
    if problem.max_split_columns is not None:
        check_count(problem.max_split_columns, "max_split_columns")
    check_amount(problem.ridge, "ridge")
    strengths = problem.shrinkage
    for strength in strengths.values() if isinstance(strengths, Mapping) else [strengths]:
        check_amount(strength, "shrinkage")
        if strength > MAX_SHRINKAGE:
            raise InputError(f"shrinkage must be at most {MAX_SHRINKAGE:.0e}, not {strength:g}")
    _check_slope_options(problem)
    if problem.feature_names is not None and len(problem.feature_names) != problem.X.shape[1]:
        raise InputError(f"feature_names must name the {problem.X.shape[1]} columns of X")
    if not problem.targets.shape[1]:
        raise InputError("y has no columns")
    weights = problem.weights
    if weights.shape != (len(problem.X),):
        raise InputError(f"sample_weight must have shape ({len(problem.X)},), not {weights.shape}")
    if (weights < 0).any() or (len(weights) and not weights.any()):
        raise InputError("sample_weight must not be negative, nor all zero")


def check_size(problem: ProblemStatement) -> None:
    rows, needed = len(problem.X), max(problem.min_rows, 1)
    if rows < needed and not (rows == 0 and problem.perturbation is not None):
        raise InputError(f"too few rows: {needed} needed, {rows} present")
    widths = {"boundary terms": problem.n_terms, "regressors": len(problem.regress_columns)}
    for name, width in widths.items():
        if width > MAX_TERMS:
            raise InputError(f"the problem has {width} {name}, above the limit of {MAX_TERMS}")
    if (cells := rows * (sum(widths.values()) + problem.n_modes)) > MAX_CELLS:
        raise InputError(
            f"rows × (terms + regressors + modes) is {cells:,}, above the limit of {MAX_CELLS:,}"
        )
    for name, limit in (("X", MAX_MAGNITUDE ** (1 / problem.degree)), ("y", MAX_MAGNITUDE)):
        if np.abs(getattr(problem, name)).max(initial=0) > limit:
            raise InputError(f"{name} has values beyond ±{limit:.0e}: rescale it")


def check_rules(problem: ProblemStatement) -> None:
    """Options that need, or exclude, one another."""
    loss = problem.loss_function
    own_loss = not loss.has_fit
    plain_regions = problem.partition == "argmax" and problem.degree == 1
    split = set(problem.split_columns)
    ordered = any(problem.regress_columns[j] in split for j in problem.directions)
    rules = {
        "slope_bounds, monotone and coef_bound leave no room for a slope": (
            (problem.lower > problem.upper).any()
        ),
        "a perturbation or a loss of your own needs bounded parameters: give coef_bound": (
            (problem.perturbation is not None or own_loss) and not np.isfinite(problem.upper[-1])
        ),
        "rule needs partition='tournament'": problem.rule and problem.partition != "tournament",
        "rule must return a mode, from 0 to n_modes - 1": (
            not set(problem.rule_table or ()) <= set(range(problem.n_modes))
        ),
        "separation needs partition='argmax'": problem.separation and problem.partition != "argmax",
        "partition='tree' cuts single columns, so it excludes a degree, margin or perturbation": (
            problem.partition == "tree"
            and (problem.degree > 1 or problem.margin or problem.perturbation)
        ),
        "partition='tree' needs the same loss in every mode": (
            problem.partition == "tree" and loss.differs_by_mode
        ),
        "max_split_columns excludes a separation or perturbation": (
            problem.chooses_columns and (problem.separation or problem.perturbation)
        ),
        "max_split_columns excludes continuous: name the columns with split_on": (
            problem.chooses_columns and problem.continuous
        ),
        "shrinkage needs squared, absolute or quantile loss (or logistic or poisson), and a row": (
            problem.is_shrunk and not ((loss.is_residual or loss.has_link) and len(problem.X))
        ),
        f"shrink_to excludes {loss.name} loss, which shrinks slopes to 0": (
            problem.shrink_to is not None and loss.has_link
        ),
        "separation needs a column to split on": problem.separation and not split,
        "separation cannot exceed 2, since boundaries have max-norm 1": (
            (problem.separation or 0) > 2
        ),
        f"loss {loss.name!r} needs constant pieces": loss.predicts_signs
        and problem.regress_columns,
        "continuous needs affine argmax regions, on columns that the pieces regress on": (
            problem.continuous and not (plain_regions and split <= set(problem.regress_columns))
        ),
        f"continuous excludes {loss.name} loss": (
            problem.continuous and not (loss.is_residual or loss.has_link)
        ),
        f"a perturbation excludes {loss.name} loss": problem.perturbation and loss.has_link,
        "continuous excludes a margin, separation or perturbation": (
            problem.continuous and (problem.margin or problem.separation or problem.perturbation)
        ),
        "continuous needs a single output": problem.continuous and problem.targets.shape[1] > 1,
        "a tree can jump back at a cut, so it cannot be monotone in a split column: "
        "slope_bounds limits the slopes alone": ordered and problem.partition == "tree",
        "monotone in a split column needs continuous=True, or the fit could jump back: "
        "slope_bounds limits the slopes alone": ordered and not problem.continuous,
    }
    for message, broken in rules.items():
        if broken:
            raise InputError(message)
    loss.check_targets(problem.targets)
    _check_perturbation(problem)
    if problem.is_segmented:
        _check_segments(problem)


def _check_segments(problem: ProblemStatement) -> None:
    segments, loss, split = problem.segments, problem.loss_function, problem.split_columns
    given = {"flat or piece_slopes": segments.slopes, "absorb": problem.absorbed}
    given |= {"knots": tuple(segments.knots), "through": tuple(segments.values)}
    name = next(name for name, value in given.items() if value)
    if len(split) != 1 or problem.partition != "argmax" or problem.degree > 1:
        raise InputError(f"{name} needs argmax regions on one column: name it with split_on")
    if problem.n_modes < (least := segments.least_modes):
        raise InputError(f"these knots and numbered pieces need n_modes of at least {least}")
    x, (lower, upper) = problem.X[:, split[0]], segments.slope_box(problem.n_modes)
    if is_sloped := split[0] in problem.regress_columns:
        j = problem.regress_columns.index(split[0])
        lower, upper = lower.clip(min=problem.lower[j]), upper.clip(max=problem.upper[j])
    rules = {
        f"{name} excludes a margin, separation, perturbation or shrinkage": (
            problem.margin or problem.separation or problem.perturbation or problem.is_shrunk
        ),
        f"{name} excludes {loss.name} loss": not loss.has_fit or loss.predicts_signs,
        f"{name} needs a single output": problem.targets.shape[1] > 1,
        "flat and piece_slopes need pieces that regress on the split column": (
            segments.slopes and not is_sloped
        ),
        "flat, piece_slopes and the other limits leave no room for a slope": (lower > upper).any(),
        "each of the knots needs rows on both sides of it": len(x)
        and not ((x.min() <= segments.knots) & (segments.knots < x.max())).all(),
        f"through excludes {loss.name} loss": len(segments.points) and not loss.is_residual,
        "absorb takes one column": len(problem.absorbed) > 1,
        "absorb needs squared loss": problem.absorbed and not loss.is_least_squares,
        "absorb excludes through and coef_bound, since each group has its own level": (
            problem.absorbed and (len(segments.points) or problem.coef_bound)
        ),
        "the absorbed column cannot be in split_on or regress_on": (
            set(problem.absorbed) & {*split, *problem.regress_columns}
        ),
    }
    for message in (message for message, broken in rules.items() if broken):
        raise InputError(message)


def _check_slope_options(problem: ProblemStatement) -> None:
    if not isinstance(problem.shrink_to, Mapping | None):
        raise InputError("shrink_to must be a mapping from columns to slopes")
    for name in ("slope_bounds", "monotone"):
        if not isinstance(getattr(problem, name) or {}, Mapping):
            raise InputError(f"{name} must be a mapping from columns")
    for direction in (problem.monotone or {}).values():
        check_choice(direction, "monotone direction", (1, -1))
    for column, pair in (problem.slope_bounds or {}).items():
        if not is_slope_range(pair):
            raise InputError(f"slope_bounds[{column!r}] must be (low, high), numbers or None")


def _check_perturbation(problem: ProblemStatement) -> None:
    term = problem.perturbation
    expected: tuple[object, ...]
    if isinstance(term, Linear):
        found, expected = (term.pieces.shape, term.boundaries.shape), problem.parameter_shapes
    elif isinstance(term, Anchors):
        found = (term.points.shape, term.weights.shape)
        expected = tuple((len(term.points), width) for width in problem.data_shape)
    elif term is None:
        return
    else:
        raise InputError("perturbation must be a Linear or an Anchors")
    if found != expected:
        raise InputError(f"the perturbation has shapes {found}, but the problem needs {expected}")
