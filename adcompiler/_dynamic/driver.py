"""A function that was pickled by value names `stop_gradient` here."""

from adcompiler import stop_gradient  # noqa: F401
