"""What the functions of Python, NumPy and SciPy mean. Importing this package registers them.

A module for a library that the user may never import waits until they have.
"""

import importlib
from pathlib import Path

from adcompiler._library import registry

_FOLDER = Path(__file__).parent


def _modules(package: str) -> list[str]:
    paths = sorted((_FOLDER / package).rglob("[!_]*.py"))
    return [".".join(path.relative_to(_FOLDER).with_suffix("").parts) for path in paths]


_PYTHON = "builtins", "cursors", "iterables", "ordering", "recent_math"
for _module in (*_modules("numpy"), *(f"python.{name}" for name in _PYTHON)):
    importlib.import_module(f"{__name__}.{_module}")
for _module in _modules("scipy"):
    registry.load_after(".".join(_module.split(".")[:2]), f"{__name__}.{_module}")
registry.load_after("cmath", f"{__name__}.python.cmath")
registry.load_after("statistics", f"{__name__}.python.statistics")
registry.load_after("bottleneck", f"{__name__}.bottleneck")
registry.load_after("pandas", f"{__name__}.pandas")
registry.load_after("numpy.polynomial", f"{__name__}.polynomial_series")
