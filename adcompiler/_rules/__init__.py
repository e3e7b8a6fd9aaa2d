"""Derivatives of library functions. Importing this package registers them."""

from adcompiler._rules import partials  # noqa: F401
