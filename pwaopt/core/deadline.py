"""Time limits for long Python loops, such as those that build and compile a Pyomo model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_HAS_PASSED: ContextVar[Callable[[], bool]] = ContextVar("has_passed", default=lambda: False)


class OutOfTime(BaseException):
    """The deadline has passed. Like Ctrl-C, this is no error for `except Exception` to wrap."""


@contextmanager
def deadline(has_passed: Callable[[], bool]) -> Iterator[None]:
    """Inside this block, loops over `until_deadline` ask `has_passed` before every item."""
    token = _HAS_PASSED.set(has_passed)
    try:
        yield
    finally:
        _HAS_PASSED.reset(token)


def until_deadline(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, and raise `OutOfTime` once the enclosing deadline, if any, has passed."""
    has_passed = _HAS_PASSED.get()
    for item in items:
        if has_passed():
            raise OutOfTime
        yield item
