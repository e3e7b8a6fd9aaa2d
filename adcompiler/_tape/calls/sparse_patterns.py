"""Guards the one way in which a differentiated sparse matrix differs from a plain one.

SciPy drops entries that come out as zero. They may still have a derivative, so under
differentiation they stay. The matrix is the same, but code that reads its storage could tell.
"""

import sys
from typing import Any

import numpy as np

from adcompiler._containers import is_sparse
from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.origin import is_trusted
from adcompiler._tape.recording import is_active, state
from adcompiler._tape.refusals import refuse

STORAGE = frozenset("data indices indptr row col coords nnz size getnnz".split())


def note_zeros(values: Any) -> None:
    """To be called on values that are stored although SciPy would drop the zeros among them."""
    if not np.all(values):
        for tape in state.tapes:
            tape.keeps_sparse_zeros = True


def may_hold_kept_zeros(matrix: Any) -> bool:
    if not any(tape.keeps_sparse_zeros for tape in state.tapes) or not is_sparse(matrix):
        return False
    data = vars(matrix).get("data")
    return isinstance(data, np.ndarray) and is_active(data) and not data.all()


def check_storage_read(matrix: Any, name: str) -> None:
    """Refuse the user's own code a look at storage that the plain call would not have."""
    if not may_hold_kept_zeros(matrix):
        return
    frame = sys._getframe(1)
    while frame.f_back and RUNTIME_NAME not in frame.f_code.co_freevars:
        frame = frame.f_back
    if not is_trusted(frame.f_code.co_filename):
        raise refuse(
            f"cannot read .{name} of a sparse matrix that keeps zeros for their gradient",
            "SciPy would have dropped them. Use the matrix's own operations, or build it "
            "from (data, (i, j)), which fixes its pattern.",
        )
