"""Words an obstacle for the user: its reason in plain terms, and what to do about it.

Reasons are put together from the names of types and functions, wherever typing stops. This is the
one place that they pass on their way to `explain`, a warning, an error or a dump.
"""

import re

from adcompiler._errors import Obstacle

_OPERATIONS = {
    "getitem": "indexing",
    "setitem": "assigning to an item of",
    "delitem": "deleting an item of",
    "iter": "a loop over",
    "next": "taking the next item of",
    "len": "the length of",
    "contains": "`in` on",
    "call": "calling",
    "init": "making",
    "new": "making",
    "get": "reading through",
    "getattr": "an attribute of",
    "enter": "`with` on",
}
_SPECIAL_METHOD = re.compile(r"`?(?:_?(\w+)\.)?__([a-z]+)__`?(?= has no native form)")
_VOWEL_SOUND = re.compile(r"\b([Aa]) (?=[aeioAEIO]|f\d|i\d|nd)")
# The first whose pattern is in the reason applies.
_ADVICE = {
    "float16": "Compute in float32, and convert the data once, before the call.",
    "changes its type|do not settle|same (shape|length|keys)|may be .* or |depends on the path": (
        "Give the variable one type on every path: the same dtype, rank, length or keys. "
        "A list that is appended to may grow, and a tuple may not."
    ),
    "a key is|keys that are not": "Use ints, strings or tuples of them as keys.",
    "an axis is not known": "Write the axis as a constant, with an `if` for each choice.",
    "sorted|sort\\b": "Put the keys in an array, and use np.argsort.",
    "is written while|shares memory|may share": (
        "Copy the array where it gets its second name, as in `b = a.copy()`."
    ),
    "grows in a loop": "Keep the numbers in an array, or in one flat list with their offsets.",
    "of complex numbers": "Apply it to `.real`, `.imag` or `abs` of them.",
    "DataFrame|Series": "Call `.to_numpy()` before the call, and pass the array.",
    "[Mm]asked": "Use np.where with a mask of bools.",
    r"^matrix\b": "Use arrays and `@` in place of np.matrix.",
    "as_strided": "Use slices, or np.lib.stride_tricks.sliding_window_view.",
    r"dtype \[": "Keep each field in an array of its own.",
    "iterator is used more than once|^next |generator may stop|generator with": (
        "Make a list of the items, and index or slice that."
    ),
    "a loop over .*[Ss]et": "Keep the members in a list too, and loop over that.",
    "source of": "Define it in a file, or give it a derivative with @ad.rule.",
    "keeps a cache": "Differentiate a version that has no cache, or use functools.lru_cache.",
    "too large|takes (too )?long|nested (too|more)": (
        "Use loops over arrays in place of long tuples and repeated calls."
    ),
    "kinds of call": "Pass what varies as arrays and numbers, and not as strings or containers.",
    "no dimensions": "Use a float in place of an array of no dimensions.",
    "64 bits": "Use floats, or reduce the integer before it grows so large.",
    "reached in two ways": "Pass each object once, and refer to it by its index elsewhere.",
}


def reason_of(obstacle: Obstacle) -> str:
    def operation(found: re.Match[str]) -> str:
        owner = f"a {found[1]}" if found[1] else "this object"
        return f"{_OPERATIONS.get(found[2], f'the operation `{found[2]}` on')} {owner}"

    reason = _SPECIAL_METHOD.sub(operation, obstacle.reason).replace(" a a ", " a ")
    return _VOWEL_SOUND.sub(r"\1n ", re.sub("^a a ", "a ", reason))


def advice_on(obstacle: Obstacle) -> str:
    """What to change, where the reason tells. Otherwise what the obstacle itself has to say."""
    reason = reason_of(obstacle)
    known = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason))
    return next(known, obstacle.advice)


def explained(obstacle: Obstacle) -> str:
    """Both, to follow a `because`."""
    return f"{reason_of(obstacle)}. {advice_on(obstacle)}".rstrip()
