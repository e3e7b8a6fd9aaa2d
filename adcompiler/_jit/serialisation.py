"""Typed programs as bytes, so that each derivative starts from a fresh copy."""

import io
import pickle
from typing import Any

import numpy as np

from adcompiler._compiler.ir.nodes import Block, Value, const


class _Writer(pickle.Pickler):
    def persistent_id(self, obj: Any) -> Any:
        """Constants and dtypes are compared by identity, so they must come back as themselves."""
        if isinstance(obj, Value) and obj.const is not None:
            return obj.dtype.str, obj.const
        return (obj.str,) if isinstance(obj, np.dtype) else None


class _Reader(pickle.Unpickler):
    def persistent_load(self, pid: Any) -> Any:
        return np.dtype(pid[0]) if len(pid) == 1 else const(pid[1], np.dtype(pid[0]))


def dump(program: Block) -> bytes:
    file = io.BytesIO()
    _Writer(file, pickle.HIGHEST_PROTOCOL).dump(program)
    return file.getvalue()


def load(data: bytes) -> Block:
    return _Reader(io.BytesIO(data)).load()  # type: ignore[no-any-return]
