"""Calls NumPy's functions with whatever arguments they accept, and checks each on every tier.

The table of rules has the calls that someone thought of. These are the others, at random points and
at special ones (zeros, ones, ties, equal arguments, exact symmetry): run
`python -m fuzz.calls FIRST_SEED LAST_SEED [NAME ...]` from `tests/`. Read each report before you
believe it, since NumPy also accepts nonsense, such as an array for a flag.
"""

import inspect
import itertools
import os
import random
import sys
import warnings
from unittest import mock

import numpy as np

import adcompiler as ad
from adcompiler._compiler.infer import entry  # noqa: F401  (fills the tables)
from adcompiler._compiler.infer.calls.table import HANDLERS
from adcompiler._library import registry
from adcompiler.testing import check_grads
from fuzz.judge import load
from fuzz.special_points import flagged

# Results that hold whatever was in memory, or its bytes, or that jump as the argument moves.
LEFT_OUT = {"empty", "empty_like", "getfield", "view", "byteswap", "frombuffer", "from_dlpack"}
LEFT_OUT |= {"resize", "nextafter", "ndarray", "arange", "to_device", "eig", "eigh", "svd"}
AXES = ["0", "1", "-1", "-2", "2", "None", "(0, 1)", "(-1, 0)", "(1,)", "()", "[0]"]
FLAGS = ["True", "False"]
OTHERS = ["0", "1", "2", "3", "-1", "-2", "0.5", "2.0", "(1,)", "(0, 1)", "(2, 3)", "(3, -1)"]
OTHERS += ["(1, 0, 2)", "[0, 2]", "[1, 1, 0]", "[[0, 1], [1, 0]]", "[0.5, 1.5, 2.0]", "None"]
KEYWORDS = {
    **dict.fromkeys(["axis", "axes", "axis1", "axis2", "axisa", "axisb", "axisc"], AXES),
    **dict.fromkeys(["keepdims", "endpoint", "rowvar", "bias", "upper", "increasing"], FLAGS),
    **dict.fromkeys(["k", "n", "offset", "ddof", "ndmin", "num", "edge_order"], "0 1 2 -1".split()),
    "dtype": ["float", "np.float64", "None"],
    "order": ["'C'", "'F'"],
    "ord": ["None", "1", "2", "-1", "0", "3", "np.inf", "-np.inf", "'fro'", "'nuc'"],
    "mode": [repr(mode) for mode in "full same valid wrap clip edge reflect r constant".split()],
    "side": ["'left'", "'right'"],
    "indexing": ["'ij'", "'xy'"],
    "norm": ["'ortho'", "'forward'"],
}
ARRAY_KEYWORDS = {"weights", "prepend", "append", "x", "y", "initial", "dx", "left", "right"}


def _is_differentiated(target):
    rule = registry.lookup(target)
    is_typed = id(target) in HANDLERS or (rule is not None and rule.typed is not None)
    return is_typed or (rule is not None and not isinstance(rule, registry.Inert))


TARGETS = {
    f"{prefix}.{name}": getattr(owner, name)
    for prefix, owner in {
        "np": np,
        "np.linalg": np.linalg,
        "np.fft": np.fft,
        "": np.ndarray,
    }.items()
    for name in sorted(vars(owner))
    if name[0] != "_" and name not in LEFT_OUT and not isinstance(getattr(owner, name), type)
    if _is_differentiated(getattr(owner, name))
}


def _parameters(target):
    try:
        return list(inspect.signature(target).parameters)
    except (TypeError, ValueError):
        return ["axis", "keepdims"]


def _special(values, rng):
    """Like `values`, but with zeros, ones, ties or an exact symmetry."""
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2]
    choices = [0 * values, 0 * values + 1, np.rint(1.6 * values), values * (values > 0.4)]
    choices += [np.rint(2 * values) / 2, (values + np.flip(values)) / 2]
    if is_square:
        choices += [values + values.mT, 0 * values + np.eye(values.shape[-1])] * 2
    return rng.choice(choices) + 0.0


def _drawn_call(name, rng, is_special):
    """The text of a call, and its arrays. Equal lengths are likely, since they hide mistakes."""
    lengths = rng.choice([[3], [3], [2], [2, 3], [1, 3], [1, 2, 3], [10], [3, 10]])
    numbers, arrays = np.random.default_rng(rng.getrandbits(32)), []

    def shape():
        return tuple(rng.choice(lengths) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 2, 3])))

    def array():
        arrays.append(numbers.uniform(rng.choice([-0.9, 0.1]), 0.9, shape())[()])
        if is_special:
            alike = [x.copy() for x in arrays[:-1] if x.shape == arrays[-1].shape]
            arrays[-1] = rng.choice([_special(arrays[-1], rng), *alike[:1]])
        return f"x{len(arrays) - 1}" + ".T" * (rng.random() < 0.15)

    def operand(is_first):
        kind = rng.random() * (0.6 if is_first else 1)
        if kind < 0.42:
            return array()
        if kind < 0.5:
            return f"[{array()}, {array()}]"
        if kind < 0.6:
            indices = f"np.array({numbers.integers(0, 2, shape()).tolist()})"
            return indices + ".astype(bool)" * rng.getrandbits(1)
        return rng.choice(OTHERS)

    target = TARGETS[name]
    count = target.nin if isinstance(target, np.ufunc) else rng.choice([1, 1, 2, 2, 3])
    words = [operand(k == 0) for k in range(count)]
    for keyword in _parameters(target)[count:]:
        if keyword in KEYWORDS and rng.random() < 0.4:
            words.append(f"{keyword}={rng.choice(KEYWORDS[keyword])}")
        elif keyword in ARRAY_KEYWORDS and rng.random() < 0.3:
            words.append(f"{keyword}={array()}")
    receiver = words.pop(0) if name[0] == "." else ""
    return f"{receiver}{name}({', '.join(words)})", arrays


def _can_be_judged(result):
    parts = result if isinstance(result, tuple | list) else [result]
    if not parts or any(not isinstance(part, np.ndarray | np.generic) for part in parts):
        return False
    has_floats = any(part.size and part.dtype.kind in "fc" for part in parts)
    return has_floats and all(
        part.dtype.kind in "fciub" and np.all(abs(part) < 1e4) for part in parts
    )


def accepted_call(name, seed, is_special=False):
    """A call that NumPy accepts, as its text, a function and its arguments; or None."""
    rng = random.Random(f"{name} {seed}")
    for _ in range(60):
        text, arrays = _drawn_call(name, rng, is_special)
        names = [f"x{k}" for k in range(len(arrays))]
        try:
            copies = {n: x.copy() for n, x in zip(names, arrays, strict=True)}
            if arrays and _can_be_judged(eval(text, {"np": np, **copies})):
                source = f"def f({', '.join(names)}):\n    return {text}\n"
                return text, load(source)["f"], arrays
        except Exception:
            continue
    return None


def faults(name, seed, backends=("interpreter", "numpy", "auto")):
    """None if no call was found. A refusal is no fault here: it is not a wrong answer."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        warnings.filterwarnings("error", "the compiler met a fault")
        if not (call := accepted_call(name, seed)):
            return None
        text, f, arrays = call
        found = []
        for backend in backends:
            try:
                with mock.patch.dict(os.environ, ADCOMPILER_BACKEND=backend):
                    check_grads(f, arrays, modes=("reverse", "forward"))
            except ad.UnsupportedError:
                continue
            except Exception as error:
                shapes = [x.shape for x in arrays]
                found.append(f"{seed} {backend}: {text} on {shapes}: {error!r:.250}")
        return found


def _along(f, arrays, seed):
    """A random real mixture of the results, as a function of a step in a random direction."""
    rng = np.random.default_rng(seed)
    directions = [rng.uniform(-1, 1, np.shape(x)) for x in arrays]
    is_many = isinstance(result := f(*(x.copy() for x in arrays)), tuple | list)
    mixture = [rng.uniform(0.5, 1.5, np.shape(y)) for y in (result if is_many else [result])]
    moved = ", ".join(f"X[{k}] + t * D[{k}]" for k in range(len(arrays)))
    parts = [f"y[{k}]" if is_many else "y" for k in range(len(mixture))]
    parts = [
        f"{y}.real + {y}.imag" if np.iscomplexobj(eval(y, {"y": result})) else y for y in parts
    ]
    total = " + ".join(f"np.sum(W[{k}] * np.sin({y} + 0.3))" for k, y in enumerate(parts))
    module = load(f"def line(t):\n    y = f({moved})\n    return {total}\n")
    module.update(f=f, X=arrays, D=directions, W=mixture)
    return module["line"]


def _differences(line, step=2e-3):
    """Two derivatives at 0, if one polynomial fits the samples on both sides. Otherwise None."""
    steps = np.arange(-4, 5)
    try:
        samples = np.array([line(k * step) for k in steps], float)
    except Exception:
        return None
    if not np.isfinite(samples).all():
        return None
    fit = np.polynomial.Polynomial.fit(steps, samples, 5).convert()
    is_smooth = np.max(np.abs(fit(steps) - samples)) < 1e-11
    return (fit.deriv(1)(0) / step, fit.deriv(2)(0) / step**2) if is_smooth else None


def faults_at_special_points(name, seed, backends=("interpreter", "numpy", "auto")):
    """Two orders are right or flagged where the call is smooth. At a kink, the tiers agree."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if not (call := accepted_call(name, seed, is_special=True)):
            return None
        text, f, arrays = call
        expected = _differences(line := _along(f, arrays, seed))
        try:
            line(0.0)
        except TypeError:  # a float stood for a count
            return None
    ways = [(0, lambda: ad.grad(line)(0.0)), (0, lambda: ad.jvp(line, (0.0,), (1.0,))[1])]
    ways += [(1, lambda: ad.hessian(line)(0.0))] * bool(expected)
    found, first = [], None
    for (order, derivative), backend in itertools.product(ways, backends):
        try:
            result, warns = flagged(derivative, backend)
        except ad.UnsupportedError:
            continue
        except Exception as error:
            found.append(f"{backend} raises {error!r:.200}")
            continue
        if warns or not (expected or np.isfinite(result)):
            continue
        first = result if first is None else first
        if not np.isclose(result, right := expected[order] if expected else first, 1e-4, 1e-4):
            found.append(f"order {order + 1} on {backend} is {result:.5g}, not {right:.5g}")
    return [f"{seed}: {text} at {[x.tolist() for x in arrays]!s:.200}: {found}"] if found else []


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        for name in sys.argv[3:] or TARGETS:
            for fault in (faults(name, seed) or []) + (faults_at_special_points(name, seed) or []):
                print(fault, flush=True)
