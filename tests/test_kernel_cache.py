import importlib
import pathlib
import sys

import numba
import pytest
from numba.core import caching

CALLEE = """
from typing import NamedTuple
from pwaopt.numerics.compilation import helper

STEP = 1

class Pair(NamedTuple):
    first: int
    second: int

@helper
def callee(pair):
    return pair.first + STEP
"""
CALLER = """
from pwaopt.numerics.compilation import kernel
from toy_callee import callee

@kernel
def caller(pair):
    return 2 * callee(pair)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import a toy kernel afresh, as a new process would. Gives its value and its cache hits."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(callee=CALLEE):
        for name, source in ("toy_callee", callee), ("toy_caller", CALLER):
            (tmp_path / f"{name}.py").write_text(source)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        caller = importlib.import_module("toy_caller").caller
        value = caller(sys.modules["toy_callee"].Pair(first=3, second=7))
        return value, sum(caller.stats.cache_hits.values())

    return run


def test_a_second_start_loads_the_kernel(start):
    assert [start(), start()] == [(8, 0), (8, 1)]


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("+ STEP", "- STEP", 4),
        ("STEP = 1", "STEP = 2", 10),
        ("first: int\n    second: int", "second: int\n    first: int", 8),
    ],
)
def test_an_edit_in_another_file_compiles_again(start, old, new, value):
    start()
    assert start(CALLEE.replace(old, new)) == (value, 0)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:900] + b"?" * 9 + b[909:]]
)
def test_a_damaged_file_is_replaced(start, tmp_path, damage):
    start()
    (file,) = (tmp_path / "cache").glob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == [(8, 0), (8, 1)]


def refuse(*args):
    raise OSError("no space, or no permission")


def test_a_full_disk_is_no_error(start, monkeypatch):
    monkeypatch.setattr(pathlib.Path, "write_bytes", refuse)
    assert [start(), start()] == [(8, 0), (8, 0)]


def test_no_writable_folder_is_no_error(start, monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert [start(), start()] == [(8, 0), (8, 0)]
