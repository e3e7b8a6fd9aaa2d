"""Derivatives of library functions. Importing this package registers them."""

import importlib
import pkgutil

from adcompiler._rules import registry

for _module in pkgutil.iter_modules(__path__):
    _library, *_parts = _module.name.split("_")
    if _library == "scipy":
        registry.load_after(f"scipy.{_parts[0]}", f"{__name__}.{_module.name}")
    elif _library == "python" and _parts:
        registry.load_after(_parts[0], f"{__name__}.{_module.name}")
    else:
        importlib.import_module(f"{__name__}.{_module.name}")
