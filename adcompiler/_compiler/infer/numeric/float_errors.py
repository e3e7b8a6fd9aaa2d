"""Types code under `np.errstate(...="raise")`, by checking each result that NumPy might flag.

A check may fail where NumPy would not raise, as on `inf + 1`. The tape then settles the matter.
"""

from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import FALSE, Attribute, Block, Kind, Value, const

_EXACT = frozenset(
    "negative absolute maximum minimum fmax fmin sign copysign floor ceil trunc rint where copy "
    "broadcast stop_gradient real imag complex conjugate".split()
)
_SUMS = frozenset({"add", "subtract"})  # they never underflow
_MAY_VANISH = frozenset("multiply divide square power exp exp2 expit erfc gamma cast".split())
_COMPUTING = frozenset({Kind.MAP, Kind.REDUCE, Kind.MATMUL, Kind.CALL})


class CheckingBuilder(Builder):
    trapped: frozenset[str] = frozenset()

    def emit(
        self,
        kind: Kind,
        args: Sequence[Value],
        outs: Sequence[Value] = (),
        attr: Attribute = None,
        blocks: Sequence[Block] = (),
    ) -> list[Value]:
        results = super().emit(kind, args, outs, attr, blocks)
        if self.trapped and kind in _COMPUTING:
            name = attr if isinstance(attr, str) else getattr(attr, "function", "")
            if name not in _EXACT:
                errors, self.trapped = self.trapped, frozenset()
                try:
                    self._check_results(errors, kind, name, args, results)
                finally:
                    self.trapped = errors
        return results

    def _fold(self, name: str, args: Sequence[Value]) -> Value | None:
        """Arithmetic on constants can overflow too."""
        is_constant = all(arg.const is not None for arg in args)
        if self.trapped and is_constant and args[-1].is_float and name not in _EXACT:
            return None
        return super()._fold(name, args)

    def _check_results(
        self,
        errors: frozenset[str],
        kind: Kind,
        name: str,
        args: Sequence[Value],
        results: Sequence[Value],
    ) -> None:
        floats = [x for x in args if x.is_float]
        made = [x for x in results if x.is_float]
        if errors - {"under"}:
            for x in made or floats * (name == "cast"):
                self._expect(self.map("isfinite", x))
        if "under" not in errors or name in _SUMS:
            return
        if kind is Kind.MATMUL:  # one term may underflow while the sum does not
            for x in floats:
                self._expect(self.map("bitwise_or", self._is_zero(x), self._is_normal(x, 0.5)))
            return
        for x in made:
            is_exact = self._is_zero(x)
            if name in _MAY_VANISH and floats:
                is_exact = FALSE
                for operand in floats:
                    is_exact = self.map("bitwise_or", is_exact, self._is_zero(operand))
            self._expect(self.map("bitwise_or", is_exact, self._is_normal(x)))

    def _is_zero(self, x: Value) -> Value:
        return self.map("equal", x, const(0, x.dtype))

    def _is_normal(self, x: Value, power: float = 1.0) -> Value:
        size = self.map("absolute", x)
        least = const(float(np.finfo(size.dtype).tiny) ** power, size.dtype)
        return self.map("greater_equal", size, least)

    def _expect(self, holds: Value) -> None:
        everywhere = self.reduce("minimum", holds, range(len(holds.shape)))
        self.check(everywhere, "a floating-point error is trapped")
