"""NumPy's functions whose results carry no gradient: tests, indices, counts, types and text."""

from typing import Any

import numpy as np

from adcompiler._library.registry import inert, typed

_FUNCTIONS = """
    isnan isinf isfinite signbit less less_equal greater greater_equal equal not_equal
    floor ceil trunc rint sign floor_divide fix spacing gcd lcm isnat isneginf isposinf iscomplex
    isreal array_equiv bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift
    right_shift packbits unpackbits nanargmax nanargmin einsum_path diag_indices_from
    tril_indices_from triu_indices_from bartlett blackman hamming hanning
    common_type min_scalar_type mintypecode typename isdtype isfortran iinfo
    base_repr binary_repr busday_count busday_offset is_busday datetime_as_string datetime_data
    get_include get_printoptions set_printoptions printoptions getbufsize setbufsize geterr seterr
    geterrcall seterrcall info show_config show_runtime
"""

inert(*(getattr(np, name) for name in _FUNCTIONS.split() if hasattr(np, name)))
typed(np.isreal)(lambda x: np.imag(x) == 0)
typed(np.iscomplex)(lambda x: np.asarray(x).imag != 0)
inert(np.iterable, typed=lambda y: isinstance(y, (tuple, list, range, str)) or np.ndim(y) > 0)
inert(np.logical_not, typed=lambda x: np.equal(x, False))
inert(np.logical_and, typed=lambda a, b: np.not_equal(a, False) & np.not_equal(b, False))
inert(np.logical_or, typed=lambda a, b: np.not_equal(a, False) | np.not_equal(b, False))
inert(np.logical_xor, typed=lambda a, b: np.not_equal(a, False) ^ np.not_equal(b, False))


@typed(np.round, form=inert, also=(np.around, np.ndarray.round))
def _round(a: Any, decimals: int = 0) -> Any:
    if np.asarray(a).dtype.kind != "f" or not -15 <= decimals <= 15:
        raise NotImplementedError
    if decimals < 0:
        return np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals
    return np.rint(a) if decimals == 0 else np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals


@typed(np.isclose, form=inert)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    near = np.absolute(np.subtract(a, np.multiply(b, 1.0))) <= atol + rtol * np.absolute(b)
    return (near & np.isfinite(b)) | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@typed(np.allclose, form=inert)
def _allclose(*args: Any, **options: Any) -> bool:
    return bool(np.all(np.isclose(*args, **options)))


@typed(np.array_equal, form=inert)
def _array_equal(a1: Any, a2: Any) -> bool:
    if np.shape(a1) != np.shape(a2):
        return False
    return bool(np.all(np.equal(a1, a2)))
