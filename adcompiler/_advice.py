"""What the user can do about an obstacle. The code that meets the obstacle picks the advice."""

import enum

import numpy as np


class Advice(enum.StrEnum):
    """Each is named for the trouble that it answers."""

    HALF_PRECISION = "Compute in float32, and convert the data once, before the call."
    TWO_TYPES = (
        "Give the variable one type on every path: the same dtype, rank, length or keys. "
        "A list that is appended to may grow, and a tuple may not."
    )
    ODD_KEY = "Use ints, strings or tuples of them as keys."
    UNKNOWN_AXIS = "Write the axis as a constant, with an `if` for each choice."
    SORTING = "Put the keys in an array, and use np.argsort."
    SHARED_ARRAY = "Copy the array where it gets its second name, as in `b = a.copy()`."
    GROWING_LIST = "Keep the numbers in an array, or in one flat list with their offsets."
    COMPLEX = "Apply it to `.real`, `.imag` or `abs` of them."
    PANDAS = "Call `.to_numpy()` before the call, and pass the array."
    MASKED_ARRAY = "Use np.where with a mask of bools."
    MATRIX = "Use arrays and `@` in place of np.matrix."
    STRIDES = "Use slices, or np.lib.stride_tricks.sliding_window_view."
    STRUCTURED_ARRAY = "Keep each field in an array of its own."
    ITERATOR = "Make a list of the items, and index or slice that."
    LOOP_OVER_SET = "Keep the members in a list too, and loop over that."
    NO_SOURCE = "Define it in a file, or give it a derivative with @ad.rule."
    CACHE = "Differentiate a version that has no cache, or use functools.lru_cache."
    TOO_LARGE = "Use loops over arrays in place of long tuples and repeated calls."
    MORE_TIME = "A later call tries for longer. To wait for it now, set ADCOMPILER_COMPILE_SECONDS."
    MANY_VARIANTS = "Pass what varies as arrays and numbers, and not as strings or containers."
    NO_DIMENSIONS = "Use a float in place of an array of no dimensions."
    HUGE_INTEGER = "Use floats, or reduce the integer before it grows so large."
    SHARED_CONTAINER = "Pass each object once, and refer to it by its index elsewhere."


_BY_IDENTITY = {
    id(np.float16): Advice.HALF_PRECISION,
    id(np.matrix): Advice.MATRIX,
    id(np.lib.stride_tricks.as_strided): Advice.STRIDES,
    id(sorted): Advice.SORTING,
    id(next): Advice.ITERATOR,
}
# By name, since importing these takes long.
_BY_PACKAGE = {("pandas",): Advice.PANDAS, ("numpy", "ma"): Advice.MASKED_ARRAY}


def advice_about(subject: object) -> str:
    """On a function, a class or a dtype that has no native form. For most there is none."""
    if isinstance(subject, np.dtype):
        return Advice.STRUCTURED_ARRAY if subject.names else advice_about(subject.type)
    home = tuple(str(getattr(subject, "__module__", "")).split("."))
    return (
        _BY_IDENTITY.get(id(subject)) or _BY_PACKAGE.get(home[:1]) or _BY_PACKAGE.get(home[:2], "")
    )
