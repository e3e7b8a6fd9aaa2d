"""Tells whose code a file holds, by the package that it belongs to and not by where that lies."""

import enum
import functools
import os
import sys
import sysconfig
from pathlib import PurePath

from adcompiler._source.source import PACKAGE_DIRECTORY


class Origin(enum.IntEnum):
    """An error names the innermost line of the lowest origin."""

    USER = enum.auto()
    INSTALLED = enum.auto()  # it may be a model that keeps its parameters in its modules
    TRUSTED = enum.auto()  # a general library, in whose globals nobody keeps a model's parameters


_STANDARD_LIBRARY = {sysconfig.get_path("stdlib"), os.path.dirname(os.__file__)}
_TRUSTED_PACKAGES = frozenset(
    "numpy scipy pandas xarray sklearn statsmodels sympy mpmath numba llvmlite jax torch dask "
    "matplotlib tqdm IPython ipykernel _pytest joblib threadpoolctl dateutil pytz pyarrow".split()
)


@functools.cache
def origin_of(filename: str) -> Origin:
    if filename.startswith((PACKAGE_DIRECTORY, "<frozen ")):
        return Origin.TRUSTED
    path = PurePath(filename)
    for root in filter(path.is_relative_to, _STANDARD_LIBRARY):
        if path.relative_to(root).parts[0].removesuffix(".py") in sys.stdlib_module_names:
            return Origin.TRUSTED
    for home in (path, *path.parents):
        name = home.name.removesuffix(".py")
        if str(home) in _homes_of(name):
            if name in _TRUSTED_PACKAGES:
                return Origin.TRUSTED
            if home.name in _installed_in(str(home.parent)):
                return Origin.INSTALLED
    return Origin.USER


def is_library(filename: str) -> bool:
    """Whether its lines are of less interest to the user than the lines that called them."""
    return origin_of(filename) is not Origin.USER


def is_trusted(filename: str) -> bool:
    """Whether its code reaches an active value only if it is given one."""
    return origin_of(filename) is Origin.TRUSTED


def _homes_of(name: str) -> list[str]:
    """The folders of a package that has been imported, or the file of a module."""
    members = getattr(sys.modules.get(name), "__dict__", {})
    return list(members.get("__path__") or [members.get("__file__")])


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The packages and modules that an installer has recorded there."""
    from importlib.metadata import distributions  # It is slow to import.

    records = (found.read_text("RECORD") or "" for found in distributions(path=[folder]))
    paths = (line.partition(",")[0] for record in records for line in record.splitlines())
    return frozenset(path.partition("/")[0] for path in paths)
