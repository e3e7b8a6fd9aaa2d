"""What cannot be differentiated is refused at the user's line, and only if it matters."""

import concurrent.futures
import contextlib
import ctypes
import io
import json
import pickle
import struct
import traceback

import numpy as np
import pytest
from scipy.special._ufuncs import _kolmogc

import adcompiler as ad

pytestmark = pytest.mark.usefixtures("each_tier")

X = np.array([0.7, 1.3, 0.4])


async def later(v):
    return v * v


def in_a_thread(x):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(np.sin, x).result()


def through_a_file(x):
    buffer = io.StringIO()
    print(x[0], file=buffer)
    return float(buffer.getvalue())


HIDDEN = {
    "compiled": lambda x: _kolmogc(x / 2),
    "text": lambda x: float(str(x[0])),
    "f-string": lambda x: float("0" * 0 + f"{x[0]:.3f}"),
    "json": lambda x: json.loads(f"[{x[0]}]")[0],
    "file": through_a_file,
    "struct": lambda x: struct.unpack("d", struct.pack("d", x[0]))[0],
    "bytes": lambda x: np.frombuffer(x.tobytes()),
    "buffer": lambda x: np.frombuffer(x, np.int64).copy().view(np.float64),
    "memoryview": lambda x: x.data[0],
    "integer view": lambda x: x.view(np.int64).copy().view(np.float64),
    "ctypes": lambda x: ctypes.c_double(x[0]).value,
    "pointer": lambda x: x.ctypes.data_as(ctypes.POINTER(ctypes.c_double))[0],
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "eval": lambda x: eval("x * x"),
    "objects": lambda x: (x.astype(object) * 2).astype(float),
    "async": later,
    "thread": in_a_thread,
}


@pytest.mark.parametrize("name", HIDDEN)
def test_hidden_path_is_refused(name):
    with pytest.raises(ad.UnsupportedError) as caught:
        ad.grad(lambda x: np.sum(HIDDEN[name](x) * x))(X)
    assert caught.value.filename == __file__


def helper(x):
    return _kolmogc(x / 2)


def test_error_names_the_line_and_the_calls():
    def loss(x):
        return np.sum(helper(x))

    with pytest.raises(ad.UnsupportedError) as caught:
        ad.grad(loss)(X)
    assert caught.value.lineno == helper.__code__.co_firstlineno + 1
    for part in ("_kolmogc(x / 2)", "@ad.rule", "in loss: return np.sum(helper(x))"):
        assert part in str(caught.value)


def test_unknown_gradient_that_is_not_needed():
    def loss(x):
        weight = 2.0 if helper(x)[0] > 0 else 3.0
        return weight * np.sum(x * ad.stop_gradient(helper(x)))

    np.testing.assert_allclose(ad.grad(loss)(X), 2 * helper(X))


def test_refusal_cannot_be_swallowed():
    def caught(x):
        try:
            return struct.pack("d", x)
        except Exception:
            return x

    def suppressed(x):
        with contextlib.suppress(Exception):
            struct.pack("d", x)
        return x

    for f in (caught, suppressed):
        with pytest.raises(ad.UnsupportedError, match="pack"):
            ad.grad(f)(1.0)


def test_unhandled_keyword_is_refused_by_name():
    with pytest.raises(ad.UnsupportedError, match="'axes'"):
        ad.grad(lambda m: np.sum(np.matmul(m, m, axes=[(0, 1)] * 3)))(np.eye(2))


def test_missing_source():
    namespace = {}
    exec("def square(v): return v * v", namespace)
    square = namespace["square"]
    assert ad.grad(lambda x: x * square(3.0))(1.0) == 9
    with pytest.raises(ad.SourceError, match="source of square"):
        ad.grad(lambda x: square(x))(1.0)


def test_written_integer_array():
    def loss(x):
        x[0] = 0.5
        return x.sum()

    with pytest.raises(ad.UnsupportedError, match="integer array"):
        ad.grad(loss)(np.arange(3))


def test_traceback_shows_the_users_line():
    def loss(x):
        y = x + 1
        return y[7]

    with pytest.raises(IndexError) as caught:
        ad.grad(loss)(X)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert ("loss", "return y[7]") in [(frame.name, frame.line) for frame in frames]
