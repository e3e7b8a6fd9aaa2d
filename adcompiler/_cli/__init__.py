"""The `adcompiler` command."""

from adcompiler._cli.commands import main

__all__ = ["main"]
