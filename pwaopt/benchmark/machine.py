"""The versions and hardware that a run had."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pwaopt import __version__

LIBRARIES = ("numpy", "scipy", "numba", "pyomo", "highspy", "ortools", "distributed")


@cache
def machine() -> dict[str, Any]:
    import psutil

    return {
        "pwaopt": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in LIBRARIES},
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
    }


def _processor() -> str:
    """On Linux, `platform.processor` gives no model."""
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, None) or platform.processor()
