"""Gives typed code the values that an escape has been seen to return."""

from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.infer.boundary.observed import (
    Alternative,
    Array,
    Items,
    Number,
    Observed,
    Plain,
    SameArray,
)
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.values import (
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Boxed,
    Either,
    Maybe,
    Num,
    Tup,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import BOOL, FALSE, I64, LONGEST_AXIS, TRUE, ZERO, Value, const
from adcompiler._errors import Obstacle, Untypable

_ABSENT = {Plain.NONE: NONE, Plain.MISSING: UNBOUND}


class Results:
    """Lists the outputs of the call, in the order in which `_jit.escape_results` gives them."""

    def __init__(self, cx: Context, inputs: Sequence[Abstract], obstacle: Obstacle) -> None:
        self.cx, self.inputs = cx, inputs
        self.obstacle = obstacle._replace(is_effect=False, cause=obstacle.cause or obstacle.where)
        self.scalars: list[Value] = []
        self.arrays: list[Value] = []

    def scalar(self, dtype: np.dtype) -> Value:
        self.scalars.append(Value(dtype))
        return self.scalars[-1]

    def abstract(self, observed: Observed) -> Abstract:
        """First come a flag for each way to be absent, and the tag of a union."""
        for absent in (Plain.MISSING, Plain.NONE):
            if absent in observed and len(observed) > 1:
                present = self.scalar(BOOL)
                rest = self.abstract(tuple(x for x in observed if x is not absent))
                return Maybe(rest, present, optional=absent is Plain.NONE)
        if len(observed) == 1:
            return self.alternative(observed[0])
        if set(observed) == {Number(float), Number(np.float64)}:
            python = self.scalar(BOOL)
            return Num(self.scalar(np.dtype(float)), python)
        which = self.scalar(I64)
        return Either(tuple(map(self.alternative, observed)), which)

    def alternative(self, x: Alternative) -> Abstract:
        match x:
            case Number(kind):
                is_python = not issubclass(kind, np.generic)
                return Num(self.scalar(np.dtype(kind)), TRUE if is_python else FALSE)
            case Array(dtype, lengths):
                shape = [self.length(length) for length in lengths]
                self.arrays.append(Value(np.dtype(dtype), shape))
                return Arr(self.arrays[-1], len(shape) == 1)
            case SameArray(position):
                return self.inputs[position]
            case Items(parts):
                return Tup(tuple(map(self.abstract, parts)))
            case Plain.OBJECT:
                return Boxed(self.scalar(I64), self.obstacle)
        return _ABSENT[x]

    def length(self, seen: int | None) -> Value:
        """Guesses that a length is that of another array, if the two are equal in this call."""
        found = self.scalar(I64)
        found.low, found.high = ZERO, LONGEST_AXIS
        if seen is None:
            return found
        if 0 < seen <= self.cx.decisions.small:
            return const(seen)
        inputs = self.cx.inputs
        known = [dim for x in self.inputs if isinstance(x, Arr) for dim in x.value.shape]
        lengths = (dim for dim in (*known, *inputs.symbols) if dim.const is None)
        return next((d for d in lengths if inputs.present_value(linear.terms(d)) == seen), found)

    def like(self, written: Abstract, obstacle: Obstacle) -> Value:
        """The new contents of an input."""
        if not isinstance(written, Arr):
            raise Untypable(*obstacle)
        self.arrays.append(Value(written.value.dtype, written.value.shape))
        return self.arrays[-1]
