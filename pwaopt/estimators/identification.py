"""Identifying a PWA system from trajectories, and scoring it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pwaopt.core.arrays import Floats, Ints, check_choice
from pwaopt.core.errors import InputError, SolverError
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression import ERMProblem
from pwaopt.core.result import Result
from pwaopt.core.system import PWASystem
from pwaopt.estimators.lags import ARXModel, LagList, Lags, column_names, paired
from pwaopt.online.dynamics import as_function, as_system
from pwaopt.oracles.options import Options
from pwaopt.oracles.solve import solve

Model = TypeVar("Model", PWASystem, ARXModel)

# A state-space model is a PWARX model of the states with one lag.
STATE_LAGS = Lags((1,), (1,))
STARTS = 4  # of the tuning for a free run


class Score(NamedTuple):
    """`fit` is 100 (1 − ‖error‖ / ‖y − its mean‖). A run that diverges has an infinite `rmse`."""

    rmse: float
    fit: float


class Scores(NamedTuple):
    one_step: Score
    free_run: Score


@dataclass(frozen=True, eq=False)
class Identified(Generic[Model]):
    """A model, the solve behind it, and its scores and mode transitions on the training data.

    With `tune="free_run"`, `result` describes the one-step fit from which the model was tuned.
    """

    model: Model
    result: Result[PWAFunction]
    scores: Scores
    transitions: Any


def identify(
    states: Any, inputs: Any = None, n_modes: int = 2, *, tune: str = "one_step", **options: Any
) -> Identified[PWASystem]:
    """Fit x[t+1] = A x[t] + B u[t] + c in each mode to one trajectory or a list of them.

    The options are `ERMProblem`'s and `solve`'s. Columns are the states, then the inputs.
    """
    if options.get("partition", "argmax") != "argmax" or options.get("degree", 1) != 1:
        raise InputError("a PWASystem has affine argmax regions; identify_arx takes the others")
    first, driven = paired(states, inputs, ("states", "inputs"))[0]
    names = column_names(states, first.shape[1], "x") + column_names(inputs, driven.shape[1], "u")
    _check_tuning(tune, options)
    function, result = _fit(*STATE_LAGS.table(states, inputs), n_modes, names, options)
    system = as_system(function)
    if tune == "free_run":
        start = replace(as_arx(system), function=function)
        system = as_system(_refined(start, states, inputs, n_modes, options).function)
    return Identified(
        system, result, score(system, states, inputs), transitions(system, states, inputs)
    )


def identify_arx(
    y: Any,
    u: Any = None,
    n_modes: int = 2,
    *,
    lags: LagList = 1,
    input_lags: LagList | None = None,
    tune: str = "one_step",
    **options: Any,
) -> Identified[ARXModel]:
    """Fit y[t] to lags of y and u. With `split_on=["y_lag2"]` it is a threshold autoregression."""
    first, driven = paired(y, u)[0]
    chosen = Lags.of(lags, input_lags if driven.shape[1] else [])
    names = column_names(y, first.shape[1], "y"), column_names(u, driven.shape[1], "u")
    _check_tuning(tune, options)
    function, result = _fit(*chosen.table(y, u), n_modes, chosen.names(*names), options)
    model = ARXModel(function, chosen, *names)
    if tune == "free_run":
        model = _refined(model, y, u, n_modes, options)
    return Identified(model, result, score(model, y, u), transitions(model, y, u))


def score(model: PWASystem | ARXModel, y: Any, u: Any = None) -> Scores:
    """Errors one step ahead, and in a free run from the start of each trajectory."""
    arx = as_arx(model)
    X, targets = arx.rows(y, u)
    depth = arx.lags.depth
    runs = [
        arx.simulate(rows, driven, steps=len(rows))[depth:]
        for rows, driven in paired(y, u)
        if len(rows) > depth
    ]
    return Scores(_score(arx.function.predict(X), targets), _score(np.concatenate(runs), targets))


def transitions(model: PWASystem | ARXModel, y: Any, u: Any = None) -> Any:
    """A networkx DiGraph of the modes: nodes have `steps`; edges, `count` and `probability`."""
    arx = as_arx(model)
    lengths = [max(len(rows) - arx.lags.depth, 0) for rows, _ in paired(y, u)]
    return transition_graph(np.split(arx.modes(y, u), np.cumsum(lengths)[:-1]))


def transition_graph(sequences: Sequence[Ints]) -> Any:
    from collections import Counter

    import networkx as nx

    graph = nx.DiGraph()
    visits = Counter(mode for modes in sequences for mode in modes.tolist())
    graph.add_nodes_from((mode, {"steps": steps}) for mode, steps in sorted(visits.items()))
    moves = Counter(move for modes in sequences for move in pairwise(modes.tolist()))
    for (source, target), count in sorted(moves.items()):
        leaving = sum(number for (start, _), number in moves.items() if start == source)
        graph.add_edge(source, target, count=count, probability=count / leaving)
    return graph


def as_arx(model: PWASystem | ARXModel) -> ARXModel:
    if isinstance(model, ARXModel):
        return model
    names = column_names(None, model.n_states, "x"), column_names(None, model.n_inputs, "u")
    return ARXModel(as_function(model), STATE_LAGS, *names)


def _check_tuning(tune: str, options: dict[str, Any]) -> None:
    check_choice(tune, "tune", ("one_step", "free_run"))
    for field in fields(ERMProblem) if tune == "free_run" else ():
        default: Any = field.default
        kept = field.name in ("split_on", "regress_on", "min_size", "feature_names")
        if not kept and not np.array_equal(options.get(field.name, default), default):
            raise InputError(f"tuning for a free run cannot keep to {field.name}")


def _refined(model: ARXModel, y: Any, u: Any, n_modes: int, options: dict[str, Any]) -> ARXModel:
    from pwaopt.estimators.lags_refinement import refined

    # The best one-step fit is often not the best start, so the local search gives a few more.
    table, starts = model.rows(y, u), [model]
    for offset in range(1, STARTS):
        other = options | {
            "method": "local",
            "seed": options.get("seed", 0) + offset,
            "warm_start": None,
        }
        function = _fit(*table, n_modes, model.function.feature_names or (), other)[0]
        if not any(np.array_equal(function.pieces, start.function.pieces) for start in starts):
            starts.append(replace(model, function=function))
    return refined(starts, y, u)


def _fit(
    X: Floats, Y: Floats, n_modes: int, names: Sequence[str], options: dict[str, Any]
) -> tuple[PWAFunction, Result[PWAFunction]]:
    solving = {field.name for field in fields(Options)} | {"warm_start"}
    stating = {name: value for name, value in options.items() if name not in solving}
    if unknown := stating.keys() - {field.name for field in fields(ERMProblem)}:
        raise InputError(f"unknown option {min(unknown)!r}")
    y = Y[:, 0] if Y.shape[1] == 1 else Y
    problem = ERMProblem(X, y, n_modes, **{"feature_names": list(names), **stating})
    result = solve(problem, **{name: options[name] for name in solving & options.keys()})
    if result.solution is None:
        raise SolverError(f"no model was found: {result.message or result.status}")
    return result.solution, result


def _score(predictions: Floats, targets: Floats) -> Score:
    with np.errstate(over="ignore", invalid="ignore"):
        squares = float(((predictions.reshape(targets.shape) - targets) ** 2).sum())
    if not math.isfinite(squares):
        return Score(math.inf, -math.inf)
    spread = float(((targets - targets.mean(axis=0)) ** 2).sum())
    fit = 100 * (1 - math.sqrt(squares / spread)) if spread else math.nan
    return Score(math.sqrt(squares / targets.size), fit)
