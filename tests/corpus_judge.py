"""Loads the cases under `corpus/`, and judges a gradient without adcompiler's own checker.

A case file is ordinary NumPy code with a list `CASES` of dicts:

    fn       the function; it returns a real scalar
    args     a function of no arguments that builds a fresh tuple of arguments
    argnums  the arguments to differentiate (default `(0,)`)
    name     default: the function's name
    grad     exact gradients, one per argnum; without it, finite differences decide
    raises   the name of an exception class that the call must raise
    refusal  True where an `ADError` or a `GradientWarning` is as good as the right gradient
    rtol     the gradient's tolerance, for a case whose solver stops short of full precision
    before   a function run before the checked call, given the gradient callable
"""

import copy
import dataclasses
import importlib.util
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import adcompiler as ad

CORPUS = Path(__file__).parent / "corpus"
KEYS = {"fn", "args", "argnums", "name", "grad", "raises", "refusal", "rtol", "before"}


class Wrong(AssertionError):
    """A result came back and it is not the right one."""


def children(x):
    """The members of a container as a dict, or None for a leaf."""
    if isinstance(x, dict):
        return x
    if isinstance(x, (list, tuple)):
        return dict(enumerate(x))
    if sp.issparse(x) or isinstance(x, (np.ndarray, type)) or hasattr(x, "__code__"):
        return None
    if dataclasses.is_dataclass(x) and not hasattr(x, "__dict__"):
        return {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    return getattr(x, "__dict__", None)


def is_inexact(x):
    if isinstance(x, (np.ndarray, np.generic)) or sp.issparse(x):
        return x.dtype.kind in "fc"
    return isinstance(x, (float, complex))


def dense(x):
    return x.toarray() if sp.issparse(x) else np.asarray(x)


def is_integer(x):
    return isinstance(x, (int, np.integer)) or (isinstance(x, np.ndarray) and x.dtype.kind in "iub")


def is_number(x):
    return is_inexact(x) or is_integer(x)


def leaves(x, wanted=is_inexact, path=()):
    members = children(x)
    if members is not None:
        for key, member in members.items():
            yield from leaves(member, wanted, (*path, key))
    elif wanted(x):
        yield path, x


def at(x, path):
    for key in path:
        x = children(x)[key]
    return x


def replaced(x, path, leaf):
    if not path:
        return leaf
    key, member = path[0], replaced(children(x)[path[0]], path[1:], leaf)
    if isinstance(x, tuple):
        items = [member if i == key else item for i, item in enumerate(x)]
        return type(x)(*items) if hasattr(x, "_fields") else tuple(items)
    x = copy.copy(x)
    if isinstance(x, (dict, list)):
        x[key] = member
    else:
        object.__setattr__(x, key, member)
    return x


def widened(x):
    """``x`` in double precision, so that finite differences have digits to spare."""
    for path, leaf in list(leaves(x)):
        if hasattr(leaf, "dtype"):
            x = replaced(x, path, leaf.astype(np.result_type(leaf.dtype, np.float64), copy=False))
    return x


def tolerance(x):
    eps = max((np.finfo(dense(leaf).dtype).eps for _, leaf in leaves(x)), default=0)
    return 2e-2 if eps > 1e-4 else 1e-3 if eps > 1e-10 else 1e-8


def direction(leaf, rng):
    values = leaf.tocoo().data if sp.issparse(leaf) else np.asarray(leaf)
    v = rng.standard_normal(values.shape)
    if values.dtype.kind == "c":
        v = v + 1j * rng.standard_normal(values.shape)
    v = v * (np.abs(values).mean() if values.size and values.any() else 1.0)
    if sp.issparse(leaf):
        return type(leaf)((v, leaf.tocoo().coords), shape=leaf.shape)
    return v if isinstance(leaf, np.ndarray) else v.item()


def slope(case, path, v):
    """The derivative along ``v`` and its error, from the best of three step sizes."""

    def f(h):
        args = widened(case["args"]())
        leaf = at(args, path)
        moved = leaf + h * v
        if isinstance(leaf, np.ndarray):
            moved = np.asarray(moved)
        elif sp.issparse(leaf):
            moved = type(leaf)(moved)
        return float(case["fn"](*replaced(args, path, moved)))

    estimates = []
    for h in (1e-4, 1e-5, 1e-6):
        coarse, fine = ((f(s) - f(-s)) / (2 * s) for s in (h, h / 2))
        rounding = 1e-15 * abs(f(h)) / h
        estimates.append((abs(coarse - fine) + rounding, (4 * fine - coarse) / 3))
    error, value = min(e for e in estimates if np.isfinite(e[0]))
    return value, error


def slopes(case):
    rng = np.random.default_rng(0)
    args = case["args"]()
    for position, argnum in enumerate(case.get("argnums", (0,))):
        if is_integer(args[argnum]):
            raise Wrong("a case that differentiates an integer needs an exact grad")
        for path, leaf in leaves(args[argnum]):
            for _ in range(2):
                v = direction(leaf, rng)
                yield (position, *path), v, *slope(case, (argnum, *path), v)


def expect_close(what, got, want, rtol):
    got, want = dense(got), dense(want)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    if got.shape != want.shape or not np.allclose(got, want, rtol, rtol * scale, equal_nan=True):
        raise Wrong(f"{what}: got {got.tolist()!r:.120}, want {want.tolist()!r:.120}")


def stored(matrix):
    return set(zip(*(c.tolist() for c in matrix.tocoo().coords), strict=True))


def expect_mirror(arg, grad):
    for path, leaf in leaves(arg):
        for outer in (path[:n] for n in range(len(path))):
            if type(at(grad, outer)) is not type(at(arg, outer)):
                raise Wrong(f"gradient{list(outer)} is a {type(at(grad, outer)).__name__}")
        g = at(grad, path)
        if (sp.issparse(leaf) or sp.issparse(g)) and type(g) is not type(leaf):
            raise Wrong(f"gradient{list(path)} is a {type(g).__name__}, not {type(leaf).__name__}")
        if (dense(g).shape, dense(g).dtype) != (dense(leaf).shape, dense(leaf).dtype):
            raise Wrong(f"gradient{list(path)} is {dense(g).dtype}{dense(g).shape}")
        if sp.issparse(leaf) and stored(g) != stored(leaf):
            raise Wrong(f"gradient{list(path)} has another sparsity pattern")
    for path, _ in leaves(arg, is_integer):
        if path and at(grad, path) is not None:
            raise Wrong(f"gradient{list(path)} of an integer member is not None")


def expect_fresh(args, grads):
    taken = [x for _, x in leaves(args) if isinstance(x, np.ndarray)]
    for path, g in leaves(grads):
        if isinstance(g, np.ndarray):
            if not g.flags.writeable or any(np.shares_memory(g, x) for x in taken):
                raise Wrong(f"gradient{list(path)} is not in fresh, writable memory")
            taken.append(g)


def expect_result(case, args, value, grads):
    plain_args = case["args"]()
    rtol = tolerance(plain_args)
    plain = case["fn"](*plain_args)
    expect_close("value", value, plain, rtol)
    if is_inexact(plain) and dense(value).dtype != dense(plain).dtype:
        raise Wrong(f"value is {dense(value).dtype}, not {dense(plain).dtype}")
    expect_fresh(args, grads)
    for path, leaf in leaves(plain_args, is_number):
        expect_close(f"argument{list(path)} after the call", at(args, path), leaf, rtol)
    for argnum, grad in zip(case.get("argnums", (0,)), grads, strict=True):
        expect_mirror(case["args"]()[argnum], grad)
    rtol = case.get("rtol", rtol)
    if "grad" in case:
        for path, want in leaves(tuple(case["grad"]), is_number):
            expect_close(f"gradient{list(path)}", at(grads, path), want, rtol)
        return
    for path, v, want, error in slopes(case):
        terms = np.real(np.conj(dense(at(grads, path))) * dense(v))
        allowed = max(rtol, 1e-6) * np.abs(terms).sum() + 10 * error
        if not (np.isfinite(allowed) and abs(terms.sum() - want) <= allowed):
            raise Wrong(f"gradient{list(path)} along a direction: {terms.sum()!r}, want {want!r}")


def check(case, backend):
    try:
        g = ad.value_and_grad(case["fn"], argnums=case.get("argnums", (0,)), backend=backend)
        if "before" in case:
            case["before"](g)
        args = case["args"]()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ad.GradientWarning)
            value, grads = g(*args)
    except Exception as error:
        if case.get("raises") in [cls.__name__ for cls in type(error).__mro__]:
            return
        if case.get("refusal") and isinstance(error, ad.ADError):
            return
        raise
    if "raises" in case:
        raise Wrong(f"returned instead of raising {case['raises']}")
    if doubts := [found for found in caught if found.category is ad.GradientWarning]:
        if case.get("refusal"):
            return
        if "grad" not in case:  # finite differences judge only where the function is smooth
            raise Wrong(f"a warning where the function is smooth: {doubts[0].message}")
    expect_result(case, args, value, grads)


def load(path):
    """The cases of a fresh copy of the file, since some change their module's globals."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if unknown := {key for case in module.CASES for key in case} - KEYS:
        raise ValueError(f"unknown keys {sorted(unknown)}")
    return [{"name": getattr(c["fn"], "__name__", "?"), **c} for c in module.CASES]
