"""Released dumps import their helpers from here."""

from adcompiler._compiler.backends.python.runtime import *  # noqa: F403
