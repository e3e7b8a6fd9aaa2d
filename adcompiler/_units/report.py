"""A pickled result of `explain` names these classes."""

from adcompiler._jit.report import Fallback, Report, StackInfo  # noqa: F401
