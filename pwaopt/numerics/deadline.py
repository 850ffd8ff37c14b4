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
    """Inside this block, `check_deadline` and `until_deadline` ask `has_passed`."""
    token = _HAS_PASSED.set(has_passed)
    try:
        yield
    finally:
        _HAS_PASSED.reset(token)


def check_deadline() -> None:
    """Raise `OutOfTime` if the enclosing deadline, if there is one, has passed."""
    if _HAS_PASSED.get()():
        raise OutOfTime


def until_deadline(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, checking the deadline before each."""
    for item in items:
        check_deadline()
        yield item
