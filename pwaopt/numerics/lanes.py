"""Sixteen numbers that a kernel computes with at once, in the processor's vector registers.

Numba vectorises only long, simple loops, and a node of a search has many short ones. A `Lanes`
value supports + − * / with another or with a float. A *mask* is an integer whose bit i stands for
lane i. Each function's Python body says what it means, and the code below it is what LLVM gets.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from pwaopt.numerics.arrays import Floats, Ints

LANES = 16
Lanes = Floats
Function = TypeVar("Function", bound=Callable[..., Any])

_BITS = 1 << np.arange(LANES)
_INT, _SHORT = ir.IntType(64), ir.IntType(32)
_VECTOR, _FLAGS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(1), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType("lanes")


def _compiled_as(returns: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Let kernels call a function, for which `emit(builder, *arguments)` writes the code.

    Floats arrive in every lane, and an array as a function from an index to a pointer.
    """

    def register(function: Function) -> Function:
        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            return returns

        type_callable(function)(lambda _: typer)
        lower_builtin(function, types.VarArg(types.Any))(_lowering(emit))
        return function

    return register


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_argument(context, builder, *pair) for pair in pairs))

    return lower


def _argument(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Float):
        return _repeat(builder, value)
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)

    def pointer(*index: Any) -> Any:
        last = [*index[:-1], builder.add(index[-1], _INT(LANES - 1))]
        checked = bool(context.enable_boundscheck)
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=checked)
        first = cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=checked)
        vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
        return builder.bitcast(first, vector.as_pointer())

    return pointer


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(empty, value, _SHORT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_SHORT, LANES)(None))


def _call(builder: Any, name: str, returns: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), values, **options
    )


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _INT)


def _holding(builder: Any, sets: Any, start: Any, bits: Any) -> Any:
    wanted = _repeat(builder, bits)
    held = builder.and_(builder.load(sets(start), align=8), wanted)
    return _mask(builder, builder.icmp_signed("==", held, wanted))


def _select(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _FLAGS), a, b)


def _total(builder: Any, a: Any) -> Any:
    zero, name = ir.DoubleType()(-0.0), f"llvm.vector.reduce.fadd.v{LANES}f64"
    return _call(builder, name, zero.type, zero, a, fastmath=("reassoc",))


def _highest_bit(builder: Any, bits: Any) -> Any:
    return builder.sub(_INT(63), builder.ctlz(bits, ir.IntType(1)(0)))


@_compiled_as(_LANES, lambda _, value: value)
def repeat(value: float) -> Lanes:
    return np.full(LANES, value)


@_compiled_as(_LANES, lambda code, at, row, start: code.load(at(row, start), align=8))
def load(array: Floats, row: int, start: int) -> Lanes:
    """The array must be contiguous, and have `LANES` columns from `start` on."""
    return array[row, start : start + LANES].copy()


@_compiled_as(types.none, lambda code, at, row, start, a: code.store(a, at(row, start), 8) and None)
def store(array: Floats, row: int, start: int, a: Lanes) -> None:
    array[row, start : start + LANES] = a


@_compiled_as(_LANES, lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))
def larger(a: Lanes, b: Lanes | float) -> Lanes:
    return np.where(a > b, a, b)


@_compiled_as(_LANES, lambda code, a, b: code.select(code.fcmp_ordered("<", a, b), a, b))
def smaller(a: Lanes, b: Lanes | float) -> Lanes:
    return np.where(a < b, a, b)


@_compiled_as(_LANES, lambda code, a: _call(code, f"llvm.sqrt.v{LANES}f64", _VECTOR, a))
def root(a: Lanes) -> Lanes:
    return np.sqrt(a)


@_compiled_as(types.float64, _total)
def total(a: Lanes) -> float:
    return float(a.sum())


@_compiled_as(types.int64, lambda code, a, b: _mask(code, code.fcmp_ordered("<=", a, b)))
def at_most(a: Lanes | float, b: Lanes | float) -> int:
    """The mask of a ≤ b."""
    return int(_BITS[a <= b].sum())


@_compiled_as(types.int64, _holding)
def holding(sets: Ints, start: int, bits: int) -> int:
    """The mask of the entries, from `start` on, that have all these bits."""
    return int(_BITS[sets[start : start + LANES] & bits == bits].sum())


@_compiled_as(_LANES, _select)
def select(mask: int, a: Lanes | float, b: Lanes | float) -> Lanes:
    """a in the mask's lanes, and b in the others."""
    return np.where(mask & _BITS, a, b)


@_compiled_as(types.int64, _highest_bit)
def highest_bit(bits: int) -> int:
    return int(bits).bit_length() - 1


def _register_operator(operation: Any, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        return _LANES if _LANES in (a, b) and {a, b} <= {_LANES, types.float64} else None

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    type_callable(operation)(lambda _: typer)
    for pair in (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES):
        lower_builtin(operation, *pair)(_lowering(emit))


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
