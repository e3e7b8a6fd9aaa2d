"""Typed programs as bytes, so that each derivative starts from a fresh copy."""

import io
import pickle
from typing import Any

import numpy as np

from adcompiler._compiler.ir.nodes import Block, Value, const


class _Writer(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """Constants and dtypes are compared by identity, so they must come back as themselves."""
        if isinstance(obj, Value) and obj.const is not None:
            return const, (obj.const, obj.dtype)
        return (np.dtype, (obj.str,)) if isinstance(obj, np.dtype) else NotImplemented


def dump(program: Block) -> bytes:
    file = io.BytesIO()
    _Writer(file, pickle.HIGHEST_PROTOCOL).dump(program)
    return file.getvalue()


def load(data: bytes) -> Block:
    return pickle.loads(data)  # type: ignore[no-any-return]
