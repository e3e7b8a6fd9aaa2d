"""Tells the user's own code from installed libraries."""

import functools
import os
import sysconfig

from adcompiler._source.source import PACKAGE_DIRECTORY

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(os.__file__) + os.sep)
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@functools.cache
def is_library(filename: str) -> bool:
    if filename.startswith((PACKAGE_DIRECTORY, "<frozen ", *_STANDARD_LIBRARY)):
        return True
    return not _INSTALL_FOLDERS.isdisjoint(filename.split(os.sep))
