"""Library functions as plain loops and array expressions, which become native code.

These are typed, never run. `raise NotImplementedError` says that the arguments have no native form,
and any other exception abandons the run, so that the library's own function raises it.
"""

from adcompiler._specialize.definitions import (  # noqa: F401
    creation,
    draws,
    elementwise,
    joining,
    linalg,
    python,
    reductions,
)
