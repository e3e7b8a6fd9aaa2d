"""NumPy's files. An active value may be saved, but one that may have been read back is refused."""

import functools
from typing import Any

import numpy as np

from adcompiler._library.registry import Function
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.dispatch import handles
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.recording import state
from adcompiler._tape.refusals import refuse

_REASON = "cannot differentiate through a file, which may hold a value that was saved in this call"
_ADVICE = "Use the array itself, or save ad.stop_gradient(array)."


def _save(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if reaches_active(args, kwargs):
        for tape in state.tapes:
            tape.saved_to_file = True
    return function(*args, **kwargs)


def _load(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    if not any(tape.saved_to_file for tape in state.tapes):
        return opaque.check_parsed(result, args)
    if not isinstance(result, np.ndarray):  # an archive, which is read later
        raise refuse(_REASON, _ADVICE)
    return opaque.poisoned(result, _REASON, _ADVICE)


_function: Any
for _function in (np.save, np.savez, np.savez_compressed, np.savetxt, np.ndarray.tofile):
    handles(_function)(functools.partial(_save, _function))
for _function in (np.load, np.loadtxt, np.genfromtxt, np.fromfile):
    handles(_function)(functools.partial(_load, _function))
