"""Sparse matrices in typed code, judged by SciPy's values and by the tape's derivatives."""

import os
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, MatrixRankWarning, cg, spsolve
from sparse_programs import COLUMNS, PATTERN, PROGRAMS, ROWS, N, assembled, reals

import adcompiler as ad
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.pipeline import type_call
from adcompiler._jit import attempts, derivatives
from adcompiler._jit.dump.modules import pullback_source
from adcompiler._library.scipy.sparse.typed import factorisation, narrow_bands
from adcompiler._tape.replay import Log

UPPER = np.triu(np.ones((3, 3)))


def on_tape(derivative, *args):
    with mock.patch.dict(os.environ, ADCOMPILER_BACKEND="interpreter"):
        return derivative(*args)


def request_for(function, args):
    names = function.__code__.co_varnames[: len(args)]
    return Request(function, tuple(args), {}, tuple(range(len(args))), names=names)


def typed(use, function, args, backend):
    """What typed code gives, with no line left to Python."""
    found = attempts.attempt(request_for(function, args), backend, use, Log())
    assert not isinstance(found, Exception), found.reason
    assert not attempts.find_variant(request_for(function, args), backend)[0].interface.escapes
    return found


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        assert type(mine) is type(theirs)
        mine, theirs = (x.toarray() if sp.issparse(x) else x for x in (mine, theirs))
        np.testing.assert_allclose(mine, theirs, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("function", "args"), PROGRAMS, ids=[f.__name__ for f, _ in PROGRAMS])
def test_gradients(function, args):
    expected = on_tape(ad.grad(function, tuple(range(len(args)))), *args)
    backend = "auto" if function.__name__ in ("assembled", "layer", "item_by_item") else "numpy"
    value, gradients = typed(derivatives.gradient, function, args, os.environ.get("ON", backend))
    assert_same([value, *gradients], [function(*args), *expected])


def test_second_order():
    k, v = reals(N - 1), reals(N - 1)
    found = typed(lambda call: derivatives.hessian_product(call, [v])[0], assembled, [k], "numpy")
    assert_same([found], [on_tape(ad.hvp(assembled), k, v)])


def test_forward_mode_and_the_dump():
    k, v, module = reals(N - 1), reals(N - 1), {}
    gradient = on_tape(ad.grad(assembled), k)
    assert_same(
        [typed(lambda call: derivatives.jvp(call, [v]), assembled, [k], "numpy")[1]], [gradient @ v]
    )
    exec(pullback_source(request_for(assembled, [k])), module)
    assert_same(module["assembled_pullback"](k)[1](1.0), [gradient])


def ring(k):
    n = len(k)
    ahead = sp.coo_array((k, (np.arange(n), (np.arange(n) + 2) % n)), shape=(n, n))
    return np.sum(spsolve((4 * sp.eye_array(n) - ahead).tocsc(), k) ** 2)


@pytest.mark.parametrize("n", [40, narrow_bands.LARGEST_ORDER + 2])
def test_one_factorisation_serves_both_passes(n):
    """The ring has two components, each of which is a narrow band once it is renumbered."""
    k, real = reals(n), scipy.linalg.get_lapack_funcs
    with (
        mock.patch.object(scipy.linalg, "get_lapack_funcs", side_effect=real) as bands,
        mock.patch.object(factorisation.linalg, "splu", wraps=factorisation.linalg.splu) as others,
    ):
        found = typed(derivatives.gradient, ring, [k], "numpy")[1]
    assert (bands.call_count, others.call_count) == ((1, 0) if n == 40 else (0, 1))
    assert_same(found, [on_tape(ad.grad(ring), k)])


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", ["definite", "indefinite", "lopsided", "wide"])
def test_each_factorisation(kind, dtype):
    n = 200
    dense = np.diag(np.full(n, 3.0)) + np.eye(n, k=1) + np.eye(n, k=-1)
    dense[{"definite": (0, 0), "indefinite": (5, 5), "lopsided": (5, 7), "wide": (0, -1)}[kind]] = (
        9 if kind == "definite" else -4
    )
    matrix, b = sp.coo_array(dense * (1 + 1j if dtype is complex else 1)), reals(n, 2).astype(dtype)
    solve = factorisation.Factorisation(matrix.data, matrix.row, matrix.col, n).solve
    assert_same([matrix @ solve(b, False), matrix.conj().T @ solve(b, True)], [b, b])


def floating(k):
    matrix = sp.diags([-k, np.append(k, 0) + np.append(0, k), -k], [-1, 0, 1], format="csr")
    return np.sum(spsolve(matrix, np.ones(N)))


def out_of_range(values):
    return sp.coo_array((values, (ROWS - 1, COLUMNS)), shape=(N, N)).sum()


def test_failures_are_scipys():
    with pytest.warns(MatrixRankWarning):
        assert np.isnan(ad.value_and_grad(floating, backend="numpy")(np.ones(N - 1))[0])
    with pytest.raises(ValueError, match="negative"):
        ad.grad(out_of_range, backend="numpy")(reals(40))


def half_typed(values):
    matrix = sp.csr_matrix((values, (ROWS, COLUMNS)), shape=(N, N))
    return np.sum(np.asarray(matrix.sum(axis=1)).ravel() ** 2) + PATTERN.max() * values[0]


def test_other_methods_run_in_python():
    values = reals(40)
    assert_same(
        [ad.grad(half_typed, backend="numpy")(values)], [on_tape(ad.grad(half_typed), values)]
    )


def preconditioned(k):
    matrix = sp.diags([-k[1:], 4 + k, -k[1:]], [-1, 0, 1], format="csr")
    diagonal = matrix.diagonal()
    jacobi = LinearOperator(matrix.shape, matvec=lambda r: r / diagonal)
    return np.sum(cg(matrix, np.ones(N), rtol=1e-13, M=jacobi)[0])


def direct(k):
    return np.sum(spsolve(sp.diags([-k[1:], 4 + k, -k[1:]], [-1, 0, 1], format="csr"), np.ones(N)))


def test_a_preconditioner_may_depend_on_the_arguments():
    k = reals(N)
    assert_same([ad.grad(preconditioned, backend="numpy")(k)], [on_tape(ad.grad(direct), k)])


def classes(x, left, right):
    a, b = (cls(sp.coo_array((x, (ROWS, COLUMNS)), shape=(N, N))) for cls in (left, right))
    results = a + b, a @ b, 2 * a, a.T, a.multiply(b), sp.vstack([a, b])
    return x.sum(), [type(result).__name__ for result in results]


def test_results_have_scipys_classes():
    args = reals(40), sp.coo_matrix, sp.csc_array
    typing = type_call(Request(classes, args, {}, (0,), True), native=False)
    assert str(classes(*args)[1]) in str(typing.interface.result)


def with_constant_operators(x):
    second = sp.diags([1, -2, 1], [-1, 0, 1], shape=(3, 3))
    return np.sum((sp.kron(np.eye(2), second) @ np.tile(x, 2)) ** 2) + x @ (
        sp.csr_matrix(UPPER) @ x
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_constant_dense_matrix_becomes_sparse():
    found = typed(derivatives.gradient, with_constant_operators, [x := reals(3)], "numpy")
    assert_same(found[1], [on_tape(ad.grad(with_constant_operators), x)])


def test_only_a_method_that_is_declined_escapes():
    def f(values):
        matrix = sp.csr_matrix((values, (ROWS, COLUMNS)), shape=(N, N))
        return np.sum(np.asarray(matrix + np.eye(N)) * np.asarray(matrix.todense() ** 2))

    gradient, values = ad.grad(f, backend="numpy"), reals(40)
    assert_same([gradient(values)], [on_tape(ad.grad(f), values)])
    assert attempts.find_variant(request_for(f, [values]), "numpy")[0].interface.escapes


def test_conjugate_gradients_that_stop_early_warn():
    def f(k):
        return np.sum(cg(sp.diags([-k[1:], 4 + k, -k[1:]], [-1, 0, 1]), np.ones(N), maxiter=2)[0])

    with pytest.warns(ad.GradientWarning, match="did not converge"):
        ad.grad(f, backend="numpy")(reals(N))
