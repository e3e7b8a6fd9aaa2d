"""Writes docs/coverage.md from the registry and the rule table. Run it after adding a rule."""

import functools
import importlib
import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy
from rule_table import NATIVE, all_cases, identity

from adcompiler._library import registry

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"
FAST, PARTLY, SLOW = "Native", "Native for some arguments", "Not native"
INERT, MISSING = "No derivative", "Missing"
STATUSES = FAST, PARTLY, SLOW, MISSING, INERT
BASES = ["polynomial", "chebyshev", "legendre", "laguerre", "hermite", "hermite_e"]
SCIPY_PACKAGES = """
    special linalg fft signal stats spatial.distance integrate interpolate ndimage optimize
    sparse.linalg
""".split()
DISTRIBUTION_METHODS = "logpdf pdf logpmf pmf cdf logcdf sf logsf ppf".split()

# Of the classes and objects, those that compute with an array's numbers.
NUMERICAL_OBJECTS = "vectorize poly1d matrix broadcast nditer ndenumerate r_ c_ mgrid ogrid".split()
# These have no rule, since they take no numbers, or turn them to or from bytes and text.
WITHOUT_NUMBERS = """
    array2string array_repr array_str format_float_positional format_float_scientific
    save savetxt savez savez_compressed load loadtxt genfromtxt fromfile fromregex fromstring
    frombuffer mask_indices test dump dumps tobytes tostring tofile byteswap
    chebgauss leggauss laggauss hermgauss hermegauss chebpts1 chebpts2
""".split()


def _functions(module, names=None):
    members = {name: getattr(module, name) for name in names or module.__all__}
    return {name: f for name, f in members.items() if callable(f) and not isinstance(f, type)}


def numpy_names():
    """For each namespace, its public callables by name."""
    objects = {name: getattr(np, name) for name in NUMERICAL_OBJECTS}
    classes = {name: x if isinstance(x, type) else type(x) for name, x in objects.items()}
    methods = [name for name in vars(np.ndarray) if not name.startswith("_")]
    polynomials = {}
    for basis in BASES:
        module = getattr(np.polynomial, basis)
        polynomials |= {n: f for n in module.__all__ if callable(f := getattr(module, n))}
    return {
        "numpy": _functions(np) | classes,
        "numpy.ndarray": _functions(np.ndarray, methods),
        "numpy.ufunc": _functions(np.ufunc, ["reduce", "accumulate", "reduceat", "outer", "at"]),
        "numpy.linalg": _functions(np.linalg),
        "numpy.fft": _functions(np.fft),
        "numpy.polynomial": polynomials,
        "numpy.emath": _functions(np.emath),
        "numpy.lib.stride_tricks": _functions(
            np.lib.stride_tricks, ["as_strided", "sliding_window_view"]
        ),
    }


def scipy_names():
    found = {}
    for package in SCIPY_PACKAGES:
        module = importlib.import_module(f"scipy.{package}")
        names = found[module.__name__] = {}
        for name in module.__all__:
            member = getattr(module, name)
            if hasattr(member, "rvs") and not isinstance(member, type):
                methods = [method for method in DISTRIBUTION_METHODS if hasattr(member, method)]
                names |= {f"{name}.{method}": getattr(member, method) for method in methods}
            elif callable(member) and not inspect.ismodule(member):
                names[name] = member
    return found


def native_calls(case):
    """Whether each call is native. Only a row whose calls differ has to be typed to tell."""
    calls = case.calls()
    if (count := case.tiers.get(NATIVE, 0)) in (0, len(calls)):
        return [count > 0] * len(calls)
    return [call.tier()[0] == NATIVE for call in calls]


@functools.cache
def statuses():
    """By the identity of each function that a row tests."""
    answers = defaultdict(set)
    for case in all_cases():
        found = native_calls(case)
        for call, is_native in zip(case.calls(), found, strict=True):
            answers[identity(call.target)].add(is_native)
        for target in case.covers:
            answers[identity(target)].update(found)
    return {key: FAST if all(x) else PARTLY if any(x) else SLOW for key, x in answers.items()}


def native_counts():
    """How many of the rows' calls are native, and how many there are."""
    cases = all_cases()
    return sum(c.tiers.get(NATIVE, 0) for c in cases), sum(len(c.calls()) for c in cases)


def by_status(members):
    groups = defaultdict(list)
    for name, target in sorted(members.items()):
        is_inert = type(registry.lookup(target)) is registry.Inert or name in WITHOUT_NUMBERS
        groups[statuses().get(identity(target), INERT if is_inert else MISSING)].append(name)
    return groups


def numpy_coverage():
    return {space: by_status(members) for space, members in numpy_names().items()}


def counts(*groups):
    return [sum(len(g[status]) for g in groups) for status in STATUSES]


def covered_share(*groups):
    *covered, missing, _ = counts(*groups)
    return sum(covered) / (sum(covered) + missing)


def libraries():
    numpy_version, scipy_version = (".".join(x.__version__.split(".")[:2]) for x in (np, scipy))
    return f"NumPy {numpy_version} and SciPy {scipy_version}"


def _section(space, groups, shown):
    yield f"### `{space}`"
    for status in shown:
        if groups[status]:
            names = ", ".join(f"`{name}`" for name in groups[status])
            yield textwrap.fill(f"**{status}:** {names}.", 100)


def _table_row(title, *groups):
    cells = [title, *map(str, counts(*groups)), f"{covered_share(*groups):.1%}"]
    return f"| {' | '.join(cells)} |"


def render():
    registry.all_rules()
    coverage = numpy_coverage()
    table = [f"| Namespace | {' | '.join(STATUSES)} | Covered |"]
    table.append("| --- |" + " ---: |" * 6)
    table += [_table_row(f"`{space}`", groups) for space, groups in coverage.items()]
    table.append(_table_row("**All**", *coverage.values()))
    parts = [INTRODUCTION.format(libraries=libraries()), "\n".join(table), CONVENTIONS, "## NumPy"]
    for space, groups in coverage.items():
        parts += _section(space, groups, STATUSES)
    parts.append(SCIPY_INTRODUCTION)
    for space, members in scipy_names().items():
        groups = by_status(members)
        if any(groups[status] for status in STATUSES[:3]):
            parts += _section(space, groups, STATUSES[:3])
    return "\n\n".join(parts) + "\n"


INTRODUCTION = """\
# Library coverage

Which public functions of {libraries} can be differentiated. Do not edit this page:
`python tests/library/coverage_page.py` writes it from the registry of rules.

A name counts as covered only if a row in `tests/library/` checks its derivative, whether that comes
from a rule or from the library's own Python source. A missing name either works through source that
no row tests, or is refused with your file and line. The share covered leaves out the names that
have no derivative, such as comparisons, indices and file formats.

A name is native if typed code makes every call in its rows without Python. Other calls go back to
Python, or run on the tape. A native call still takes the tape at values where the library raises or
changes its result's shape, as for a polynomial whose leading coefficient is zero."""

CONVENTIONS = """\
## Where there is no single derivative

| At | The gradient |
| --- | --- |
| Zero, for `abs`, `hypot`, `linalg.norm` and `std` | is zero |
| Ties in `max`, `min`, `maximum`, `minimum`, `clip` and their `nan` forms | is shared evenly |
| Ties in `sort`, `partition`, `median` and `quantile` | follows a stable sort |
| Ties in `maximum.accumulate` and its like | goes to the latest |
| A NaN in `max` or `min` | goes to the NaN |
| Equal elements in `unique` | goes to the first |
| A knot of `interp` | has the slope on the right, or on the left at the last knot |
| `cholesky`, `eigh`, `eigvalsh` | lies in the triangle that was read |
| A singular matrix, for `det` | is the matrix of cofactors |
| A rank-deficient matrix, for `pinv` and `lstsq` | holds the rank fixed |
| Complex eigenvectors and singular vectors | follows the phase that LAPACK gives them |
| A negative eigenvalue, for `sqrtm` and `logm` | is that of the branch that the value is on |

## Repeated eigenvalues and singular values

The matrix does not determine the vectors of a repeated value, nor those that only complete a basis
in `svd` and `qr`. Values count as repeated when they agree to about seven digits (five in float32).

| The result | Example | The gradient |
| --- | --- | --- |
| uses the values alike | `sum(log(eigvalsh(a)))` | is right; second derivatives warn |
| uses only the span of their vectors | a projector, or `u @ vh` | is right |
| uses the values and their vectors | `v * sqrt(w) @ v.T` | warns; call `sqrtm` or the like |
| tells the values or the vectors apart | `eigvalsh(a)[0]` | warns, since there is none |

The warning is a `GradientWarning`.

## Random draws

`Generator`, `RandomState` and the functions of `numpy.random` draw the same numbers as in the plain
call. The gradient holds the underlying standard draws fixed.

| Draw | Differentiated with respect to |
| --- | --- |
| `normal`, `lognormal`, `laplace`, `logistic`, `gumbel`, `uniform` | both parameters |
| `exponential`, `rayleigh`, `gamma` | the scale |
| `multivariate_normal` | the mean, and with `method="cholesky"` the covariance |
| `choice`, `permutation`, `shuffle` | the elements |

## Files and text

An array that depends on a differentiated argument may be printed, formatted or saved. After such a
save, a gradient through anything that NumPy loads in the same call is refused."""

SCIPY_INTRODUCTION = """\
## SciPy

These are the names that a row tests. Others with Python source are differentiated through it."""

if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
