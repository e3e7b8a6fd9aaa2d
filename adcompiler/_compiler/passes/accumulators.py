"""Recognises the values that a loop carries only in order to add to them."""

from dataclasses import field

from adcompiler._compiler.ir.nodes import BOOL, FALSE, TRUE, Block, Kind, Op, Value
from adcompiler._dataclasses import dataclass

# For each way to combine terms: the functions that may take the total, and in which positions.
_STEPS: dict[str, dict[str, tuple[list[int], ...]]] = {
    "add": {"add": ([1, 0], [0, 1]), "subtract": ([1, 0],)},
    "minimum": {"bitwise_and": ([1, 0], [0, 1])},
    "maximum": {"bitwise_or": ([1, 0], [0, 1])},
}
_FINAL = {"minimum": FALSE, "maximum": TRUE}  # what no further term can change


@dataclass
class Sum:
    function: str  # "add", or for a flag "minimum" or "maximum"
    is_ordered: bool = False  # the user's own: its terms are added one by one, as Python adds them
    stages: list[Value] = field(default_factory=list)  # values of it, one after another
    is_staged: bool = True  # at most one term is added between two stages
    is_nested: bool = False  # an inner loop adds to it


def as_sum(body: Block, position: int) -> Sum | None:
    """For the loop's parameter at that position."""
    functions = ("minimum", "maximum") if body.params[position].dtype == BOOL else ("add",)
    for function in functions:
        total = _Chain(body, position, function).whole()
        if total is not None and (total.is_staged or not total.is_ordered):
            return total
    return None


def _operands(op: Op) -> list[Value]:
    inner = [value for side in op.blocks for each in side.ops for value in _operands(each)]
    return [*op.args, *inner, *(result for side in op.blocks for result in side.results)]


class _Chain:
    """Follows a total through a trip."""

    def __init__(self, body: Block, position: int, function: str) -> None:
        self.body, self.position, self.sum = body, position, Sum(function)
        self.allowed = {**_STEPS[function], "where": ([0, 1, 1],)}
        self.final = _FINAL.get(function)
        self.terms = {body.params[position]: 0}  # its values, and the most terms since a stage

    def whole(self) -> Sum | None:
        body, result = self.body, self.body.results[self.position]
        last_use = {value: k for k, op in enumerate(body.ops) for value in _operands(op)}
        alive = list(self.terms)
        for position, op in enumerate(body.ops):
            if not self.follow(op):
                return None
            made = [out for out in op.outs if out in self.terms]
            alive = [v for v in alive + made if v is result or last_use.get(v, -1) > position]
            if made and alive == made[:1]:
                self.sum.is_staged &= self.terms[alive[0]] <= 1
                self.sum.stages.append(alive[0])
                self.terms[alive[0]] = 0
            elif made and op.kind is Kind.LOOP:
                self.sum.is_staged = False
        passed_on = [value for value in body.results if value in self.terms]
        if result is self.final and not passed_on:
            return self.sum
        return self.sum if passed_on == [result] == self.sum.stages[-1:] else None

    def follow(self, op: Op) -> bool:
        terms = self.terms
        if op.kind is Kind.LOOP:
            return self.follow_loop(op)
        if not all(self.follow(inner) for side in op.blocks for inner in side.ops):
            return False
        for out, *sides in zip(op.outs, *(side.results for side in op.blocks), strict=True):
            if any(side in terms for side in sides):
                if not all(side in terms or side is self.final for side in sides):
                    return False
                terms[out] = max(terms.get(side, 0) for side in sides)
        uses = [arg in terms for arg in op.args]
        if not any(uses):
            return True
        if op.kind is not Kind.MAP or uses not in self.allowed.get(op.function, ()):
            return False
        self.sum.is_ordered |= op.outs[0].is_float and not op.is_adjoint
        terms[op.outs[0]] = max(terms.get(arg, 0) for arg in op.args) + (op.function != "where")
        return True

    def follow_loop(self, loop: Op) -> bool:
        used = [value for value in _operands(loop) if value in self.terms]
        if not used:
            return True
        if len(used) > 1 or used[0] not in loop.args[3:]:
            return False
        position = loop.args.index(used[0], 3) - 2
        inner = _Chain(loop.blocks[0], position, self.sum.function).whole()
        if inner is None:
            return False
        self.sum.is_nested = True
        self.sum.is_ordered |= inner.is_ordered
        self.sum.is_staged &= inner.is_staged and not self.terms[used[0]] and loop in self.body.ops
        self.sum.stages += inner.stages
        self.terms[loop.outs[position]] = 0
        return True
