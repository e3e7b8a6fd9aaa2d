"""What a gradient saves and allocates follows the work of the plain call."""

import runpy
import tracemalloc

import numpy as np
import pytest
from derived_programs import gradient_program

import adcompiler as ad
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.language import regions
from adcompiler._compiler.ir.nodes import Kind

MATRIX = np.random.default_rng(0).normal(size=(70, 70)) / 8


def saved_in_loops(program):
    """The rank of each saved value, and how many loops are around it."""
    blocks = [block for op in program.walk() for block in op.blocks]
    pushes = [(op, block) for block in blocks for op in block.ops if op.kind is Kind.PUSH]
    return {(len(op.args[0].shape), block.loop_depth) for op, block in pushes}


def assert_right_slope(f, x, *rest, backend="native"):
    direction, step = np.random.default_rng(1).normal(size=x.shape), 1e-6
    slope = (f(x + step * direction, *rest) - f(x - step * direction, *rest)) / (2 * step)
    value, gradient = ad.value_and_grad(f, backend=backend)(x, *rest)
    assert value == pytest.approx(f(x, *rest), rel=1e-12)
    assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-6)


def joined(A, trips):
    K, u = np.vstack([A[20:], A[:20]]), A[0]
    for _ in range(trips):
        u = np.tanh(K @ u)
    return np.sum(u)


def sliced_and_written_later(A, trips):
    K, u = 2 * A, A[0, 1:]
    K[0, 0] = 0
    for t in range(trips):
        if t % 2:
            u = np.tanh(K[1:, :-1].T @ u)
    K[3] = 1
    return np.sum(u) + np.sum(K * K)


def listed(A, trips):
    layers, u = [], A[0]
    for k in range(trips):
        layers.append(A / (k + 1))
    for _ in range(trips):
        for W in layers:
            u = np.tanh(W @ u + 1)
    return np.sum(u)


def updated_between_solves(A, trips):
    K, u = A.copy(), A[0]
    for _ in range(trips):
        for _ in range(trips):
            u = np.tanh(K.T @ u)
        K[0] += u
    return np.sum(u)


def by_elements(A, trips):
    K, u = np.roll(A, 1, axis=0), A[0]
    for _ in range(trips):
        v = np.zeros(len(u))
        for i in range(len(u)):
            for j in range(len(u)):
                v[i] += K[i, j] * u[j]
        u = np.tanh(v)
    return np.sum(u)


@pytest.mark.parametrize(
    ("f", "never"),
    [
        (joined, (2, 1)),
        (sliced_and_written_later, (2, 1)),
        (listed, (2, 2)),
        (updated_between_solves, (2, 2)),
        (by_elements, (0, 3)),
    ],
)
def test_a_matrix_that_a_loop_only_reads_is_not_saved_on_each_trip(f, never):
    saved = saved_in_loops(gradient_program(f, (MATRIX, 3)))
    assert saved and never not in saved
    assert_right_slope(f, MATRIX, 3)


def test_a_list_that_stays_empty_has_a_snapshot_too():
    assert_right_slope(listed, MATRIX, 0)


def parts_of_broadcasts(x, n):
    rows = np.broadcast_to(x, (n, len(x)))
    columns = np.broadcast_to(x[:, None], (3, len(x), n))
    parts = np.sum(rows[::100, 2:] ** 2) + np.sum(columns[1, ::-2, None, 5:7] ** 3)
    return parts + rows[7, 3] * columns[2, 4, 9] + np.sum(np.sin(rows[:9, 1]))


def test_parts_of_a_broadcast_have_no_cotangent_of_its_size():
    program = gradient_program(parts_of_broadcasts, (MATRIX[0], 500))
    buffers = [op.outs[0] for op in program.walk() if op.kind is Kind.BUFFER]
    assert all(sum(dim.const is None for dim in buffer.shape) <= 1 for buffer in buffers)
    assert_right_slope(parts_of_broadcasts, MATRIX[0], 500)


def one_entry(x, log, step):
    log[step, 2] = loss = np.sum(x * x)
    return loss


def rows_in_a_loop(x, log, step):
    x = x + log[step, : len(x)]
    for k in range(step):
        x = np.sin(x)
        if k % 2:
            log[-k, 20:10:-2] = x
        log.T[3:5, k // 2] = k
    return np.sum(x)


def read_after_writing(x, log, step):
    log[step, 0] += x[0]
    log[3, 0] *= x[1]
    return log[step, 0] ** 2 + log[4, 0] * x[2]


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("f", [one_entry, rows_in_a_loop, read_after_writing])
def test_a_few_writes_do_not_copy_a_large_array(f, backend):
    x, log = MATRIX[0, :5], np.asfortranarray(np.random.default_rng(2).normal(size=(500, 400)))
    expected, gradient = log.copy(), ad.value_and_grad(f, backend=backend)
    for step in (5, 4, 3):
        direction = MATRIX[1, :5] * 1e-6
        rise = f(x + direction, expected.copy(), step) - f(x - direction, expected.copy(), step)
        value, found = gradient(x, log, step)
        assert value == pytest.approx(f(x, expected, step))
        assert 2 * found @ direction == pytest.approx(rise, rel=1e-6)
        np.testing.assert_allclose(log, expected, rtol=1e-14)
    tracemalloc.start()
    gradient(x, log, 6)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < log.nbytes / 20


def test_an_array_that_is_filled_is_not_logged():
    def filled(x, out):
        for k in range(len(out)):
            out[k] = x * k
        return x

    typed = pipeline.type_call(Request(filled, (1.0, np.zeros(50_000)), {}, (0,)), True)
    assert typed.interface.patched


def test_typing_a_nest_of_loops_does_not_double_with_each_level(tmp_path, monkeypatch):
    trips, path, passes = ["n"] * 11 + ["2"] * 3, tmp_path / "nest.py", []
    loops = "".join(f"{' ' * k}for i{k} in range({n}):\n" for k, n in enumerate(trips, 1))
    path.write_text(f"def f(x, n):\n t = 0\n{loops}{' ' * 15}t = 0.5 * t + x * x\n return t\n")
    type_body = regions.Loop.type_body
    monkeypatch.setattr(regions.Loop, "type_body", lambda *a: passes.append(type_body(*a)))
    gradient = ad.grad(runpy.run_path(str(path))["f"], backend="native")
    assert gradient(0.3, 2) == pytest.approx(1.2)
    assert len(passes) < 2 * len(trips) ** 2


def test_a_factorisation_saves_what_it_overwrites_and_not_the_slices_that_it_reads():
    def factored(a):
        a = a + 4 * np.eye(len(a))
        for i in range(len(a)):
            for j in range(i):
                a[i, j] -= 0.5 * a[i, :j] @ a[j, :j]
                a[i, j] /= a[j, j]
            a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
        return np.sum(a**2)

    assert {rank for rank, _ in saved_in_loops(gradient_program(factored, (MATRIX,)))} == {0}
    assert_right_slope(factored, MATRIX)


def test_a_row_of_a_chosen_array_is_read_without_a_copy_of_the_whole():
    def switched(a):
        u, b, c = a[0], a * a, np.sin(a)
        for i in range(len(a)):
            table = a if u[0] > 0 else b if u[1] > 0 else c
            u = np.sin(3 * u * table[i] + table[i, 2] + u[::-1])
        return np.sum(u)

    branches = [op for op in gradient_program(switched, (MATRIX,)).walk() if op.kind is Kind.IF]
    assert all(len(out.shape) < 2 for op in branches for out in op.outs)
    assert_right_slope(switched, MATRIX[:12])
