"""`np.einsum`, as a sequence of products of two operands.

The plan depends on the subscripts and ranks alone, so native code works it out as it is compiled.
"""

import math
import string
from typing import Any

import numpy as np

from adcompiler._library.engine import reshaped, same_length
from adcompiler._library.numpy.shapes.triangles import as_view, diagonal_copy
from adcompiler._library.numpy.shapes.views import is_one
from adcompiler._library.registry import composite, folded, inert, view

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@folded
def _spelled(sublist: Any) -> str:
    return "".join(["..." if label is ... else _LETTERS[label] for label in sublist])


@folded
def _only(labels: str, wanted: str) -> str:
    return "".join([x for k, x in enumerate(labels) if x in wanted and labels.index(x) == k])


@folded
def _without(labels: str, unwanted: str) -> str:
    return "".join([label for label in labels if label not in unwanted])


@folded
def _labels(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[str, ...], str]:
    """A letter for each axis of the operands, and of the result."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"{subscripts!r} is for {len(terms)} operands, not {len(ranks)}")
    hidden = [ranks[k] - len(term.replace("...", "")) for k, term in enumerate(terms)]
    spare = _without(_LETTERS, subscripts)[: max(hidden)] if "..." in inputs else ""
    if not arrow:
        output = "..." + "".join([x for x in _LETTERS if inputs.count(x) == 1])
    terms = [t.replace("...", spare[len(spare) - hidden[k] :]) for k, t in enumerate(terms)]
    output, known = output.replace("...", spare), "".join(terms)
    is_valid = tuple([len(term) for term in terms]) == ranks and not _without(known, _LETTERS)
    if not is_valid or _only(output, known) != output or _without(spare, output):
        raise ValueError(f"{subscripts!r} does not fit operands of {ranks} dimensions")
    return tuple(terms), output


def _others(items: tuple[Any, ...], positions: tuple[int, ...]) -> tuple[Any, ...]:
    return tuple([item for k, item in enumerate(items) if k not in positions])


@folded
def _smallest_pair(terms: tuple[str, ...], output: str) -> tuple[int, int]:
    """The two operands whose product has the fewest axes."""
    best, fewest = (0, 1), len(_LETTERS)
    for j in range(len(terms)):
        for i in range(j):
            rank = len(_only(terms[i] + terms[j], output + "".join(_others(terms, (i, j)))))
            if rank < fewest:
                best, fewest = (i, j), rank
    return best


def _cheapest_pair(terms: tuple[str, ...], output: str, arrays: Any) -> tuple[int, ...]:
    subscripts = f"{','.join(terms)}->{output}"
    return tuple(np.einsum_path(subscripts, *arrays, optimize=("greedy", 2**62))[0][1][:2])


def diagonals(x: Any, labels: str, wanted: str) -> Any:
    """A view that can be written to, which `np.diagonal`'s cannot."""
    return np.einsum(f"{labels}->{wanted}", x)


@folded
def _positions(labels: str, wanted: str) -> tuple[int, ...]:
    return tuple([labels.index(label) for label in wanted])


@folded
def _repeat(labels: str) -> tuple[int, ...]:
    """Two axes that have the same label, if there are any."""
    return next(((labels.index(x), k) for k, x in enumerate(labels) if labels.index(x) < k), ())


def _diagonals_copy(x: Any, labels: str, wanted: str) -> Any:
    if not (pair := _repeat(labels)):
        return np.transpose(x, _positions(labels, wanted))
    same_length(x.shape[pair[0]], x.shape[pair[1]])
    rest = "".join(_others(tuple(labels), pair)) + labels[pair[0]]
    return _diagonals_copy(diagonal_copy(x, 0, *pair), rest, wanted)


inert(_cheapest_pair, typed=lambda terms, output, arrays: _smallest_pair(terms, output))
view(diagonals, typed=lambda x, *labels: as_view(lambda x: _diagonals_copy(x, *labels), x))


def _reduced(x: Any, labels: str, wanted: str) -> Any:
    """With the wanted axes in order, and summed over the others."""
    if _repeat(labels):
        x, labels = diagonals(x, labels, _only(labels, labels)), _only(labels, labels)
    if summed := _without(labels, wanted):
        x, labels = np.sum(x, _positions(labels, summed), x.dtype), _only(labels, wanted)
    return x if labels == wanted else np.transpose(x, _positions(labels, wanted))


def _product(a: Any, of_a: str, b: Any, of_b: str, needed: str) -> tuple[Any, str]:
    shared = _only(of_a, of_b)
    batch, summed = _only(shared, needed), _without(shared, needed)
    rows, columns = _without(_only(of_a, needed), shared), _without(_only(of_b, needed), shared)
    a = _reduced(a, of_a, batch + rows + summed)
    start, middle, labels = len(batch), len(batch + rows), batch + rows + columns
    if not (summed and (rows and columns if batch else rows or columns)):
        b = _reduced(b, of_b, batch + columns + summed)
        a = np.expand_dims(a, tuple(range(middle, len(labels))))
        b = np.expand_dims(b, tuple(range(start, middle)))
        return _reduced(a * b, labels + summed, labels), labels
    b = _reduced(b, of_b, batch + summed + columns)
    row_shape, column_shape = a.shape[start:middle], b.shape[len(batch + summed) :]
    for k in tuple(range(len(summed))):  # a length of 1 broadcasts here too
        if is_one(a.shape[middle + k]):
            b = np.sum(b, start + k, b.dtype, keepdims=True)
        elif is_one(b.shape[start + k]):
            a = np.sum(a, middle + k, a.dtype, keepdims=True)
        same_length(a.shape[middle + k], b.shape[start + k])
    if len(summed) == 1 and len(rows) <= 1 and len(columns) <= 1:
        return a @ b, labels
    inner = math.prod(a.shape[middle:])
    a = reshaped(a, (*a.shape[:start], *[math.prod(row_shape)] * bool(rows), inner))
    b = reshaped(b, (*b.shape[:start], inner, *[math.prod(column_shape)] * bool(columns)))
    result = a @ b
    return reshaped(result, result.shape[:start] + row_shape + column_shape), labels


def _cast(x: Any, dtype: Any, casting: Any) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"{x.dtype} cannot be cast to {dtype} by the rule {casting!r}")
    return x.astype(dtype)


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
    arrays = tuple([np.asarray(x) for x in given])
    terms, output = _labels(subscripts, tuple([x.ndim for x in arrays]))
    if dtype is not None:
        arrays = tuple([_cast(x, dtype, casting) for x in arrays])
    elif len(arrays) > 1:
        arrays = tuple([np.asarray(x, np.result_type(*arrays)) for x in arrays])
    for _ in given[1:]:
        is_free = optimize and len(arrays) > 2
        i, j = _cheapest_pair(terms, output, arrays) if is_free else _smallest_pair(terms, output)
        rest = _others(terms, (i, j))
        product, labels = _product(arrays[i], terms[i], arrays[j], terms[j], output + "".join(rest))
        arrays, terms = (*_others(arrays, (i, j)), product), (*rest, labels)
    result = _reduced(arrays[0], terms[0], output)
    if not output:
        return result[()]
    return np.asarray(result, order=order) if order in ("C", "F") else result
