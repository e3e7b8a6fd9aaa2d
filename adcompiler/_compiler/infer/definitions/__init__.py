"""Library functions as plain loops and array expressions, which become native code.

These are typed, never run. `raise NotImplementedError` says that the arguments have no native form,
and any other exception abandons the run, so that the library's own function raises it.
"""

import importlib
import sys

from adcompiler._compiler.infer.definitions import linalg  # noqa: F401


def load_for_scipy() -> None:
    """Never the first to import SciPy."""
    if "scipy.linalg" in sys.modules:
        importlib.import_module(f"{__name__}.scipy_linalg")
