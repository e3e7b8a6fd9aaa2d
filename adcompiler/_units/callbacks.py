"""Released dumps import from here the functions that their calls to libraries name."""

from adcompiler._jit.callbacks import __getattr__  # noqa: F401
