"""Marks all that `scipy.sparse` offers as heavy. It is the last of these modules to be loaded."""

from scipy import sparse
from scipy.sparse import linalg

from adcompiler._library.registry import declare

_MEMBERS = [getattr(module, name) for module in (sparse, linalg) for name in module.__all__]

declare(*filter(callable, _MEMBERS), is_heavy=True)
