"""Products of vectors, matrices and tensors, convolutions and Fourier transforms."""

import operator

import numpy as np
from rule_table import CALLED_BACK, NATIVE, Case, Const

from adcompiler._library.numpy.products import einsum, inner, matmul

MODES = ["full", "same", "valid"]
NORMS = [None, "ortho", "forward"]
fft = np.fft
EINSUMS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "ij,kj": [(2, 3), (4, 3)],
    "bij,bjk->bki": [(2, 2, 3), (2, 3, 4)],
    "ij,ij->i": [(2, 3), (2, 3)],
    "ij,ij->ij": [(2, 1), (1, 3)],
    "ijk,jkl": [(2, 1, 3), (4, 3, 2)],
    "i,i": [(3,), (1,)],
    "i,j,k->kji": [(2,), (3,), (2,)],
    "i,ij,j->": [(2,), (2, 3), (3,)],
    "ii,i": [(3, 3), (3,)],
    "ij,kl->i": [(2, 3), (2, 2)],
    "...ij,...j->...i": [(4, 1, 2, 3), (2, 3)],
    "a...,Z...": [(2, 3), (4, 1)],
    ",i": [(), (3,)],
    "ii": [(3, 3)],
    "iji->ji": [(3, 2, 3)],
    "ijk->j": [(2, 3, 4)],
}


def diagonal_overwritten(f, a, v):
    a = a * a
    f("ii->i", a)[:] = v
    return a


CASES = [
    Case(
        [np.matmul, operator.matmul, np.linalg.matmul],
        (2, 1, 2, 3),
        (3, 3, 4),
        complex=True,
        tier=NATIVE,
    ),
    Case(matmul.matmulz, (2, 3), (3, 4), complex=True, tier=NATIVE),
    Case([np.matmul, np.dot], (3,), (2, 3, 4), complex=True, tier=NATIVE),
    Case([np.matmul, np.dot, np.inner], (2, 4, 3), (3,), tier=NATIVE),
    Case(
        [np.matmul, np.dot, np.inner, np.vdot, np.outer, np.linalg.outer],
        (3,),
        (3,),
        complex=True,
        tier=NATIVE,
    ),
    Case([np.dot, np.ndarray.dot, np.inner, np.kron], (2, 3), (2, 3, 3), complex=True, tier=NATIVE),
    Case([np.dot, np.inner, np.kron], (), (2, 3), tier=NATIVE),
    Case([np.dot, np.inner, np.matmul], (3, 3, 3), (3, 3, 3), tier=NATIVE),
    Case(np.vdot, (2, 3), (3, 2), tier=NATIVE),
    Case([np.vecdot, np.linalg.vecdot], (2, 3), (2, 3), axis=[-1, 0], complex=True, tier=NATIVE),
    Case(np.vecdot, (2, 3), (3,), keepdims=True, tier=NATIVE),
    Case(
        [np.tensordot, np.linalg.tensordot],
        (2, 3, 4),
        (3, 4, 2),
        axes=[2, 0, ((0, 2), (2, 1))],
        tier=NATIVE,
    ),
    Case([np.cross, np.linalg.cross], (2, 3), (3,), complex=True, tier=NATIVE),
    Case(np.cross, (3,), (3,), tier=NATIVE),
    Case(np.cross, (3, 2), (3, 2), axis=0, tier=NATIVE),
    Case(
        np.linalg.multi_dot,
        (2,),
        (2, 3),
        (3, 4),
        (4, 2),
        call=lambda f, *chain: f(chain),
        tier=NATIVE,
    ),
    *[
        Case(np.einsum, text, *shapes, complex=True, tier=NATIVE)
        for text, shapes in EINSUMS.items()
    ],
    Case(np.einsum, (2, 3), [0, 1], (3, 4), [1, ...], [..., 0], optimize=True, tier=NATIVE),
    Case(np.einsum, "ij,jk,kl", (4, 2), (2, 4), (4, 2), optimize=[True, False], tier=NATIVE),
    Case(np.einsum, (3, 3), (3,), call=diagonal_overwritten, covers=[einsum.diagonals]),
    Case([np.convolve, np.correlate], (6,), (3,), mode=MODES, complex=True, tier=NATIVE),
    Case([np.convolve, np.correlate], (5,), (4,), mode="same", tier=NATIVE),
    Case([np.convolve, np.correlate], (2,), (5,), mode=MODES, tier=NATIVE),
    Case(inner.correlatez, (5,), (3,), complex=True, tier=CALLED_BACK),
    Case(
        np.convolve,
        np.array([np.inf, 2.0, 3.0]),
        at=[[1.0, 1.0]],
        call=lambda f, a, v: f(a, v)[2:],
        gradient=[[3, 5]],
        tier=NATIVE,
    ),
    Case(
        np.einsum,
        np.array([[np.nan, 1.0], [2.0, 3.0]]),
        at=[[1.0, 1.0]],
        call=lambda f, x, m: f("j,ij", x, m)[1],
        gradient=[[2, 3]],
        tier=NATIVE,
    ),
    Case(
        [fft.fft, fft.ifft, fft.irfft],
        (3, 4),
        n=[None, 3, 8],
        axis=[-1, 0],
        complex=True,
        tier=NATIVE,
    ),
    Case([fft.rfft, fft.ihfft], (3, 4), n=[None, 3, 6], axis=[-1, 0], tier=NATIVE),
    Case([fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft], (5,), norm=NORMS, tier=NATIVE),
    Case(
        [fft.fft2, fft.ifft2, fft.irfft2, fft.fftn, fft.ifftn, fft.irfftn],
        (2, 3, 4),
        complex=True,
        tier=NATIVE,
    ),
    Case(
        [fft.rfft2, fft.rfftn, fft.fftn, fft.irfftn],
        (2, 3, 4),
        Const((3, 5)),
        Const((2, 0)),
        tier=NATIVE,
    ),
    Case(fft.hfft, (4,), n=[None, 7], dtypes=(np.complex128, np.complex64), tier=NATIVE),
    Case([fft.fftshift, fft.ifftshift], (3, 4), axes=[None, 0], tier=NATIVE),
    Case([fft.fftfreq, fft.rfftfreq], 5, (), tier=NATIVE),
]
if hasattr(np, "matvec"):
    CASES.append(Case(np.matvec, (2, 4, 3), (3,), complex=True, tier=NATIVE))
    CASES.append(Case(np.vecmat, (2, 3), (3, 4), complex=True, tier=NATIVE))
