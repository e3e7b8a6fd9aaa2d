"""Whole programs in machine code: memory, the entry point, calls out, and failures."""

import gc
import math
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from derived_programs import gradient_program
from native_programs import Program, RandomLoops, compare_random

import adcompiler as ad
from adcompiler._compiler.backends.llvm import machine, support, threads
from adcompiler._compiler.backends.llvm.lanes.plans import choose_loops, lane_count, leading_ops
from adcompiler._compiler.ir.nodes import (
    ALL,
    F64,
    FOREVER,
    I64,
    ONE,
    TRUE,
    ZERO,
    Callback,
    Kind,
    Stack,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import Slot, call
from adcompiler._compiler.pipeline import for_machine_code
from adcompiler._errors import Location, Untypable


def run_script(script, **environment):
    start = f"import sys; sys.path.append({str(Path(__file__).parents[3])!r})"
    command = [sys.executable, "-c", f"{start}\nfrom native_programs import *\n{script}"]
    options = {"cwd": Path(__file__).parent, "env": {**os.environ, **environment}}
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("seed", range(10))
def test_random_programs(seed):
    compare_random(seed)


@pytest.mark.parametrize("seed", range(9))
def test_random_loops(seed):
    compare_random(seed, RandomLoops)


def pair_energy(x, cutoff):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            distance = np.sum((x[i] - x[j]) ** 2)
            if distance < cutoff:
                energy += 1e8 * np.sign(x[j, 0]) / (0.1 + distance)
    return energy


def roots(x, tolerance):
    total = 0.0
    for i in range(len(x)):
        root = 1.0
        while abs(root * root - x[i, 0] ** 2) > tolerance * 1e-9:
            root = 0.5 * (root + x[i, 0] ** 2 / root)
            total += 1e8 * (root - 0.7)
    return total


@pytest.mark.parametrize("function", [pair_energy, roots])
def test_sums_of_independent_terms_are_jammed_and_vectorised_but_keep_their_order(function):
    arguments = np.random.default_rng(0).normal(size=(37, 2)), 2.0
    program = gradient_program(function, arguments)
    outermost = [op for op in program.ops if op.kind is Kind.LOOP]
    assert len(outermost) == 1
    assert len(choose_loops(program)) == (lane_count() >= 4)
    value, gradient = ad.value_and_grad(function, backend="native")(*arguments)
    assert value == function(*arguments)
    np.testing.assert_allclose(gradient, ad.grad(function, backend="numpy")(*arguments), rtol=1e-9)


def near_pairs(x, weights, cutoff):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            distance = math.sqrt(np.sum((x[i] - x[j]) ** 2)) / (1.0 + abs(x[j, 2]))
            if distance < cutoff:
                energy += weights[i] * math.exp(-distance) * x[j, 1]
    return energy


def test_lanes_that_run_ahead_of_their_branch_and_hold_sums_in_registers():
    native, plain = (ad.value_and_grad(near_pairs, (0, 1), backend=b) for b in ("native", "numpy"))
    x, weights = np.random.default_rng(0).normal(size=(26, 3)), np.linspace(1, 2, 26)
    for loop in choose_loops(gradient_program(near_pairs, (x, weights, 1.0), (0, 1))):
        assert leading_ops(loop.blocks[0])
    # With no near pair, the weights are never read, so there may be too few.
    for case in (x, weights, 1.0), (x[:9], weights, 99.0), (x, weights[:9], 0.0):
        (value, found), (expected, slopes) = native(*case), plain(*case)
        assert value == pytest.approx(expected, rel=1e-14)
        np.testing.assert_allclose(np.append(*found), np.append(*slopes), rtol=1e-11, atol=1e-14)


def filtered(log_scale, weights, steps):
    state = np.ones(len(weights))
    for _ in range(steps):
        state = np.tanh(weights @ state * np.exp(log_scale))
    return np.sum(state)


def diffused(u0, rate, steps):
    u = u0.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += rate * (u[2:, 1:-1] - 2 * u[:-2, 1:-1] + u[1:-1, 2:] * u[1:-1, :-2])
    return np.sum(np.sin(u))


@pytest.mark.parametrize("steps", [0, 1, 32, 45])
@pytest.mark.parametrize("function", [filtered, diffused])
def test_hoisted_batched_and_gathered_gradients(function, steps):
    numbers = np.random.default_rng(steps).normal(0, 0.3, (13, 12))
    arguments = (numbers[0], numbers[1:]) if function is filtered else (numbers, 0.01)
    got, expected = (
        ad.grad(function, (0, 1), backend=backend)(*arguments, steps)
        for backend in ("native", "numpy")
    )
    for mine, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-8, atol=1e-13)


def test_an_invariant_is_not_saved_and_outer_products_are_batched():
    program = gradient_program(filtered, (np.ones(12), np.ones((12, 12)), 50), (0, 1))
    in_loops = [op for loop in program.ops for block in loop.blocks for op in block.walk()]
    assert not any(op.kind is Kind.MAP and op.attr == "exp" for op in in_loops)
    assert [
        op.kind for op in in_loops if op.outs and op.outs[0].shape == program.params[-1].shape
    ] == [Kind.MATMUL]


def joined(a, b):
    rolled = np.roll(a, 1, 0) * np.roll(a, -2, 1)
    gapped = np.zeros(a.shape)
    gapped[:3], gapped[4:] = b[:3], b[4:]
    overlapped = np.zeros(a.shape)
    overlapped[:, :5], overlapped[:, 4:] = a[:, :5], b[:, 4:]
    return np.sum(np.concatenate([rolled, b], 1) ** 2) + np.sum(np.sin(gapped + overlapped) * a)


def test_slices_that_cover_an_array_need_no_fill_and_no_copy():
    arguments = tuple(np.random.default_rng(0).normal(size=(2, 12, 13)))
    got, expected = (ad.grad(joined, (0, 1), backend=b)(*arguments) for b in ("native", "numpy"))
    np.testing.assert_allclose(got, expected, rtol=1e-12)
    program = gradient_program(joined, arguments, (0, 1))
    buffers = [op for op in program.walk() if op.kind is Kind.BUFFER]
    assert sum(op.is_uninitialised for op in buffers) == 3
    assert len(buffers) == 8  # the five above, two gradients, and the shadow of `overlapped`


@pytest.mark.parametrize("bits", [128, 256])
def test_narrower_vectors(bits, monkeypatch):
    support.symbols(support.DECLARATIONS)
    monkeypatch.setattr(machine, "vector_bits", lambda: bits)
    for seed in range(bits, bits + 3):
        compare_random(seed)
        compare_random(seed, RandomLoops)


def test_loops_in_lanes_without_masked_instructions(monkeypatch):
    """As with NEON."""
    monkeypatch.setattr(machine, "has_masked_memory", lambda: False)
    for seed in range(4):
        compare_random(seed, RandomLoops)


def test_guard_bytes_catch_a_stray_write_and_nothing_else():
    script = """
for seed in range(100, 104):
    compare_random(seed)
p = Program()
x, i = p.param(F64, [None]), p.param(I64)
p.write(buffer := p.like(Kind.BUFFER, x), [i], const(1.0, F64))
entry = p.native(p.like(Kind.FREEZE, buffer))
for index in (4, 5, -1):
    try:
        print(entry(np.zeros(5), index)[0].sum())
    except SystemError:
        print("caught")
"""
    assert run_script(script, ADCOMPILER_GUARD_BYTES="1").split() == ["1.0", "caught", "caught"]


def test_the_pool_keeps_no_more_than_its_limit():
    script = """
from adcompiler._compiler.backends.llvm.loading import pooled_bytes
p = Program()
x = p.param(F64, [None])
entry = p.native(p.load(p.map("exp", x), [ONE]))
for size in (50_000, 1_000_000):
    entry(np.zeros(size))
    print(pooled_bytes())
"""
    settings = {"ADCOMPILER_POOL_MB": "1", "ADCOMPILER_GUARD_BYTES": "0"}  # guards turn it off
    assert run_script(script, **settings).split() == ["400000", "0"]


def test_a_small_product_has_the_same_bits_in_vectors_and_as_scalars():
    """The backward pass may take a branch again on a value that it has computed the other way."""
    rows = np.random.default_rng(0).normal(size=(40, 7))
    results = []
    for trips in (40, 4):  # the shorter loop is not vectorised
        p = Program()
        x = p.param(F64, [None, 7])
        out = p.like(Kind.BUFFER, p.zeros(Value(F64, [x.shape[0], const(2)])))
        with p.each([const(trips)]) as (i,):
            row = p.row(x, [i])
            p.write(out, [i, ZERO], p.reduce("add", p.map("exp", row), [0]))
            p.write(out, [i, ONE], p.load(p.matmul(p.expand(row, [0]), p.map("sin", row)), [ZERO]))
        results.append(p.native(p.like(Kind.FREEZE, out))(rows)[0][:4].tolist())
        assert bool(choose_loops(for_machine_code(p.block))) == (trips == 40 and lane_count() >= 4)
    assert results[0] == results[1]


def test_arguments_are_checked():
    p = Program()
    x, k = p.param(F64, [None, 3]), p.param("i2")
    y = p.param("i8", x.shape[:1], dense=False)
    entry = p.native(k, y)
    a, b = np.zeros((4, 3)), np.arange(8)[::-2]
    assert entry(a, np.int16(5), b)[1].tolist() == [7, 5, 3, 1]
    assert entry(a, 5, b.astype(np.longlong))[0] == 5
    misaligned = np.zeros(97, np.uint8)[1:].view(F64).reshape(4, 3)
    wrong = [a.astype("f4"), a.astype(">f8"), a.astype("i8"), a.astype("c8"), np.ma.array(a)]
    for array in (*wrong, np.asfortranarray(a), misaligned, a[:3], a[0], np.zeros((4, 2)), None):
        assert entry(array, 5, b) == -1
    for number in (2**15, 2**70, 1.5, "5"):
        assert entry(a, number, b) == -1
    assert entry(a[:1], 5, b[:1]) == entry(a, 5) == entry(a, 5, b, b) == -1


def test_results_are_fresh():
    p, array = Program(), np.arange(100.0)
    x = p.param(F64, [None])
    y = p.map("negative", x)
    results = [array, *p.native(x, y, y)(array)]
    for position, result in enumerate(results):
        assert result.flags.owndata and np.abs(result).tolist() == array.tolist()
        assert not any(np.shares_memory(result, other) for other in results[:position])


def test_a_failed_check_is_named_and_guards_what_follows():
    p = Program()
    x, i = p.param(F64, [None]), p.param(I64)
    p.where = Location('odd "name".py', 7, "f")
    p.check(p.map("less", i, x.shape[0]), "out of range")
    entry = p.native(p.load(p.map("exp", x), [i]))
    assert entry(np.zeros(3), 2) == (1.0,)
    assert p.compiled.checks[entry(np.zeros(3), 2**50)] == (
        "out of range",
        "CheckFailed",
        'odd "name".py',
        7,
    )


def test_absurd_sizes_raise_memory_error():
    p = Program()
    n = p.param(I64)
    buffer = p.like(Kind.BUFFER, p.zeros(Value(F64, [n, n])))
    entry = p.native(p.load(buffer, [ZERO, p.subtract(n, ONE)]))
    for size in (2**24, 2**32, 2**61):
        with pytest.raises(MemoryError):
            entry(size)
    assert entry(3) == (0.0,)


def test_other_dtypes_are_refused():
    p = Program()
    with pytest.raises(Untypable, match="float16"):
        p.native(p.param("f2"))


def test_lists_and_stacks_of_varying_arrays():
    p = Program()
    x, count = p.param(F64, [None]), p.param(I64)
    rows = p.make(Kind.GROWABLE, [], F64, [ZERO, *x.shape])
    stack = Stack("parts", "f64[:]", once=False)

    def forward(i):
        p.emit(Kind.RESERVE, [rows, p.add(i, ONE)])
        p.write(rows, [i], p.multiply(x, p.cast(i, F64)))
        p.emit(Kind.PUSH, [p.map("negative", p.view(x, [1], [ZERO], [i]))], (), stack)
        return [TRUE]

    def backward(i, total):
        return [TRUE, p.add(total, p.reduce("add", p.make(Kind.POP, [], F64, [i], stack), [0]))]

    p.repeat(count, [], forward)
    _, total = p.repeat(const(-1), [const(0.0, F64)], backward, p.subtract(count, ONE), -1)
    length = p.make(Kind.LENGTH, [rows], I64)
    stacked = p.like(Kind.SNAPSHOT, p.view(rows, [1, ALL], [ZERO], [length, *x.shape]))
    entry, array = p.native(stacked, total), np.arange(300.0)
    for n in (0, 300, 5):
        got, total = entry(array, n)
        np.testing.assert_array_equal(got, np.outer(np.arange(n), array))
        assert total == -sum(array[:i].sum() for i in range(n))


def calling_program():
    p = Program()
    x, k = p.param(F64, [None]), p.param(I64)
    outs = [Value(F64, x.shape), Value(I64)]
    y, number = p.emit(
        Kind.CALL, [p.map("negative", x), k], outs, Callback(call("g", Slot(0), Slot(1)), "output")
    )
    return p.native(p.add(y, x), number)


def test_callbacks():
    entry, array = calling_program(), np.arange(4.0)
    got = entry(array, 3, lambda number, y, k: ((y * k).astype("f4")[::-1], k + number))
    assert (got[0].tolist(), got[1]) == ([-9, -5, -1, 3], 3)
    for results in (array[:3], 1), (array, 1.5), (None, 1), (array + 1j, 1), (array, [1]):
        assert entry(array, 3, lambda *_, results=results: results) in (0, 1)
    with pytest.raises(ZeroDivisionError):
        entry(array, 3, lambda *_: 1 / 0)
    again = entry(array, 3, lambda _, y, k: entry(y, k, lambda _, z, k: (2 * z, k)))
    assert again[0].tolist() == (2 * array).tolist()


def test_calls_leak_no_objects():
    entry, array = calling_program(), np.arange(4.0)

    def blocks_after_calls():
        for _ in range(2000):
            entry(array, 1000, lambda _, y, k: (y, k))
            entry(array, 1000, lambda _, y, k: (y[1:], k))
        gc.collect()
        return sys.getallocatedblocks()

    assert -blocks_after_calls() + blocks_after_calls() < 100


def test_draws_match_the_generator():
    p, generator = Program(), np.random.default_rng(5)
    address, scale = p.param(I64), p.param(F64)
    draw = Callback(call("normal"), "draw", symbol="random_normal")
    draws = [p.make(Kind.CALL, [address, const(1.0, F64), scale], F64, (), draw) for _ in range(3)]
    got = p.native(*draws)(generator.bit_generator.ctypes.bit_generator.value, 2.0)
    assert list(got) == np.random.default_rng(5).normal(1, 2, 3).tolist()


def test_results_do_not_depend_on_threads_or_on_other_callers():
    p, array = Program(), np.random.default_rng(0).normal(size=400_003)
    x = p.param(F64, [None])
    y = p.map("exp", x)
    entry, sums = p.native(p.reduce("add", p.multiply(y, p.reduce("add", y, [0])), [0])), []
    before = threads.get_num_threads()
    try:
        for count in (1, 3):
            threads.set_num_threads(count)
            with ThreadPoolExecutor(4) as pool:
                sums += pool.map(entry, [array] * 12)
    finally:
        threads.set_num_threads(before)
    assert set(sums) == {sums[0]}
    assert sums[0][0] == pytest.approx(np.exp(array).sum() ** 2, rel=1e-12)


def test_an_endless_loop_frees_the_gil_and_can_be_interrupted():
    p = Program()
    entry = p.native(*p.repeat(const(FOREVER), [p.param()], lambda i, x: [TRUE, p.map("sin", x)]))
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            entry(1.0)
    finally:
        signal.signal(signal.SIGINT, before)


def test_loading_imports_no_generator():
    script = "import sys, adcompiler._compiler.backends.llvm.loading; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert (
        "adcompiler._compiler.backends.llvm.loading" in modules
        and "adcompiler._compiler.backends.llvm.builder" not in modules
    )
