"""The last step of method "local", for data on which its quick moves often miss a few per cent."""

from pwaopt.oracles.options import IS_BRIEF
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.geometric.search import GeometricSearch
from pwaopt.oracles.regression.heuristics.local import LocalSearch

# With more boundary weights or rows than this, a short dive sees too little of the tree.
_MOST_WEIGHTS, _MOST_ROWS = 8, 10_000
_AFTER_DIVE, _WITHOUT_DIVE = 0.4, 0.55


def search_thoroughly(context: Context) -> None:
    """Dive through the geometric search's tree as a heuristic, and anneal if that did not end."""
    problem, local = context.problem, LocalSearch(context)
    if IS_BRIEF.get() or local.doubtful_fit() is None:
        return
    weights = (problem.n_modes - 1) * (problem.n_terms + 1)
    if weights > _MOST_WEIGHTS or len(problem.X) > _MOST_ROWS:
        local.anneal(_WITHOUT_DIVE)
    elif not GeometricSearch(context, id).dive():
        local.anneal(_AFTER_DIVE)
