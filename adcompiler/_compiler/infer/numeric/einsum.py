"""`np.einsum`, as transposes, matrix products and sums."""

import itertools
import string
from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.numeric import arithmetic, conversion
from adcompiler._compiler.infer.values import NONE, Abstract, Arr, wrap
from adcompiler._compiler.ir.nodes import BOOL, Kind, Value

Labelled = tuple[Value, str]


def _labels(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks) or set("".join([*terms, output]).replace("...", "")) - set(
        string.ascii_letters
    ):
        raise Dead("the subscripts do not fit the operands")
    hidden = [
        rank - len(term) + 3 if "..." in term else 0
        for term, rank in zip(terms, ranks, strict=True)
    ]
    spare = string.digits[: max(hidden)]
    named = "".join(terms).replace("...", "")
    if not arrow:
        output = "..." + "".join(sorted(label for label in named if named.count(label) == 1))
    terms = [
        term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden, strict=True)
    ]
    output = output.replace("...", spare)
    is_covered = set(spare) <= set(output) <= set("".join(terms)) and len(set(output)) == len(
        output
    )
    if list(map(len, terms)) != list(ranks) or not is_covered:
        raise Dead("the subscripts do not fit the operands")
    return terms, output


def _without_repeats(cx: Context, value: Value, labels: str) -> Labelled:
    distinct = "".join(dict.fromkeys(labels))
    if distinct == labels:
        return value, labels
    for label, dim in zip(labels, value.shape, strict=True):
        arithmetic.require_equal(cx, dim, value.shape[labels.index(label)])
    b = cx.b
    out = b.zeros(Value(value.dtype, [value.shape[labels.index(label)] for label in distinct]))
    with b.each(out.shape) as index:
        b.write(out, index, b.load(value, [index[distinct.index(label)] for label in labels]))
    return out, distinct


def _arranged(cx: Context, operand: Labelled, order: str) -> Value:
    """Summed over the labels that `order` lacks, and with length 1 for those that it adds."""
    b, (value, labels) = cx.b, operand
    if summed := [axis for axis, label in enumerate(labels) if label not in order]:
        value = b.reduce("add", value, summed)
    kept = [label for label in labels if label in order]
    value = b.transpose(value, [kept.index(label) for label in order if label in kept])
    added = [axis for axis, label in enumerate(order) if label not in kept]
    return b.expand(value, added) if added and value.shape else value


def _contracted(cx: Context, left: Labelled, right: Labelled, needed: str) -> Labelled:
    def group(in_left: bool, in_right: bool, is_needed: bool) -> str:
        membership = in_left, in_right, is_needed
        labels = dict.fromkeys(left[1] + right[1])
        return "".join(
            k for k in labels if (k in left[1], k in right[1], k in needed) == membership
        )

    batch, inner = group(True, True, True), group(True, True, False)
    rows, columns = group(True, False, True), group(False, True, True)
    b, result = cx.b, batch + rows + columns
    if not (inner and rows and columns):
        order = result + inner
        factors = arithmetic.together(cx, [_arranged(cx, x, order) for x in (left, right)])
        return _arranged(cx, (b.multiply(*factors), order), result), result
    first = _arranged(cx, left, batch + rows + inner)
    second = _arranged(cx, right, batch + inner + columns)
    split, start = len(batch + rows), len(batch)
    first = arithmetic.conformed(
        cx, first, second.shape[start : start + len(inner)], stretches=False
    )
    outer = first.shape[start:split], second.shape[start + len(inner) :]
    m, n, k = (conversion.size_of(cx, dims) for dims in (*outer, first.shape[split:]))
    matrices = (
        b.reshape(first, [*first.shape[:start], m, k]),
        b.reshape(second, [*second.shape[:start], k, n]),
    )
    product = arithmetic.matmul(cx, *map(Arr, matrices)).value
    return b.reshape(product, [*product.shape[:start], *outer[0], *outer[1]]), result


@handles(np.einsum)
def _einsum(
    cx: Context, subscripts: Abstract, *operands: Abstract, optimize: Abstract = NONE
) -> Abstract:
    text = containers.known(cx, subscripts, "einsum's subscripts")
    values = [conversion.array(cx, x) for x in operands]
    if not isinstance(text, str) or not values or any(len(v.shape) > 9 for v in values):
        cx.refuse("einsum has no native form for these arguments")
    b, dtype = cx.b, np.result_type(*(value.dtype for value in values))
    if dtype == BOOL:
        cx.refuse("einsum in bool has no native form")
    terms, output = _labels(text, [len(value.shape) for value in values])
    if len(values) == 1 and set(terms[0]) == set(output) and output:  # NumPy gives a view
        own = _without_repeats(cx, b.like(Kind.BORROW, values[0]), terms[0])
        return Arr(b.like(Kind.BORROW, _arranged(cx, own, output)), False)
    pending = [
        _without_repeats(cx, b.cast(v, dtype), t) for v, t in zip(values, terms, strict=True)
    ]
    while len(pending) > 1:

        def needed(pair: tuple[int, int]) -> str:
            return output + "".join(x[1] for k, x in enumerate(pending) if k not in pair)

        def rank(pair: tuple[int, int]) -> int:
            return len(set(pending[pair[0]][1] + pending[pair[1]][1]) & set(needed(pair)))

        i, j = min(itertools.combinations(range(len(pending)), 2), key=rank)
        pending[i] = _contracted(cx, pending[i], pending[j], needed((i, j)))
        del pending[j]
    return wrap(_arranged(cx, pending[0], output), ordered=False)
