"""Picking, placing and ordering elements."""

import numpy as np
from rule_table import CALLED_BACK, NATIVE, Case, Const, positive

from adcompiler._library.numpy import indexing

Array = np.ndarray
REPEATS = np.array([2, 0, 2, 2, 1])
MASK = np.array([[True, False, True], [False, True, True]])
ALONG = np.array([[2, 0], [1, 1]])


def in_place(f, a, *arguments, **options):
    a = a * 2
    first = a[:1]
    f(a, *arguments, **options)
    return a, first


CASES = [
    Case([np.take, Array.take], (3, 4), REPEATS, axis=[None, 0, -1], complex=True, tier=NATIVE),
    Case(np.take, (3,), np.array([-5, 1, 7]), mode=["wrap", "clip"], tier=NATIVE),
    Case(np.take_along_axis, (2, 3), ALONG, 1, tier=NATIVE),
    Case(np.compress, MASK[0], (3, 3), axis=[None, 1], tier=NATIVE),
    Case(Array.compress, (3, 3), MASK[0], axis=0, tier=NATIVE),
    Case(np.extract, MASK, (2, 3), tier=NATIVE),
    Case(np.choose, REPEATS, (3, 5), mode=["raise", "wrap"], complex=True, tier=NATIVE),
    Case(
        [np.choose, Array.choose],
        (),
        (5,),
        call=lambda f, a, b: f(REPEATS, [a, 1.0, b]),
        tier=NATIVE,
    ),
    Case(Array.choose, (5,), (5,), call=lambda f, a, b: f(REPEATS // 2, a, b), tier=NATIVE),
    Case(
        np.select,
        (6,),
        (),
        call=lambda f, x, c: f([x < -1, x < 1], [x * x, np.sin(x)], c),
        tier=NATIVE,
    ),
    Case(indexing.scatter, (5,), REPEATS, 4, complex=True, tier=NATIVE),
    # Writes
    Case(Array.fill, (3,), (), call=in_place, tier=NATIVE),
    Case(np.copyto, (2, 3), (3,), where=[True, MASK], call=in_place, tier=NATIVE),
    Case([np.put, Array.put], (2, 3), REPEATS, (2,), call=in_place, tier=NATIVE),
    Case(np.put, (3,), np.array([-5, 7]), (2,), mode=["wrap", "clip"], call=in_place, tier=NATIVE),
    Case([np.putmask, np.place], (2, 3), MASK, (3,), call=in_place, complex=True, tier=NATIVE),
    Case(np.put_along_axis, (2, 3), ALONG, (2, 2), 1, call=in_place, tier=NATIVE),
    Case(np.fill_diagonal, (5, 3), (3,), wrap=[False, True], call=in_place, tier=NATIVE),
    Case(
        [np.add.at, indexing.add_at],
        (3, 2),
        REPEATS,
        (5, 2),
        call=in_place,
        complex=True,
        tier=NATIVE,
    ),
    Case(np.add.at, (3, 3), Const((REPEATS, REPEATS)), (), call=in_place, tier=NATIVE),
    Case(
        [np.subtract.at, np.multiply.at, np.divide.at, np.maximum.at, np.logaddexp.at],
        (3, 2),
        REPEATS,
        positive(5, 1),
        call=in_place,
        covers=[np.ufunc.at],
        tier=NATIVE,
    ),
    Case(np.sin.at, (3,), REPEATS, call=in_place, tier=NATIVE),
    # Order
    Case(np.sort, (3, 4), axis=[-1, 0, None], complex=True, tier=NATIVE),
    Case(Array.sort, (3, 4), axis=[-1, 0], call=in_place, tier=NATIVE),
    Case(np.sort_complex, (4,), complex=True, tier=NATIVE),
    # Differences are taken in float64, where a long row may come out in another order.
    Case(np.partition, (2, 40), 7, axis=[-1, None], dtypes=[np.float64], tier=CALLED_BACK),
    Case(np.partition, (2, 3), 1, tier=CALLED_BACK),
    Case(Array.partition, (5, 2), [1, 3], axis=0, call=in_place, tier=CALLED_BACK),
    Case(
        [np.unique, np.unique_values, np.unique_all, np.unique_counts, np.unique_inverse],
        (2, 3),
        tier=NATIVE,
    ),
    Case(
        np.unique,
        (3,),
        call=lambda f, a: f(a[REPEATS], return_counts=True),
        complex=True,
        tier=NATIVE,
    ),
    Case(np.unique, (3, 2), axis=[0, 1], tier=NATIVE),
    Case([np.union1d, np.setdiff1d, np.setxor1d], (4,), (3,), tier=NATIVE),
    Case(np.intersect1d, (4,), call=lambda f, a: f(a[:3], a[1:]), tier=NATIVE),
]
