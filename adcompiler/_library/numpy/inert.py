"""NumPy's functions whose results carry no gradient: tests, indices, counts, types and text."""

import numpy as np

from adcompiler._library.registry import inert

_FUNCTIONS = """
    fix spacing gcd lcm isnat isneginf isposinf iscomplex isreal isin array_equiv digitize
    bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift packbits
    unpackbits argpartition argwhere flatnonzero lexsort nanargmax nanargmin einsum_path
    diag_indices diag_indices_from tril_indices tril_indices_from triu_indices triu_indices_from
    identity tri bartlett blackman hamming hanning
    common_type min_scalar_type mintypecode typename isdtype isfortran iterable iinfo
    base_repr binary_repr busday_count busday_offset is_busday datetime_as_string datetime_data
    get_include get_printoptions set_printoptions printoptions getbufsize setbufsize geterr seterr
    geterrcall seterrcall info show_config show_runtime
"""

inert(*(getattr(np, name) for name in _FUNCTIONS.split() if hasattr(np, name)))
inert(np.ndarray.argpartition)
