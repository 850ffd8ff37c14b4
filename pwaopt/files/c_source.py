"""A fitted model or a system as one C file, which needs no library, heap or state."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition, matches, monomials
from pwaopt.core.system import PWASystem
from pwaopt.core.tree import TreePartition
from pwaopt.estimators.encoding import MISSING, Column
from pwaopt.estimators.identification.arx import ARXModel
from pwaopt.estimators.record import ModelRecord
from pwaopt.numerics.arrays import Floats

Lines = Iterator[str]

_INVERSE_LINKS = {"log": "exp({})", "logit": "1.0 / (1.0 + exp(-{}))"}


def c_source(value: Any, name: str = "model") -> str:
    """Write a model or a system as C99 source.

    A model becomes ``int NAME_predict(const double *x, double *y)``, and a system
    ``int NAME_step(const double *x, const double *u, double *next)``. Both return the mode. The
    comment at the top of the source lists the entries of each array.

    Parameters
    ----------
    value : fitted model, lag model, PWAFunction or PWASystem
        What to write, such as ``regressor.model_``.
    name : str, default "model"
        The start of the function's name.

    Returns
    -------
    str

    Examples
    --------
    >>> system = PWASystem([[[0.5]]], [[[2.0]]], [[1.0]], [[0, 0, 0]])
    >>> "next[0] = 0.5 * t[0] + 2.0 * t[1] + 1.0;" in c_source(system, "tank")
    True
    """
    name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", name, flags=re.ASCII))
    if isinstance(value, PWASystem):
        lines = _system(value, name)
    elif isinstance(value, ModelRecord):
        link = "log" if value.log_target else value.link.link_name if value.link else None
        lines = _model(value.function, name, value.columns, value.targets, link)
    elif isinstance(value, ARXModel):
        regressors = map(Column, value.lags.names(value.output_names, value.input_names))
        lines = _model(value.function, name, list(regressors), value.output_names)
    elif isinstance(value, PWAFunction):
        inputs = value.feature_names or [f"x{j}" for j in range(value.n_features)]
        outputs = [f"y{o}" for o in range(value.pieces.shape[1])]
        lines = _model(value, name, list(map(Column, inputs)), outputs)
    else:
        raise InputError(f"only a model or a system can be C, not a {type(value).__name__}")
    return "\n".join(lines) + "\n"


def _system(system: PWASystem, name: str) -> Lines:
    m, d = system.n_states, system.n_inputs
    regions = Partition(system.guards, tuple(range(m + d)), np.zeros(m + d))
    pieces = np.dstack([system.A, system.B, system.c])
    function = PWAFunction(regions, pieces, regions.columns, regions.origin, m + d)
    terms = [*(f"x[{i}]" for i in range(m)), *(f"u[{i}]" for i in range(d))]
    yield "/* One step of a piecewise-affine system, written by pwaopt. It returns the mode."
    yield f" * x and next have {m} entries, and may be the same array. u has {d}. */"
    yield f"int {name}_step(const double *x, const double *u, double *next)"
    yield from _block(
        [*["(void)u;"] * (not d), *_evaluation(function, terms, "next"), "return mode;"]
    )


def _model(
    function: PWAFunction,
    name: str,
    columns: Sequence[Column],
    targets: Sequence[str],
    link: str | None = None,
) -> Lines:
    used = [column for column in columns if not column.is_ignored]
    if link or any(column.log for column in used):
        yield "#include <math.h>\n"
    yield "/* A piecewise-affine model, written by pwaopt. It returns the mode, or -1 with y"
    yield " * unchanged if an input is one that the model cannot take."
    yield from (f" * x[{j}]: {_described(column)}" for j, column in enumerate(used))
    yield from (f" * y[{o}]: {_quoted(target)}" for o, target in enumerate(targets))
    yield " */"
    yield f"int {name}_predict(const double *x, double *y)"
    encoded = [_encoding(column, j) for j, column in enumerate(used)]
    body = [line for checks, _ in encoded for line in checks] or ["(void)x;"]
    body += _evaluation(function, [term for _, terms in encoded for term in terms], "y")
    if link:
        body += [f"y[{o}] = {_INVERSE_LINKS[link].format(f'y[{o}]')};" for o in range(len(targets))]
    yield from _block([*body, "return mode;"])


def _described(column: Column) -> str:
    text = _quoted(column.name) + (f", in {_quoted(column.unit)}" if column.unit else "")
    if column.kind == "date":
        text += ", in seconds since 1970"
    text += "".join(f"\n *     {i} for {_quoted(level)}" for i, level in enumerate(column.levels))
    return text + ("" if column.fill is None else "\n *     NaN if it is missing")


def _quoted(text: str) -> str:
    """A user's name, which must neither end the comment nor form a trigraph."""
    return re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", r" \g<0>", json.dumps(text))


def _encoding(column: Column, j: int) -> tuple[list[str], list[str]]:
    """The checks of input j, and an expression for each of its terms, as in `encode`."""
    x, levels = f"x[{j}]", column.levels
    is_missing = f"{x} != {x}"
    if column.kind == "group":
        return [], [x]
    if column.kind == "category":
        is_known = f"({x} >= 0 && {x} < {len(levels)} && {x} == (int){x})"
        if column.fill is None:
            return [f"if (!{is_known}) return -1;"], [f"{x} == {i}" for i in range(1, len(levels))]
        other = levels.index(str(column.fill))
        absent = levels.index(MISSING) if MISSING in levels else other
        level = f"({is_known} ? (int){x} : {is_missing} ? {absent} : {other})"
        return [], [f"{level} == {i}" for i in range(1, len(levels))]
    checks = [f"if ({is_missing}) return -1;"] * (column.fill is None)
    checks += [f"if ({x} <= 0) return -1;"] * column.log
    number = x if column.fill is None else f"{is_missing} ? {float(column.fill)!r} : {x}"
    return checks, [
        f"log({number})" if column.log else number,
        *[is_missing] * column.marks_missing,
    ]


def _evaluation(function: PWAFunction, terms: list[str], output: str) -> Lines:
    """Set `mode` and the outputs. The arithmetic is that of `predict`, about the same origins."""
    yield "const double t[] = {"
    yield from (f"    {term}," for term in terms or ["0.0"])
    yield from ("};", "int mode = 0;", "(void)t;")
    yield from _mode(function.partition)
    regressors = _centred(function.regress_on, function.origin)
    yield "switch (mode) {"
    for mode, piece in enumerate(function.pieces):
        yield f"case {mode}:"
        yield from (
            f"    {output}[{o}] = {_affine(row, regressors)};" for o, row in enumerate(piece)
        )
        yield "    break;"
    yield "}"
    if (effects := function.effects) is not None:
        for code, effect in zip(effects.codes.tolist(), effects.values.tolist(), strict=True):
            yield f"if (t[{effects.column}] == {code!r}) {output}[0] += {effect!r};"


def _mode(partition: Partition) -> Lines:
    if isinstance(partition, TreePartition):
        for mode, column, threshold, above in partition.splits:
            yield f"if (mode == {mode} && t[{column}] > {threshold!r}) mode = {above};"
        return
    if partition.n_modes == 1:
        return
    centred = _centred(partition.columns, partition.origin)
    products = monomials(len(centred), partition.degree)
    terms = [" * ".join(centred[j] for j in product) for product in products]
    terms = [f"({term})" if " * " in term else term for term in terms]
    scores = [_affine(weights, terms) for weights in partition.weights]
    if partition.kind == "tournament":
        yield from _array("lead", scores)
        if partition.rule is not None:
            yield f"static const unsigned char rule[] = {{{', '.join(map(str, partition.rule))}}};"
            outcome = " + ".join(f"{1 << p} * (lead[{p}] < 0)" for p in range(len(scores)))
            yield f"mode = rule[{outcome}];"
            return
        scores = [_wins(mode, partition.n_modes) for mode in range(partition.n_modes)]
    yield from _array("score", scores)
    yield f"for (int k = 1; k < {len(scores)}; k++)"
    yield "    if (score[k] > score[mode]) mode = k;"


def _wins(mode: int, n_modes: int) -> str:
    """A tied match is a win for both."""
    played = ((p, pair) for p, pair in enumerate(matches(n_modes)) if mode in pair)
    return " + ".join(f"(lead[{p}] {'>=' if mode == low else '<='} 0)" for p, (low, _) in played)


def _centred(columns: Sequence[int], origin: Floats) -> list[str]:
    shifts = zip(columns, origin.tolist(), strict=True)
    return [f"(t[{j}] - {at!r})".replace("- -", "+ ") if at else f"t[{j}]" for j, at in shifts]


def _affine(coefficients: Floats, terms: Sequence[str]) -> str:
    *slopes, intercept = coefficients.tolist()
    products = [f"{slope!r} * {term}" for slope, term in zip(slopes, terms, strict=True) if slope]
    return " + ".join([*products, repr(intercept)]).replace("+ -", "- ")


def _array(name: str, entries: Iterable[str]) -> list[str]:
    return [f"const double {name}[] = {{", *(f"    {entry}," for entry in entries), "};"]


def _block(lines: Iterable[str]) -> list[str]:
    return ["{", *(f"    {line}" for line in lines), "}"]
