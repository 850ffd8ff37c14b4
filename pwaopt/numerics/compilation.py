"""The one way in which kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from pwaopt.numerics.clock import CLOCK
from pwaopt.numerics.kernel_cache import enable_cache

Function = TypeVar("Function", bound=Callable[..., Any])

_log = logging.getLogger("pwaopt")


_OPTIONS = {
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels share helpers by name, and reordered copies of one would round differently.
    "forceinline": True,
}
_STRICT = _OPTIONS | {"fastmath": False, "forceinline": False}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk.

    Sums may be reordered, so that loops vectorise; infinities keep their meaning. Other threads
    run meanwhile, so that one can watch the clock.
    """
    return cast(Function, enable_cache(numba.njit(nogil=True, **_OPTIONS)(function)))


def helper(function: Function) -> Function:
    """As `kernel`, for code that only other kernels call: it compiles faster."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """As `helper`, for hot code that allocates nothing: arrays are not reference-counted."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def strict(function: Function) -> Function:
    """As `kernel`, with arithmetic as written. Every copy then rounds alike, so nothing need be
    inlined, and deep calls compile in half the time."""
    return cast(Function, enable_cache(numba.njit(**_STRICT)(function)))


def strict_helper(function: Function) -> Function:
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_STRICT)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run after installing is slow, and keeps that off the clock."""

    said = False

    def on_start(self, happening: Any) -> None:
        CLOCK.pause()
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("pwaopt"):
            self.said = True
            _log.info("Compiling the search kernels. This happens once after installing.")

    def on_end(self, happening: Any) -> None:
        CLOCK.resume()


event.register("numba:compile", _CompileNotice())
