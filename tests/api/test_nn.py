import itertools
import warnings

import numpy as np
import pytest
from scipy import sparse

import adcompiler as ad
from adcompiler._compiler.backends.llvm import machine, threads
from adcompiler._compiler.backends.llvm.support import convolution
from adcompiler._compiler.backends.llvm.support.tiling import Tiling
from adcompiler._convolution import passes


def reference(x, w, stride, padding, dilation, groups):
    x = np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in padding]])
    spans = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[(..., *[slice(None, None, n) for n in (*stride, *dilation)])]
    space = windows.shape[2 : x.ndim]
    windows = windows.reshape(len(x), groups, w.shape[1], np.prod(space), -1)
    kernels = w.reshape(groups, len(w) // groups, w.shape[1], -1)
    return np.einsum("ngipk,goik->ngop", windows, kernels).reshape(len(x), len(w), *space)


def check_random_layer(seed, dtype):
    """Small integers, so that every dtype and every order of summation is exact."""
    rng = np.random.default_rng(seed)
    rank, groups, inputs = rng.integers(1, 4, 3)
    outputs = rng.choice([1, 3, 15, 70])
    kernel, stride, dilation = rng.integers(1, 4, (3, rank))
    options = stride, rng.integers(0, 4, rank), dilation, groups
    image = (kernel - 1) * dilation + rng.integers(1, 7, rank)
    x, dx = rng.integers(-2, 3, (2, 2, groups * inputs, *image))
    w, dw = rng.integers(-2, 3, (2, groups * outputs, inputs, *kernel))
    named = dict(zip(("stride", "padding", "dilation", "groups"), options, strict=True))
    y, back = ad.pullback(ad.nn.conv, x.astype(dtype), w.astype(dtype), **named)
    np.testing.assert_array_equal(y, reference(x, w, *options).astype(dtype), strict=True)
    g = rng.integers(-2, 3, y.shape)
    gx, gw = back(g.astype(dtype))
    assert np.sum(gx * dx) == np.sum(g * reference(dx, w, *options))
    assert np.sum(gw * dw) == np.sum(g * reference(x, dw, *options))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("threaded_copy", [1, 10**9])
def test_conv_on_random_layers(dtype, threaded_copy, monkeypatch):
    monkeypatch.setattr(passes, "_THREADED_COPY", threaded_copy)
    for seed in range(25):
        check_random_layer(seed, dtype)


@pytest.mark.parametrize("tiling", [Tiling(32, 256, 4), Tiling(64, 128, 8)], ids=["avx2", "neon"])
def test_conv_with_the_tiles_of_other_processors(tiling, monkeypatch):
    code = machine.compile_module(convolution.module_text(tiling), optimize=False)
    library = machine.Library(code, convolution.ROUTINES)
    monkeypatch.setattr(convolution, "_library", lambda bits: library)
    for seed in range(10):
        check_random_layer(seed, np.dtype(f"f{tiling.element_bytes}"))


def energy(x, w):
    return np.sum(ad.nn.conv(x, w, padding=1) ** 2)


def test_a_large_conv_is_right_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(6, 8, 30, 30)), rng.normal(size=(20, 8, 3, 3))
    before, found = threads.get_num_threads(), []
    try:
        for count in (1, 3):
            threads.set_num_threads(count)
            found.append(ad.grad(energy, (0, 1))(x, w))
    finally:
        threads.set_num_threads(before)
    expected = 2 * np.sum(reference(x, w, (1, 1), (1, 1), (1, 1), 1) ** 2)
    for argument, one, many in zip((x, w), *found, strict=True):
        np.testing.assert_array_equal(one, many)
        np.testing.assert_allclose(np.sum(one * argument), expected, rtol=1e-12)


def test_an_unused_infinity_does_not_reach_the_gradient():
    def first(x, w):
        return ad.nn.conv(x, w)[0, 0, 0]

    gx, gw = ad.grad(first, (0, 1))(np.array([[[1.0, 2, 3, np.inf]]]), np.array([[[5.0, 7]]]))
    assert gx.tolist() == [[[5, 7, 0, 0]]] and gw.tolist() == [[[1, 2]]]


@pytest.fixture
def caught():
    ad.nn._warned.clear()
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        yield found


NAMES = "float16", "float32", "float64", "int8", "int64"


@pytest.mark.parametrize("is_differentiated", [False, True])
@pytest.mark.parametrize(("first", "second"), list(itertools.product(NAMES, NAMES)))
def test_mixed_dtypes_are_promoted_with_one_warning(first, second, is_differentiated, caught):
    x, w = np.array([[[1, -2, 1]]], first), np.array([[[2, 1]]], second)
    floats = tuple(i for i, name in enumerate((first, second)) if name.startswith("float"))
    for _ in range(3):
        if is_differentiated and floats:
            value, gradients = ad.value_and_grad(energy, floats)(x, w)
            for i, gradient in zip(floats, gradients, strict=True):
                expected = np.array([[([2, -12, 2], [16, -4])[i]]], (x, w)[i].dtype)
                np.testing.assert_array_equal(gradient, expected, strict=True)
        else:
            value = energy(x, w)
        assert value == 14 and value.dtype == np.sum(x[..., :2] * w).dtype
    assert len(caught) == (first != second)
    for warning in caught:
        assert warning.category is ad.PerformanceWarning
        assert (warning.filename, warning.lineno) == (__file__, energy.__code__.co_firstlineno + 1)
        assert all(word in str(warning.message) for word in (first, second, "astype"))


def test_each_call_site_warns(caught):
    x, w = np.ones((1, 1, 3), np.float32), np.ones((1, 1, 2))
    ad.nn.conv(x, w)
    ad.nn.conv(x, w)
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("x", "w", "options", "message"),
    [
        ((4, 4), (2, 2), {}, "spatial axes"),
        ((1, 2, 4), (1, 2, 2, 2), {}, "w must be"),
        ((1, 3, 4), (1, 2, 2), {}, "3 channels"),
        ((1, 2, 4), (3, 1, 2), {"groups": 2}, "do not divide"),
        ((1, 1, 4), (1, 1, 3), {"dilation": 2}, "does not fit"),
        ((1, 1, 4), (1, 1, 3), {"stride": 0}, "stride must be at least 1"),
        ((1, 1, 4), (1, 1, 3), {"padding": (1, 1)}, "one integer or 1"),
        ((1, 1, 4), (1, 1, 3), {"padding": "same", "stride": 2}, "at stride 1"),
    ],
)
def test_bad_layers_are_explained(x, w, options, message):
    with pytest.raises(ValueError, match=message):
        ad.nn.conv(np.ones(x), np.ones(w), **options)


def test_an_empty_batch():
    gx, gw = ad.grad(energy, (0, 1))(np.ones((0, 2, 4)), np.ones((3, 2, 2)))
    assert gx.shape == (0, 2, 4) and gw.shape == (3, 2, 2) and not gw.any()


def test_pooling_and_softmax_values():
    x = -np.arange(1.0, 7).reshape(1, 1, 2, 3)
    assert ad.nn.max_pool(x, 2, padding=1).tolist() == [[[[-1, -2], [-4, -5]]]]
    assert ad.nn.avg_pool(x, 2, stride=1).tolist() == [[[[-3, -4]]]]
    assert ad.nn.softmax([[1000, 1000], [0, -1000]]).tolist() == [[0.5, 0.5], [1, 0]]
    assert ad.nn.log_softmax([0, -1000]).tolist() == [0, -1000]


KINDS = np.array, sparse.csr_array, sparse.csc_matrix, sparse.coo_array
FLOATS = np.float32, np.float64


def layer_total(x, W, b):
    return np.sum(ad.nn.dense(x, W, b))


@pytest.mark.parametrize(("x_kind", "w_kind"), list(itertools.product(KINDS, KINDS)))
def test_dense_gives_each_gradient_its_arguments_class_and_dtype(x_kind, w_kind):
    inputs, weights = np.array([[1, 0], [2, 3], [0, 0]]), np.array([[0, 4, 5], [6, -1, 0]])
    expected = weights.T @ np.ones((2, 2)), np.ones((2, 2)) @ inputs.T
    for x_type, w_type in [FLOATS, FLOATS[::-1]][: 1 + (x_kind is w_kind)]:
        args = x_kind(inputs.astype(x_type)), w_kind(weights.astype(w_type)), np.ones(2, w_type)
        value, gradients = ad.value_and_grad(layer_total, (0, 1))(*args)
        assert value == np.sum(weights @ inputs + 1) and value.dtype == w_type
        for argument, gradient, full in zip(args, gradients, expected, strict=False):
            assert (type(gradient), gradient.dtype) == (type(argument), argument.dtype)
            if sparse.issparse(argument):
                gradient, full = gradient.toarray(), full * (argument.toarray() != 0)
            np.testing.assert_array_equal(gradient, full)


def test_dense_refuses_bad_input():
    with pytest.raises(TypeError, match="would change its values"):
        ad.nn.dense(np.ones(2), np.ones((2, 2), int))
    with pytest.raises(ValueError, match="b must have shape"):
        ad.nn.dense(np.ones(2), np.ones((3, 2)), np.ones(2))
