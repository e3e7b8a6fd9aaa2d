"""`solve_bvp`: the derivatives of collocation equations, on a mesh that is fine enough for them."""

from typing import Any

import numpy as np
from scipy import integrate, interpolate, sparse
from scipy.sparse import linalg

from adcompiler._doubts import doubt
from adcompiler._library.engine import constant, derivative_order, run_solver, unrecorded
from adcompiler._library.helpers import by_name, plainly
from adcompiler._library.registry import composite
from adcompiler._library.solvers.large_systems import linearised
from adcompiler._library.solvers.measuring import attach, probe_seeds, probed
from adcompiler._library.solvers.roots import without_gradient

_FEWEST_CELLS, _MOST_CELLS = 16, 2**15


class _Collocation:
    """Simpson's rule on each cell. The unknowns are each node's state, then the parameters."""

    def __init__(self, given: dict[str, Any], found: Any, nodes: np.ndarray) -> None:
        self.given, self.nodes, self.n = given, nodes, len(found.y)
        parameters = () if found.p is None else found.p
        self.root = np.concatenate([found.sol(nodes).T.ravel(), parameters])

    def parts(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[Any, ...]]:
        """The nodes, which move with the user's own, the states, and what else `fun` takes."""
        own, size = np.asarray(self.given["x"], float), self.n * len(self.nodes)
        x = np.interp(self.nodes, constant(own), own)
        return x, z[:size].reshape(-1, self.n).T, (z[size:],) if len(z) > size else ()

    def rates(self, x: np.ndarray, y: np.ndarray, more: Any, start: Any, at_start: bool) -> Any:
        rates = np.array(self.given["fun"](x.copy(), y.copy(), *more), y.dtype)
        if self.given["S"] is not None:
            singular, k = np.asarray(self.given["S"]), int(at_start)
            rates[:, k:] += singular @ y[:, k:] / (x[k:] - start)
            rates[:, :k] = np.linalg.pinv(np.eye(self.n) - singular) @ rates[:, :k]
        return rates

    def residual(self, z: np.ndarray) -> np.ndarray:
        x, y, more = self.parts(z)
        h, ends = np.diff(x), self.rates(x, y, more, x[0], True)
        y_middle = (y[:, 1:] + y[:, :-1]) / 2 - h / 8 * np.diff(ends)
        middle = self.rates(x[:-1] + h / 2, y_middle, more, x[0], False)
        gaps = np.diff(y) - h / 6 * (ends[:, :-1] + 4 * middle + ends[:, 1:])
        conditions = self.given["bc"](y[:, 0].copy(), y[:, -1].copy(), *more)
        return np.concatenate([gaps.T.ravel(), np.asarray(conditions)])

    def factorise(self) -> None:
        """A cell reads two nodes, so one product serves a state's element at every other node."""
        operator, n, size = linearised(self.residual, self.root)[1], self.n, len(self.root)
        rows = np.arange(n * (len(self.nodes) - 1))
        states, cells, entries = np.arange(size) < len(rows) + n, rows // n, []
        for k in range(2 * n):
            seed = (states & (np.arange(size) % (2 * n) == k)).astype(self.root.dtype)
            node = cells + (cells + k // n) % 2
            entries.append(((operator @ seed)[rows], rows, node * n + k % n))
        for k in range(len(rows) + n, size):
            column = operator @ np.eye(1, size, k, self.root.dtype)[0]
            entries.append((column[rows], rows, np.full_like(rows, k)))
        for k in range(len(rows), size):
            row = operator.rmatvec(np.eye(1, size, k, self.root.dtype)[0]).conj()
            entries.append((row[used := np.flatnonzero(row)], np.full_like(used, k), used))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        self.factors = linalg.splu(sparse.csc_array((values, places), (size, size)))

    def stepped(self, z: np.ndarray) -> np.ndarray:
        return attach(self.root, z - self.factors.solve(self.residual(z)))  # type: ignore[no-any-return]

    def probe(self, seeds: tuple[int, ...]) -> np.ndarray:
        """The states' derivatives, by direction, node and element."""
        rows = np.zeros((2 ** len(seeds), len(self.root)), self.root.dtype)
        rows[0] = self.root
        for _ in seeds:
            rows = probed(self.stepped, rows, seeds)
        return rows[1:, : self.n * len(self.nodes)].reshape(len(rows) - 1, -1, self.n)


def _refined(given: dict[str, Any], found: Any, seeds: tuple[int, ...]) -> tuple[Any, bool]:
    """Halves every cell until that changes the derivatives by less than the tolerance."""
    nodes, coarse = found.x, None
    while True:
        nodes = np.insert(nodes, np.arange(1, len(nodes)), nodes[:-1] + np.diff(nodes) / 2)
        if len(nodes) <= _FEWEST_CELLS:
            continue
        problem = _Collocation(given, found, nodes)
        try:
            problem.factorise()
        except RuntimeError:  # it is singular
            return None, False
        fine = problem.probe(seeds)
        allowed = given["tol"] * (np.max(abs(fine), axis=1, keepdims=True) + 1e-3)
        is_accurate = coarse is not None and bool(np.all(abs(fine[:, ::2] - coarse) <= allowed))
        if is_accurate or len(nodes) > _MOST_CELLS:
            return problem, is_accurate
        coarse = fine


class _Spline:
    """SciPy's spline, with the derivatives of ours."""

    def __init__(self, found: Any, own: Any) -> None:
        self._found, self._own = found, own

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        return attach(plainly(self._found, x, nu, extrapolate), self._own(x, nu, extrapolate))

    def derivative(self, nu: int = 1) -> "_Spline":
        return _Spline(self._found.derivative(nu), self._own.derivative(nu))

    def antiderivative(self, nu: int = 1) -> "_Spline":
        return _Spline(self._found.antiderivative(nu), self._own.antiderivative(nu))

    def integrate(self, a: Any, b: Any) -> Any:
        return attach(plainly(self._found.integrate, a, b), self._own.integrate(a, b))


@composite(integrate.solve_bvp)
def solve_bvp(*args: Any, **options: Any) -> Any:
    found = run_solver(integrate.solve_bvp, *args, **options)
    given, problem = by_name(integrate.solve_bvp, args, options), None
    if found.success:
        problem, is_accurate = unrecorded(_refined, given, found, probe_seeds())
    if problem is None:
        return without_gradient(found, "a boundary value problem that failed or is singular")
    if not is_accurate:
        doubt("the derivative of this boundary value problem did not converge", "Loosen tol.")
    z = problem.root
    for _ in range(derivative_order()):
        z = problem.stepped(z)
    x, y, more = problem.parts(z)
    rates, stride = problem.rates(x, y, more, x[0], True), (len(x) - 1) // (len(found.x) - 1)
    own = interpolate.CubicHermiteSpline(x, y, rates, axis=1)
    found.sol, found.p = _Spline(found.sol, own), more[0].copy() if more else None
    for name, equivalent in ("x", x), ("y", y), ("yp", rates):
        found[name] = attach(found[name], equivalent[..., ::stride])
    return found
