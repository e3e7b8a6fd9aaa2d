"""The derivatives of a call of a library's function.

The tape supplies them through a callback, unless the function is a kernel. Then its typed `vjp` is
the pullback, and the transpose of that is the pushforward. A typed `vjp` gives NaN for what it
leaves to the tape, such as a repeated eigenvalue, and a run with care then makes the callback.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import F64, FALSE, Block, Callback, Kind, Value, lengths_of
from adcompiler._compiler.ir.rewriter import Rewriter, Splice
from adcompiler._compiler.ir.templates import call
from adcompiler._compiler.modes import Care
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable

Reversal = Callable[[Block, Sequence[Value], Sequence[tuple[Value, Value]], Products], Block]


@dataclass
class LibraryCall:
    b: Builder
    callback: Callback
    args: list[Value]
    outs: list[Value]

    def pull_back(
        self, cotangents: Sequence[Value | None], wanted: list[int], products: Products
    ) -> list[Value]:
        """The cotangents of the `wanted` arguments."""
        used, seeds = [c is not None for c in cotangents], list(filter(None, cotangents))

        def by_tape() -> list[Value]:
            return self._ask_tape("pullback_of", used, wanted, seeds, _picked(self.args, wanted))

        if products.care is Care.PATTERN:
            return self._coupled(seeds, _picked(self.args, wanted))
        if (program := self._typed_pullback(used, wanted, products)) is None:
            return by_tape()
        found = Splice(self.b, program, [*self._primals, *seeds]).inline(program)
        return self._unless_nan(found, by_tape) if products.care else found

    def push_forward(
        self,
        tangents: Sequence[Value | None],
        used: list[bool],
        products: Products,
        reverse: Reversal,
    ) -> list[Value | None]:
        """The tangents of the outputs that are `used`."""
        moving, given = [k for k, t in enumerate(tangents) if t], list(filter(None, tangents))
        outs = [out for out, is_used in zip(self.outs, used, strict=True) if is_used]

        def by_tape() -> list[Value]:
            return self._ask_tape("pushforward_of", used, moving, given, outs)

        if products.care is Care.PATTERN:
            found = self._coupled(given, outs)
        elif (program := self._typed_pullback(used, moving, products)) is None:
            found = by_tape()
        else:
            found = self._transposed(Rewriter().program(program), outs, given, reverse)
            found = self._unless_nan(found, by_tape) if products.care else found
        rest = iter(found)
        return [next(rest) if is_used else None for is_used in used]

    def _coupled(self, weights: list[Value], likes: list[Value]) -> list[Value]:
        """For a pattern: all that goes into a small problem reaches all that comes out of it."""
        b, arrays = self.b, (*self.args, *self.outs)
        if not all(x.is_small and len(x.shape) < 3 and not x.is_complex for x in arrays):
            raise Untypable(
                "only the tape can find the sparsity pattern of a library's function", b.where
            )
        sums = [b.cast(b.reduce("add", w, range(len(w.shape))), F64) for w in weights]
        total = functools.reduce(b.add, sums)
        return [b.broadcast(b.cast(total, like.dtype), like.shape) for like in likes]

    def _typed_pullback(
        self, used: list[bool], wanted: list[int], products: Products
    ) -> Block | None:
        if self.callback.kernel is None or products.care is Care.TRACE:
            return None
        program = self.callback.kernel.pullback(self.args, self.outs, used, wanted)
        may_give_up = any(x.const != x.const for op in program.walk() for x in op.args)
        return None if may_give_up and products.is_only_try else program

    @property
    def _primals(self) -> list[Value]:
        return [*lengths_of(self.args + self.outs), *self.args, *self.outs]

    def _transposed(
        self, pullback: Block, outs: list[Value], tangents: list[Value], reverse: Reversal
    ) -> list[Value]:
        """A pullback is linear in its cotangents, so they may as well be zeros."""
        cotangents = pullback.params[-len(outs) :]
        seeds = [(y, pullback.add_param(Value(y.dtype, y.shape))) for y in pullback.results]
        backward = reverse(pullback, cotangents, seeds, Products(Care.NONE))
        splice = Splice(self.b, pullback, [*self._primals, *map(self.b.zeros, outs), *tangents])
        splice.inline(replace(pullback, results=[]))
        return splice.inline(backward)

    def _ask_tape(
        self, name: str, used: list[bool], chosen: list[int], seeds: list[Value], likes: list[Value]
    ) -> list[Value]:
        if not (function := self.callback.function):
            raise Untypable("a random draw has a parameter that needs a gradient", self.b.where)
        if not all(used):
            function = call("results_of", function, tuple(k for k, u in enumerate(used) if u))
        operands = [*self.args, *seeds]
        derivative = call(name, function, len(self.args), tuple(chosen))
        blanks = [Value(like.dtype, like.shape) for like in likes]
        return self.b.emit(
            Kind.CALL, operands, blanks, Callback.applying(derivative, len(operands))
        )

    def _unless_nan(self, found: list[Value], instead: Callable[[], list[Value]]) -> list[Value]:
        b, has_nan = self.b, FALSE
        for value in found:
            total = b.reduce("add", value, range(len(value.shape)))
            has_nan = b.map("bitwise_or", has_nan, b.map("isnan", total))
        with b.inside(b.child()) as then:
            then.results = instead()
        return b.branch(has_nan, then, replace(b.child(), results=found))


def _picked(values: list[Value], positions: list[int]) -> list[Value]:
    return [values[position] for position in positions]
