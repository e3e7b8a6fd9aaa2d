"""Finds the kernels of a backward pass that have work in only a few of their rows.

The cotangent of a minimum or a maximum is 0 but at the element that was chosen. So for the nearest
of many points, the derivative of only one distance is needed.
"""

from adcompiler._compiler.backends.llvm.codegen.fusion import Cluster
from adcompiler._compiler.ir.functions import CHEAP
from adcompiler._compiler.ir.nodes import VIEWS, Kind, Value

_DEEPEST = 8  # operations that are followed back from a value


def sparse_weights(cluster: Cluster) -> list[Value]:
    """The operands that are mostly 0, and at whose zeros the cluster adds nothing to its sums."""
    totals = [op for op in cluster.ops if op.kind is not Kind.MAP]
    if cluster.stored or not all(
        op.kind is Kind.REDUCE and op.is_adjoint and op.reduction.function == "add" for op in totals
    ):
        return []
    operands = dict.fromkeys(arg for op in cluster.ops for arg in op.args if arg.shape)
    weights = (x for x in operands if x.op not in cluster.ops and _is_share(x, _DEEPEST))
    return [x for x in weights if all(_is_multiple(op.args[0], x, _DEEPEST) for op in totals)]


def _is_share(value: Value, depth: int) -> bool:
    """Whether it is a multiple of what `reverse_reduce` gives for an extreme."""
    if value.made_by("where"):
        hits, _, rest = value.operands
        return rest.const == 0 and hits.made_by("bitwise_or") and hits.operands[1].made_by("isnan")
    is_scaled = value.kind in VIEWS or any(map(value.made_by, ("multiply", "divide", "negative")))
    return is_scaled and depth > 0 and _is_share(value.operands[0], depth - 1)


def _is_multiple(value: Value, weight: Value, depth: int) -> bool:
    if value is weight or depth == 0:
        return value is weight
    if value.made_by("multiply"):
        first, second = value.operands
        return _is_multiple(first, weight, depth - 1) and _has_no_pole(second, depth - 1)
    is_sum = any(map(value.made_by, ("add", "subtract", "negative")))
    return is_sum and all(_is_multiple(each, weight, depth - 1) for each in value.operands)


def _has_no_pole(factor: Value, depth: int) -> bool:
    """At an infinite slope, the NaN of a product with 0 is what asks for a careful variant."""
    op = factor.op
    if op is None or not op.is_adjoint or op.kind is Kind.POP:
        return True
    is_plain = op.kind in VIEWS or op.maps(*CHEAP)
    return is_plain and depth > 0 and all(_has_no_pole(each, depth - 1) for each in op.args)
