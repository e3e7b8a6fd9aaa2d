"""One backward pass over a tape.

All its arithmetic goes through `Sweep.call`. While another tape is recording that is the
compiler's dispatch, so the pass can itself be differentiated.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler._errors import Location
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.indexing import add_at
from adcompiler._poles import Term
from adcompiler._suspicions import suspect_pole
from adcompiler._tape.memory import Memory, Place
from adcompiler._tape.recording import Ref, Step, Tape, state

DOUBLES = frozenset({float, np.float64})
DOUBLE, _total = np.dtype(np.float64), np.add.reduce
_SMALL = 1000  # with fewer elements, filling an array is quicker than making a broadcast view


def fit(g: Any, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    """A cotangent, summed over the axes that its value was broadcast along, in that dtype."""
    g = np.asarray(g)
    if g.dtype.kind == "c" and dtype.kind != "c":
        g = g.real
    if not g.ndim and shape and math.prod(shape) < _SMALL:
        return np.zeros(shape, dtype) + g.astype(dtype)
    if g.shape != shape:
        extra = g.ndim - len(shape)
        if axes := _broadcast_axes(g.shape, shape):
            g = g.sum(axis=axes, keepdims=True, dtype=np.result_type(g.dtype, dtype, "f4"))
        if extra > 0:
            g = g.reshape(g.shape[extra:])
        if g.shape != shape:
            g = np.broadcast_to(g, shape)
    return g.astype(dtype, copy=False)


@functools.lru_cache(maxsize=1024)
def _broadcast_axes(given: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    extra = len(given) - len(shape)
    return tuple(i for i, n in enumerate(given) if i < extra or n != 1 == shape[i - extra])


def _fit_unrecorded(g: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`fit`, with less overhead for small arrays of doubles."""
    if dtype is DOUBLE and (type(g) in DOUBLES or (type(g) is np.ndarray and g.dtype is dtype)):
        size = math.prod(shape)
        if axes := _broadcast_axes(getattr(g, "shape", ()), shape):
            if (summed := np.add.reduce(g, axes, keepdims=True)).size == size:
                return summed.reshape(shape)
        elif size < _SMALL:
            spread = np.empty(shape)
            spread[...] = g
            return spread
    return fit(g, shape, dtype)


def _fit_scalar(g: Any, dtype: np.dtype) -> Any:
    return fit(g, (), dtype)[()]


def apply_named(name: str, *operands: Any) -> Any:
    return getattr(np, name)(*operands)


def product_terms(step: tuple[Any, ...]) -> Iterator[tuple[int, Term]]:
    """A step of arithmetic on doubles, as the product that has the same partials."""
    _, a, da, b, db = step
    for position, (slot, factor, other) in enumerate(((a, da, b), (b, db, a))):
        if slot is not None:
            yield slot, Term(apply_named, "multiply", (db, da), position, factor, other is not None)


class Sweep:
    add_weight: Callable[[Ref, Term, Any, Location | None], None] | None = None  # in a trace

    def __init__(self, tape: Tape, call: Callable[..., Any], is_forward_mode: bool) -> None:
        self.tape, self.is_forward_mode = tape, is_forward_mode
        self.is_recorded = bool(state.tapes)
        self.is_plain = not self.is_recorded  # whether a step may use the tables below itself
        self.call: Callable[..., Any] = call if self.is_recorded else operator.call
        # By slot. An array here belongs to someone else, and is never written.
        self.cotangents: list[Any] = [None] * len(tape.values)
        self.shadows: dict[int, np.ndarray] = {}  # by slot, as flat buffers

    def run(self, steps: Sequence[Step] | None = None) -> None:
        cotangents, is_recorded = self.cotangents, self.is_recorded
        step: Any
        for step in reversed(self.tape.steps if steps is None else steps):
            if type(step) is not tuple:
                step(self)
                continue
            result, a, da, b, db = step
            if (g := cotangents[result]) is None:
                continue
            if is_recorded or g - g:
                self.add_products(step, g)
            elif not g:  # the zero goes on, since it may meet a pole
                if a is not None and cotangents[a] is None:
                    cotangents[a] = g
                if b is not None and cotangents[b] is None:
                    cotangents[b] = g
            else:
                if a is not None:
                    held = cotangents[a]
                    cotangents[a] = g * da if held is None else held + g * da
                if b is not None:
                    held = cotangents[b]
                    cotangents[b] = g * db if held is None else held + g * db

    def add_products(self, step: tuple[Any, ...], g: Any) -> None:
        for slot, term in product_terms(step):
            product = g if term.factor == 1 else self.call(mulz, g, term.factor)
            self.add(slot, product if product == product else self.settled(term, g, product))

    def settled(self, term: Term, g: Any, product: Any) -> Any:
        """`product` is `mulz(g, term.factor)`, where the plain product may hold a NaN."""
        if np.any(term.is_pole() | (np.isinf(g) & (term.factor == 0))):
            suspect_pole()
        is_stopped = np.isnan(product) & term.stops_inf()
        return self.call(np.where, is_stopped, 0, product) if np.any(is_stopped) else product

    def pull(
        self,
        vjp: Callable[..., Any],
        active: Sequence[Any],
        operands: Sequence[Any],
        options: dict[str, Any],
    ) -> Any:
        """Runs a library's rule on the cotangent, the result and the arguments."""
        return self.call(vjp, *operands, **options)

    def add(self, ref: Ref, g: Any) -> None:
        call = self.call
        if isinstance(ref, int):
            value, held = self.tape.values[ref], self.cotangents[ref]
            if type(g) not in DOUBLES or type(value) not in DOUBLES:
                if type(value) in DOUBLES and type(g) is np.ndarray and g.dtype is DOUBLE:
                    g = call(_total, g, None)
                else:
                    g = call(_fit_scalar, g, np.result_type(value))
            self.cotangents[ref] = g if held is None else call(operator.add, held, g)
            return
        if type(g) is not np.ndarray or g.shape != ref.shape or g.dtype != ref.dtype:
            g = call(fit if self.is_recorded else _fit_unrecorded, g, ref.shape, ref.dtype)
        slot = ref.memory.slot
        if ref.is_whole and slot not in self.shadows:
            held = self.cotangents[slot]
            self.cotangents[slot] = g if held is None else call(np.add, held, g)
        elif 0 in ref.strides and (distinct := ref.without_repeats()).shape != ref.shape:
            self.add(distinct, g)
        elif ref.overlaps_itself:
            self.add_at(ref, ..., g)
        else:
            call(operator.iadd, self.shadow(ref), g)

    def add_at(self, place: Place, index: Any, g: Any) -> None:
        """Add to some elements of an array's cotangent, which may repeat."""
        shadow = self.shadow(place)
        if place.overlaps_itself:
            size = place.dtype.itemsize
            axes: Any = np.indices(place.shape, sparse=True)
            offsets = place.offset + sum(i * n for i, n in zip(axes, place.strides, strict=True))
            first = place.offset % size
            count = (place.memory.nbytes - first) // size
            shadow = np.ndarray(count, place.dtype, self.shadows[place.memory.slot], first)
            index = np.asarray(offsets // size)[index]
        self.call(add_at, shadow, index, g)

    def has(self, ref: Ref) -> bool:
        slot = ref if isinstance(ref, int) else ref.memory.slot
        return slot in self.shadows or self.cotangents[slot] is not None

    def take(self, ref: Ref) -> Any:
        """A value's cotangent, or None, at the step that made it. None of it goes further back."""
        if isinstance(ref, int):
            return self.cotangents[ref]
        slot = ref.memory.slot
        if ref.is_whole:
            if slot in self.shadows:
                return ref.within(self.shadows.pop(slot))
            g, self.cotangents[slot] = self.cotangents[slot], None
            return g if g is None or type(g) is np.ndarray else self.call(np.asarray, g)
        if not self.has(ref):
            return None
        shadow = self.shadow(ref)
        g = self.call(np.array, shadow)
        self.call(operator.setitem, shadow, ..., 0)
        return g

    def read(self, place: Place) -> np.ndarray:
        """An array's cotangent so far, in memory of its own."""
        held = self.cotangents[place.memory.slot]
        if place.is_whole and held is not None:
            return self.call(np.array, held)
        if not self.has(place):
            return np.zeros(place.shape, place.dtype)
        return self.call(np.array, self.shadow(place))

    def shadow(self, place: Place) -> np.ndarray:
        """An array's cotangent, to be written in place."""
        buffer = self.shadows.get(place.memory.slot)
        return place.within(self._allocate(place.memory) if buffer is None else buffer)

    def _allocate(self, memory: Memory) -> np.ndarray:
        slot, dtype = memory.slot, memory.dtype
        buffer = self.shadows[slot] = np.zeros(-(-memory.nbytes // dtype.itemsize), dtype)
        held, self.cotangents[slot] = self.cotangents[slot], None
        if held is not None:
            whole = np.ndarray(memory.shape, dtype, buffer, memory.start, memory.strides)
            self.call(operator.setitem, whole, ..., held)
        return buffer
