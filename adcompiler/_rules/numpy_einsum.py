"""`np.einsum`, as a sequence of products of two operands."""

import functools
import math
import string
from typing import Any

import numpy as np

from adcompiler._rules.registry import composite, inert, view

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
Shapes = tuple[tuple[int, ...], ...]


def _spelled(sublist: Any) -> str:
    return "".join("..." if label is ... else _LETTERS[label] for label in sublist)


@functools.lru_cache(maxsize=1024)
def _plan(subscripts: str, shapes: Shapes) -> tuple[tuple[str, ...], str, tuple[Any, ...]]:
    """A letter for each axis of the operands and of the result, and the order of the products."""
    # With no length above 1, NumPy checks the subscripts at no cost.
    np.einsum(subscripts, *(np.zeros([min(n, 1) for n in shape]) for shape in shapes))
    blanks = [np.broadcast_to(0.0, shape) for shape in shapes]
    path = np.einsum_path(subscripts, *blanks, optimize=("greedy", 2**62))[0][1:]
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    hidden = [len(s) - len(t.replace("...", "")) for t, s in zip(terms, shapes, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return tuple(terms), output.replace("...", spare), tuple(path)


def _only(labels: str, wanted: str) -> str:
    return "".join(label for label in dict.fromkeys(labels) if label in wanted)


def _without(labels: str, unwanted: str) -> str:
    return "".join(label for label in labels if label not in unwanted)


inert(_spelled, _plan, _only, _without)


def relabelled(x: Any, labels: str, wanted: str) -> Any:
    """The view with its axes in the wanted order, and the diagonal of those that repeat."""
    return np.einsum(f"{labels}->{wanted}", x)


view(relabelled)


def _reduced(x: Any, labels: str, wanted: str) -> Any:
    order = wanted + _without(_only(labels, labels), wanted)
    x = x if order == labels else relabelled(x, labels, order)
    return x if order == wanted else np.sum(x, tuple(range(len(wanted), len(order))), x.dtype)


def _product(a: Any, of_a: str, b: Any, of_b: str, needed: str) -> tuple[Any, str]:
    shared = _only(of_a, of_b)
    batch, summed = _only(shared, needed), _without(shared, needed)
    rows, columns = _without(_only(of_a, needed), shared), _without(_only(of_b, needed), shared)
    a, b = _reduced(a, of_a, batch + rows + summed), _reduced(b, of_b, batch + summed + columns)
    start, a_end, b_end = len(batch), len(batch + rows), len(batch + summed)
    row_shape, column_shape = a.shape[start:a_end], b.shape[b_end:]
    inner = a.shape[a_end:]
    if inner != b.shape[start:b_end]:
        inner = np.broadcast_shapes(inner, b.shape[start:b_end])
        a = np.broadcast_to(a, a.shape[:a_end] + inner)
        b = np.broadcast_to(b, b.shape[:start] + inner + column_shape)
    a = np.reshape(a, (*a.shape[:start], math.prod(row_shape), math.prod(inner)))
    b = np.reshape(b, (*b.shape[:start], math.prod(inner), math.prod(column_shape)))
    if not summed:
        result = a * b
    elif batch and not rows and not columns:
        result = np.sum(a * np.swapaxes(b, -1, -2), axis=-1, keepdims=True)
    else:
        result = a @ b
    return result.reshape(result.shape[:-2] + row_shape + column_shape), batch + rows + columns


@composite(np.einsum)
def einsum(
    *operands: Any,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> Any:
    if isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        given = operands[0 : len(operands) // 2 * 2 : 2]
        subscripts = ",".join([_spelled(sublist) for sublist in operands[1::2]])
        subscripts += "->" + _spelled(operands[-1]) if len(operands) % 2 else ""
    arrays = [np.asarray(x) for x in given]
    terms, output, path = _plan(subscripts, tuple([x.shape for x in arrays]))
    dtype = np.result_type(*arrays) if dtype is None else dtype
    pending = [
        (x.astype(dtype, casting=casting, copy=False), terms[i]) for i, x in enumerate(arrays)
    ]
    for positions in path:
        group = [pending.pop(position) for position in sorted(positions, reverse=True)]
        result, labels = group.pop()
        while group:
            other, other_labels = group.pop()
            needed = output + "".join([term for _, term in pending + group])
            result, labels = _product(result, labels, other, other_labels, needed)
        pending.append((result, labels))
    result = _reduced(result, labels, output)
    if not output:
        return result[()]
    # Code that reshapes the result and writes to it counts on its layout.
    return result if len(arrays) == 1 else np.asarray(result, order="F" if order == "F" else "C")
