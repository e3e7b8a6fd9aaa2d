"""Complex numbers in typed code, judged by NumPy's values and by the tape's derivatives."""

import cmath
import collections
import itertools
import os
from unittest import mock

import numpy as np
import pytest
from complex_programs import PROGRAMS, complexes, library_calls, reals

import adcompiler as ad
from adcompiler import _platform
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.pipeline import type_call
from adcompiler._jit import attempts, derivatives
from adcompiler._jit.dump.modules import pullback_source
from adcompiler._tape.replay import Log

BACKENDS = "numpy", "auto"
each_program = pytest.mark.parametrize(
    ("function", "args"), PROGRAMS, ids=[function.__name__ for function, _ in PROGRAMS]
)


def on_tape(derivative, *args):
    with mock.patch.dict(os.environ, ADCOMPILER_BACKEND="interpreter"):
        return derivative(*args)


def typed(use, function, args, backend, **options):
    """What typed code gives, with no way to fall back on the tape."""
    request = Request(function, tuple(args), {}, tuple(range(len(args))), **options)
    found = attempts.attempt(request, backend, use, Log())
    assert not isinstance(found, Exception), found.reason
    return found


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        assert (type(mine), np.result_type(mine)) == (type(theirs), np.result_type(theirs))
        tolerance = 2000 * np.finfo(np.result_type(theirs)).eps
        np.testing.assert_allclose(mine, theirs, atol=tolerance * np.max(np.abs(theirs)), rtol=0)


@each_program
def test_gradients(function, args):
    expected = on_tape(ad.grad(function, tuple(range(len(args)))), *args)
    for backend in BACKENDS:
        value, gradients = typed(derivatives.gradient, function, args, backend)
        assert_same([value, *gradients], [function(*args), *expected])
    interface = type_call(Request(function, args, {}, (0,)), native=True).interface
    assert function is library_calls or not interface.interpreted


def with_itself(x):
    return (x * x + 0.25) if np.ndim(x) else type(x)(x * x + 0.25)


@each_program
def test_forward_mode_and_dumps(function, args):
    gradients = on_tape(ad.grad(function, tuple(range(len(args)))), *args)
    tangents = list(map(with_itself, args))
    slope = sum(np.vdot(g, t).real for g, t in zip(gradients, tangents, strict=True))
    _, found = typed(lambda call: derivatives.jvp(call, tangents), function, args, "numpy")
    assert_same([found], [type(found)(slope)])
    names = function.__code__.co_varnames[: len(args)]
    request, module = Request(function, args, {}, tuple(range(len(args))), names=names), {}
    exec(pullback_source(request), module)
    for mine, theirs in zip(
        module[f"{function.__name__}_pullback"](*args)[1](1.0), gradients, strict=True
    ):
        assert_same([np.asarray(mine)], [np.asarray(theirs)])


def spiral(z):
    w = z
    for _ in range(len(z)):
        w = w * z[::-1].conj() / (3 + z.imag) + np.exp(z)
    return np.sum(np.abs(w) ** 2 + np.angle(w))


def power(z):
    return np.sum(np.abs(z) ** 2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("function", "z"), [(spiral, complexes(10)), (power, np.zeros(3, complex))]
)
def test_second_order(function, z, backend):
    v = complexes(len(z))
    found = typed(lambda call: derivatives.hessian_product(call, [v])[0], function, [z], backend)
    assert_same([found], [on_tape(ad.hvp(function), z, v)])


def scattered(z, w, x):
    return z * w + x, np.sum(z).conjugate(), w / 2


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_results_and_cotangents(dtype, backend):
    args = complexes(70).astype(dtype), dtype(0.5 - 2j), reals(70).astype(np.finfo(dtype).dtype)
    seeds = complexes(70).astype(dtype), dtype(1j), dtype(3)
    value, back = typed(derivatives.pullback, scattered, args, backend)
    assert_same(value, scattered(*args))
    assert_same(back(seeds), on_tape(ad.pullback, scattered, *args)[1](seeds))
    _, tangents = typed(lambda call: derivatives.jvp(call, args), scattered, args, backend)
    assert_same(tangents, on_tape(ad.jvp, scattered, args, args)[1])


def elementary(z):
    return (
        *(np.sqrt(z), np.exp(z), np.exp2(z), np.expm1(z), np.log(z), np.log10(z), np.log1p(z)),
        *(np.sin(z), np.cos(z), np.tan(z), np.sinh(z), np.cosh(z), np.tanh(z)),
        *(np.arcsin(z), np.arccos(z), np.arctan(z), np.arcsinh(z), np.arccosh(z), np.arctanh(z)),
        *(-1 * z, 1 - z, z / 2, 1 / z, z**3, z**0.3, 2**z),
    )


POWERS = 24, 25  # the places of z**0.3 and 2**z


def grid(parts, dtype):
    return np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_branch_cuts_and_signed_zeros(dtype):
    z = grid([0.0, -0.0, 1e-9, 0.5, -0.5, 1, -1, 2, -3, 40], dtype)
    values = typed(lambda call: call.run(call.mode("value")), elementary, [z], "native")
    with np.errstate(all="ignore"):
        expected = elementary(z)
    for position, (mine, theirs) in enumerate(zip(values, expected, strict=True)):
        finite, eps = np.isfinite(theirs), np.finfo(dtype).eps
        np.testing.assert_array_equal(np.isfinite(mine), finite, str(position))
        mine, theirs = mine[finite], theirs[finite]
        np.testing.assert_allclose(mine, theirs, 100 * eps, 2 * eps, err_msg=str(position))
        if _platform.IS_WINDOWS and position in POWERS:
            continue  # whose C library loses the sign of a zero there
        for found, wanted in ((mine.real, theirs.real), (mine.imag, theirs.imag)):
            differs = (wanted == 0) & (found == 0) & (np.signbit(found) != np.signbit(wanted))
            assert not differs.any(), (position, z[finite][differs])


def on_cuts(z):
    y = np.sqrt(z) + np.log(z) + np.arcsin(z) + 2 * np.arccos(z) + np.arccosh(z) + np.arctanh(z)
    y = y + np.arcsinh(z) + np.arctan(z) + np.tan(z) + z**0.3
    return np.sum(y.real + 2 * y.imag)


@pytest.mark.parametrize("backend", BACKENDS)
def test_slopes_on_branch_cuts(backend):
    z = grid([0.0, -0.0, 0.5, 2, -3], complex)
    z = z[z != 0]
    assert_same(
        typed(derivatives.gradient, on_cuts, [z], backend)[1], [on_tape(ad.grad(on_cuts), z)]
    )


def far(z):
    return np.exp(z), np.cos(1j * z), np.sqrt(z * 2e305), np.tanh(z), 1e300 / (z * 1e300)


def test_nothing_overflows_early():
    z = np.array([710 + 0.8j, 710 - 0.8j, -800 + 700j, 1e-320 + 1e-3j])
    values = typed(lambda call: call.run(call.mode("value")), far, [z], "native")
    with np.errstate(all="ignore"):
        for mine, theirs in zip(values, far(z), strict=True):
            # Windows' own complex `exp` does overflow early.
            is_judge = np.isfinite(theirs) | (not _platform.IS_WINDOWS)
            np.testing.assert_allclose(mine[is_judge], theirs[is_judge], rtol=1e-13)


def masked(z):
    return np.sum(np.where(z == 0, 0, np.log(z)).real)


def root(z):
    return np.cos(np.sqrt(z)).real


@pytest.mark.parametrize("backend", BACKENDS)
def test_zero_times_inf(backend):
    with np.errstate(all="ignore"):
        gradient = typed(derivatives.gradient, masked, [np.array([0, 2j])], backend)[1]
    assert_same(gradient, [np.array([0, 0.5j])])
    with pytest.warns(ad.GradientWarning):
        ad.grad(root, backend=backend)(np.complex128(0))


def logarithm(x):
    return cmath.log(x).real


def inverse(z):
    return (1 / z).real


def truncated(z):
    return float(z)


def itself(z):
    return z * 2


def test_errors_are_pythons():
    for function, x, error in [
        (logarithm, 0.0, ValueError),
        (inverse, 0j, ZeroDivisionError),
        (truncated, 1j, TypeError),
        (itself, 1j, (TypeError, ad.ADError)),
    ]:
        with pytest.raises(error):
            ad.grad(function, backend="numpy")(x)


def rotated(x, state):
    state[1:] *= np.exp(1j * x)
    return state.sum().real


def test_writes_reach_the_caller():
    state, expected = np.ones(3, complex), np.ones(3, complex)
    rotated(0.5, expected)
    assert ad.grad(rotated, backend="native")(0.5, state) == pytest.approx(-2 * np.sin(0.5))
    np.testing.assert_allclose(state, expected)


def through_python(z, w):
    for _ in range(2):
        z = collections.deque([w, z * w]).pop() + collections.deque([w * w]).pop()
    return np.abs(z).sum()


@pytest.mark.parametrize("backend", BACKENDS)
def test_lines_that_python_runs(backend):
    args = complexes(5), 0.5 + 1j
    found = typed(derivatives.gradient, through_python, args, backend)[1]
    assert_same(found, on_tape(ad.grad(through_python, (0, 1)), *args))
