"""Making, converting, viewing, joining and splitting arrays."""

import copy
import itertools

import numpy as np
from numpy.lib import stride_tricks
from rule_table import CALLED_BACK, NATIVE, Case, Const, Draw, positive

from adcompiler._library.numpy import helpers

Array = np.ndarray
FLOAT_TYPES = [np.float32, np.float64, np.longdouble, np.complex64, np.complex128, np.clongdouble]
PADDINGS = ["constant", "edge", "reflect", "symmetric", "wrap", "linear_ramp"]
PADDINGS += ["mean", "median", "maximum", "minimum"]


def of_a_list(f, *arrays, **options):
    return f(list(arrays), **options)


def with_imaginary_parts(f, a):
    z = a * a + 0j
    f(z, a, np.float64, 8)
    return z


def updated_by_index(f, a):
    a = (a * a).T
    with f(a, flags=["multi_index", "c_index"], op_flags=["readwrite"]) as steps:
        while not steps.finished:
            steps[0] *= a[0, 0] + steps.multi_index[1] + steps.index
            steps.iternext()
    return a


def bend(x, scale=1.0):
    return x * x * scale if x > 0 else np.sin(x)


def padded_by_hand(vector, widths, axis, options):
    vector[: widths[0]] = vector[widths[0]] ** 2


CASES = [
    Case(
        [np.array, np.asarray, np.asanyarray, np.copy, np.asarray_chkfinite],
        (2, 3),
        complex=True,
        tier=NATIVE,
    ),
    Case(
        [np.ascontiguousarray, np.asfortranarray, Array.copy, Array.__array__],
        (2, 3),
        tier=NATIVE,
    ),
    Case(
        np.array, (), (), call=lambda f, a, b: f([[a, 1.0], [b * a, b]]), complex=True, tier=NATIVE
    ),
    Case(np.array, (3,), ndmin=2, dtype=[None, np.float64, np.complex128], tier=NATIVE),
    Case([Array.astype, np.astype], (3,), np.complex128, complex=True, tier=NATIVE),
    Case(np.require, (2, 3), requirements=["F", "O"]),
    Case(FLOAT_TYPES, (), dtypes=(np.float32,), tier={NATIVE: 4}),
    Case(np.float16, at=[1.5], gradient=[1.0]),
    Case(
        [float, Array.__float__, Array.item], (), call=lambda f, x: f(np.array(x)), tier={NATIVE: 2}
    ),
    Case([Array.item], (2, 3), 4, complex=True, tier=NATIVE),
    Case(Array.tolist, (2, 3), complex=True, tier=NATIVE),
    Case(Array.__copy__, (3,), call=lambda _, a: copy.copy(a), tier=NATIVE),
    Case(Array.__deepcopy__, (3,), call=lambda _, a: copy.deepcopy(a), tier=NATIVE),
    Case(Array.__array_wrap__, (2,), (3,), tier=NATIVE),
    Case(Array.getfield, (3,), np.float64, 8, dtypes=(np.complex128,)),
    Case(Array.setfield, (3,), call=with_imaginary_parts, dtypes=(np.float64,)),
    Case(np.from_dlpack, (2, 3), tier=NATIVE),
    Case(Array.to_device, (3,), "cpu"),
    Case(Array.view, (3,), np.float64, dtypes=(np.complex128,)),
    Case([np.asmatrix, np.matrix], (3, 3), call=lambda f, a: np.asarray(f(a) * f(a).T)),
    Case(
        np.matrix,
        (),
        call=lambda f, a: (f([[a, 1.0], [2.0, a * a]]).I ** 2).A,
        covers=[Array.__new__, helpers.over_buffer],
    ),
    Case(
        [np.var, np.ptp, np.average, np.nansum, np.sort],
        (3, 3),
        call=lambda f, a: (f(np.asmatrix(a), 0) * a).A,
    ),
    Case(np.bmat, (2, 2), (2, 1), call=lambda f, a, b: np.asarray(f([[a, b]]))),
    # Made from numbers
    Case(np.full, Const((2, 3)), (3,), complex=True, tier=NATIVE),
    Case(np.full_like, np.zeros((2, 3)), (), tier=NATIVE),
    Case(
        np.linspace,
        (),
        (2,),
        4,
        endpoint=[True, False],
        retstep=[False, True],
        complex=True,
        tier=NATIVE,
    ),
    Case(np.linspace, (2,), (), 4, axis=-1, tier=NATIVE),
    Case(np.logspace, (), (), 4, base=[10.0, 2.0], tier=NATIVE),
    Case(np.geomspace, positive(), positive(2), 4, complex=True, tier=NATIVE),
    Case(np.arange, Draw((), 0, 0.1), 2.0, Draw((), 0.55, 0.6), tier=NATIVE),
    Case(
        np.fromiter,
        (4,),
        call=lambda f, a, **k: f((x * x for x in a), float, **k),
        count=[-1, 2],
        tier=NATIVE,
    ),
    Case(
        np.fromfunction,
        (),
        call=lambda f, a: f(lambda i, j: np.sin(a * i + j), (2, 3)),
        tier=NATIVE,
    ),
    Case(np.meshgrid, (2,), (3,), indexing=["xy", "ij"], sparse=[False, True], tier=NATIVE),
    Case(np.ix_, (2,), (3,), tier=NATIVE),
    Case(np.vander, (3,), N=[None, 4], increasing=[False, True], complex=True, tier=NATIVE),
    Case(np.kaiser, 5, positive(), dtypes=(np.float64,), tier=NATIVE),
    Case(
        itertools.count,
        (),
        (),
        call=lambda f, a, b: list(itertools.islice(f(a, b), 3)),
        tier=NATIVE,
    ),
    Case(
        type(np.mgrid), (), positive(), call=lambda _, a, b: np.mgrid[a:2:3j, 0:b:2j], tier=NATIVE
    ),
    Case(
        type(np.ogrid), (), positive(), call=lambda _, a, b: np.ogrid[a:2:3j, 0:b:2j], tier=NATIVE
    ),
    # Views
    Case(
        [np.reshape, Array.reshape],
        (2, 3),
        Const((3, -1)),
        keywords={"order": ["C", "F"]},
        complex=True,
        tier=NATIVE,
    ),
    Case(
        [np.ravel, Array.ravel, Array.flatten],
        (2, 3),
        keywords={"order": ["C", "F", "K"]},
        tier=NATIVE,
    ),
    Case(
        [np.ravel, Array.flatten],
        (2, 3),
        call=lambda f, a, order: f(a.T, order),
        keywords={"order": ["A", "K"]},
    ),
    Case(
        [np.transpose, Array.transpose, np.permute_dims], (2, 3, 4), Const((1, 2, 0)), tier=NATIVE
    ),
    Case(
        [np.matrix_transpose, np.linalg.matrix_transpose, np.fliplr, np.flipud],
        (2, 3, 4),
        tier=NATIVE,
    ),
    Case(
        [np.swapaxes, Array.swapaxes, np.moveaxis, np.rollaxis],
        (2, 3, 4),
        2,
        0,
        tier=NATIVE,
    ),
    Case([np.squeeze, Array.squeeze], (1, 3, 1), axis=[None, 0], tier=NATIVE),
    Case(np.expand_dims, (2, 3), axis=[0, (1, -1)], tier=NATIVE),
    Case([np.atleast_1d, np.atleast_2d, np.atleast_3d], (), (3,), tier=NATIVE),
    Case(np.broadcast_to, (3, 1), Const((2, 3, 4)), complex=True, tier=NATIVE),
    Case(np.broadcast_arrays, (3, 1), (2,), tier=NATIVE),
    Case(
        np.broadcast,
        (2, 1),
        (3,),
        call=lambda f, a, b: [x * y for x, y in f(a, b)],
        tier=NATIVE,
    ),
    Case(np.ndenumerate, (2, 3), call=lambda f, a: [j * x * x for (_, j), x in f(a)], tier=NATIVE),
    Case(np.flip, (2, 3), axis=[None, 1, (0, 1)], tier=NATIVE),
    Case(np.rot90, (2, 3), k=[1, 2, 3], tier=NATIVE),
    Case([np.diagonal, Array.diagonal], (2, 3, 4), offset=[0, 1], axis1=1, axis2=2, tier=NATIVE),
    Case(np.linalg.diagonal, (2, 3, 4), offset=1, tier=NATIVE),
    Case(stride_tricks.sliding_window_view, (2, 5), 3, axis=1, tier=NATIVE),
    Case(stride_tricks.as_strided, (5,), call=lambda f, a: f(a, (3, 3), a.strides * 2)),
    # Joining and splitting
    Case(
        np.concatenate,
        (2, 3),
        (2, 3),
        call=of_a_list,
        axis=[0, -1, None],
        complex=True,
        tier=NATIVE,
    ),
    Case(np.stack, (2, 3), (2, 3), call=of_a_list, axis=[0, -1], tier=NATIVE),
    Case(
        [np.vstack, np.hstack, np.dstack, np.column_stack],
        (3,),
        (3,),
        call=of_a_list,
        tier=NATIVE,
    ),
    Case(np.block, (2, 2), (2, 1), (3,), call=lambda f, a, b, c: f([[a, b], [c]]), tier=NATIVE),
    Case(type(np.r_), (3,), (), call=lambda _, a, b: np.r_[a, 1.0, b, 0:b:3j], tier=NATIVE),
    Case(type(np.c_), (3,), (3, 2), call=lambda _, a, b: np.c_[a, b], tier=NATIVE),
    Case(type(np.c_), (2, 2, 2), (2, 2, 2), call=lambda _, a, b: np.c_[a, b].ravel(), tier=NATIVE),
    Case(np.append, (2, 3), (1, 3), axis=[None, 0], tier=NATIVE),
    Case(np.insert, (2, 3), 1, (), axis=[None, 0, 1], tier=NATIVE),
    Case(np.insert, (4,), [3, 1, 1], (3,), tier=NATIVE),
    Case(
        np.delete,
        (3, 4),
        obj=[1, slice(0, 3, 2), np.array([0, 2])],
        axis=[1, None],
        tier=NATIVE,
    ),
    Case(
        [np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit],
        (2, 4, 2),
        2,
        tier=NATIVE,
    ),
    Case(np.split, (5,), [1, 3], tier=NATIVE),
    Case(np.tile, (2, 3), reps=[2, (2, 1, 2)], tier=NATIVE),
    Case([np.repeat, Array.repeat], (2, 3), np.array([2, 0, 1]), axis=1, tier=NATIVE),
    Case(np.repeat, (2, 3), 2, tier=NATIVE),
    Case(np.resize, (2, 3), Const((3, 3)), tier=NATIVE),
    Case(np.roll, (2, 3), 1, axis=[None, 1, (0, 1)], tier=NATIVE),
    Case(np.pad, (3, 4), Const(((1, 2), (2, 1))), mode=PADDINGS, tier=NATIVE),
    Case(np.pad, (2, 3), pad_width=[1, 4], mode=["wrap", "edge", "constant"], tier=NATIVE),
    Case(np.pad, (3,), 5, mode=["reflect", "symmetric"], reflect_type="odd", tier=NATIVE),
    Case(
        np.pad, (3,), (), call=lambda f, a, c: f(a, 2, constant_values=c), complex=True, tier=NATIVE
    ),
    Case(
        np.pad,
        (3,),
        (2,),
        call=lambda f, a, c: f(a, 2, "linear_ramp", end_values=c),
        tier=CALLED_BACK,
    ),
    Case(np.pad, (2, 3), 1, padded_by_hand),
    Case(np.trim_zeros, (3,), tier=NATIVE),
    Case(np.trim_zeros, (3,), call=lambda f, a: f(np.pad(a, 1))),
    Case([np.diag, np.diagflat, np.tril, np.triu], (3,), k=[0, -1], tier=NATIVE),
    Case([np.diag, np.tril, np.triu], (3, 4), k=1, complex=True, tier=NATIVE),
    # Functions as arguments
    Case(np.apply_along_axis, np.cumprod, 0, (2, 3), tier=NATIVE),
    Case(np.apply_over_axes, np.prod, (2, 3, 2), [0, 2], tier=NATIVE),
    Case(np.nditer, (2, 3), (3,), call=lambda f, a, b: [x * y for x, y in f([a[::-1], b])]),
    Case(np.nditer, (2, 3), call=updated_by_index),
    Case(np.vectorize, (3,), call=lambda f, a: f(divmod, cache=True)(a, 0.37)),
    Case(
        np.vectorize,
        (2, 3),
        (3,),
        call=lambda f, a, b: f(bend)(a, b),
        covers=[np.vectorize._vectorize_call],
        tier=NATIVE,
    ),
    Case(
        np.vectorize,
        (3,),
        (),
        call=lambda f, a, b: f(bend, otypes=[float])(a, scale=b),
        tier=NATIVE,
    ),
    Case(np.vectorize, (2, 3), call=lambda f, a: f(np.outer, signature="(n),(n)->(n,n)")(a, a)),
    Case(
        np.piecewise,
        (6,),
        call=lambda f, x: f(x, [x < 0, x > 1], [np.sin, 2.0, np.square]),
        tier=NATIVE,
    ),
]
if hasattr(np, "row_stack"):
    CASES.append(Case(np.row_stack, (3,), (2, 3), call=of_a_list))
if hasattr(np, "unstack"):
    CASES.append(Case(np.unstack, (2, 3), axis=[0, 1], tier=NATIVE))
