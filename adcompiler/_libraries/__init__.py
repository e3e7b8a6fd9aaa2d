"""Rules for SciPy, pandas and the standard library, some of which use the run-time path.

Each module waits until the user has imported what it is named for, as `registry.py` explains.
"""

import pkgutil

from adcompiler._rules import registry

for _module in pkgutil.iter_modules(__path__):
    _library, *_parts = _module.name.split("_")
    if _parts:
        _awaited = f"scipy.{_parts[0]}" if _library == "scipy" else _parts[0]
        registry.load_after(_awaited, f"{__name__}.{_module.name}")
