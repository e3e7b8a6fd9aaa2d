"""Problems for SciPy's solvers, each beside its solution in closed form.

Most start where differentiating the iterations goes wrong: at the answer, at rest or at zero.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import integrate, linalg, optimize, sparse, special, stats
from scipy.optimize import elementwise
from scipy.sparse import linalg as iterative

import adcompiler as ad
from adcompiler._library.solvers import large_systems


@dataclass
class Problem:
    name: str
    solved: object
    exact: object
    at: np.ndarray
    covers: tuple
    rtol: float

    @property
    def is_costly(self):
        return "integrate" in getattr(self.solved, "func", self.solved).__code__.co_names


PROBLEMS = []


def problem(exact, at, *covers, each=None, rtol=1e-6):
    """With `each`, the function takes one of those solvers or methods first."""

    def add(solved):
        for choice in each or [None]:
            name = solved.__name__ + (f"-{getattr(choice, '__name__', choice)}" if each else "")
            function = partial(solved, choice) if each else solved
            targets = (*covers, choice) if callable(choice) else covers
            PROBLEMS.append(Problem(name, function, exact, np.array(at, float), targets, rtol))
        return solved

    return add


def functions(module, names):
    return [getattr(module, name) for name in names.split()]


# Roots


def cube_root(p):
    return np.cbrt(p[0] * p[1])


@problem(cube_root, [2, 4], each=functions(optimize, "brentq brenth bisect ridder toms748"))
def root_at_the_bracket(solver, p):
    return solver(lambda x, a: x**3 - a * p[1], 2.0, 5.0, args=(p[0],))


@problem(cube_root, [2, 4], optimize.root_scalar, each=["newton", "secant"])
def root_at_the_start(method, p):
    def both(x):
        return x**3 - p[0] * p[1], 3 * x * x

    return optimize.root_scalar(both, method=method, x0=2.0, x1=2.1, fprime=True).root


@problem(cube_root, [2, 4])
def root_by_secants(p):
    return optimize.newton(lambda x: x**3 - p[0] * p[1], 1.9)


@problem(lambda p: np.sum(np.cbrt(p)), [2, 4], elementwise.find_root)
def roots_by_element(p):
    return np.sum(elementwise.find_root(lambda x, a: x**3 - a, (0, 5), args=(p,)).x)


def coupled(x, p):
    return np.array([x[0] ** 3 - p[0] * p[1], x[1] - x[0] * p[0]])


@problem(
    lambda p: cube_root(p) * p[0],
    [2, 4],
    each=functions(
        optimize,
        "fsolve newton_krylov anderson broyden1 broyden2 diagbroyden linearmixing excitingmixing",
    ),
)
def system_at_the_start(solver, p):
    return solver(lambda x: coupled(x, p), [2.0, 4.0])[1]


@problem(lambda p: p[0] * p[1] * 300, [0, 2], large_systems.correction, large_systems.solved)
def large_system_at_zero(p):
    def ring(x):
        return 3 * x - np.roll(x, 1) - np.roll(x, 2) - p[0] * p[1]

    return np.sum(optimize.root(ring, np.zeros(300), method="krylov").x)


@ad.implicit(lambda x, a: x**3 - a)
def bisection(a, steps=60):
    low, high = np.zeros_like(a), np.full_like(a, 10.0)
    for _ in range(steps):
        middle = (low + high) / 2
        is_low = middle**3 < a
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return high


@problem(lambda p: np.sum(np.cbrt(p)), [2, 4])
def own_solver(p):
    return np.sum(bisection(p))


@problem(lambda p: np.sum(np.cbrt(p[0] + p[1] * np.arange(500))), [2, 0.1])
def own_solver_of_many(p):
    return np.sum(bisection(a=p[0] + p[1] * np.arange(500), steps=70))


@ad.implicit(lambda z, a, b: {"x": z["x"] ** 3 - a * b, "y": z["y"] - z["x"] * a})
def by_compiled_code(a, b):
    x = float(f"{math.cbrt(a * b):.17g}")
    return {"x": x, "y": x * a, "steps": 1}


@problem(lambda p: cube_root(p) * p[0], [2, 4])
def own_solver_of_a_dict(p):
    return by_compiled_code(p[0], p[1])["y"]


# Minimisers


def bowl(x, p):
    """Least at (a b, a), where it is a + b."""
    return np.cosh(x[0] - p[0] * p[1]) - 1 + 2 * (x[1] - p[0]) ** 2 + p[0] + p[1]


def bowl_slope(x, p):
    return np.array([np.sinh(x[0] - p[0] * p[1]), 4 * (x[1] - p[0])])


def bowl_curvature(x, p):
    return np.diag([np.cosh(x[0] - p[0] * p[1]), 4])


@problem(
    lambda p: p[0] * p[1] + (p[0] + p[1]) ** 2,
    [0.5, 2],
    optimize.minimize,
    each="Nelder-Mead Powell CG BFGS Newton-CG L-BFGS-B TNC COBYLA SLSQP trust-exact".split(),
    rtol=1e-4,
)
def minimum_at_the_start(method, p):
    given = (
        {"jac": bowl_slope, "hess": bowl_curvature}
        if method in ("Newton-CG", "trust-exact")
        else {}
    )
    best = optimize.minimize(bowl, [1, 0.5], (p,), method, **given)
    return best.x[0] + best.fun**2


@problem(
    lambda p: p[0] * p[1],
    [0, 2],
    each=functions(optimize, "fmin fmin_powell fmin_cg fmin_bfgs fmin_ncg fmin_l_bfgs_b fmin_tnc"),
    rtol=1e-4,
)
def older_minimiser(solver, p):
    options = {} if solver in (optimize.fmin, optimize.fmin_powell) else {"fprime": bowl_slope}
    found = solver(bowl, np.zeros(2), args=(p,), **options)
    return (found[0] if isinstance(found, tuple) else found)[0]


@problem(
    lambda p: p[0] * p[1], [0, 2], each=functions(optimize, "brent golden fminbound"), rtol=1e-4
)
def scalar_minimiser(solver, p):
    limits = (-1, 2) if solver is optimize.fminbound else ()
    return solver(lambda x: np.cosh(x - p[0] * p[1]), *limits)


@problem(lambda p: p[1] + (p[1] - p[0]) ** 2, [3, 1], optimize.minimize_scalar, rtol=1e-4)
def scalar_at_a_moving_bound(p):
    best = optimize.minimize_scalar(lambda x: (x - p[0]) ** 2, bounds=(0, p[1]))
    return best.x + best.fun


@problem(
    lambda p: p[0] * p[1],
    [0.5, 2],
    each=functions(optimize, "basinhopping differential_evolution direct dual_annealing shgo"),
    rtol=1e-3,
)
def global_search(solver, p):
    options = {"rng": 0, "niter": 1} if solver is optimize.basinhopping else {}
    if solver in (optimize.differential_evolution, optimize.dual_annealing):
        options = {"rng": 0, "maxiter": 5}
    start = [0.0] if solver is optimize.basinhopping else [(-1, 2)]
    return solver(lambda x: np.cosh(x[0] - p[0] * p[1]), start, **options).x[0]


@problem(
    lambda p: p[1] ** 2 + (p[0] + p[1]) / 2,
    [3, 1],
    each=["L-BFGS-B", "SLSQP", "trust-constr"],
    rtol=2e-3,
)
def at_a_moving_bound(method, p):
    def cost(x):
        return (x[0] - p[0]) ** 2 + (x[1] - x[0]) ** 2 + (x[1] - p[0]) ** 2

    x = optimize.minimize(cost, [0, 0], method=method, bounds=[(None, p[1]), (0, 9)]).x
    return x[0] ** 2 + x[1]


@problem(
    lambda p: p[0] * p[1] / np.hypot(p[0], 1) - p[1] * np.hypot(p[0], 1),
    [2, 1.5],
    each=["SLSQP", "trust-constr", "COBYLA"],
    rtol=2e-3,
)
def on_a_circle(method, p):
    inside = {"type": "ineq", "fun": lambda x, r: r * r - x @ x, "args": (p[1],)}
    idle = optimize.LinearConstraint([[1, 1]], -5, 5)
    best = optimize.minimize(
        lambda x: -p[0] * x[0] - x[1], [0.1, 0.1], method=method, constraints=[inside, idle]
    )
    return best.x[0] + best.fun


@problem(lambda p: p[1] / (1 + p[0]), [2, 0])
def on_a_line(p):
    line = optimize.NonlinearConstraint(lambda x: x[0] + x[1], p[1], p[1])
    return optimize.minimize(lambda x: p[0] * x[0] ** 2 + x[1] ** 2, [0, 0], constraints=line).x[0]


X = np.linspace(0, 1, 6)
Y = np.array([1.0, 3, 2, 5, 3, 6])


def best_log_slope(p):
    """The residuals stay large, and the model is not linear in its parameter."""
    return np.log((X @ (Y * p[0] + p[1])) / (X @ X))


@problem(
    best_log_slope, [1, 0], each=functions(optimize, "least_squares leastsq curve_fit"), rtol=1e-4
)
def fit(solver, p):
    if solver is optimize.curve_fit:
        return solver(lambda x, k: np.exp(k) * x, X, Y * p[0] + p[1])[0][0]
    found = solver(lambda k: np.exp(k) * X - Y * p[0] - p[1], [1.7])
    return (found[0] if solver is optimize.leastsq else found.x)[0]


@problem(lambda p: np.var(Y * p[0] + X * p[1], ddof=1) / 6, [1, 0], rtol=1e-5)
def covariance_of_a_fit(p):
    return optimize.curve_fit(lambda x, c: c + 0 * x, X, Y * p[0] + X * p[1])[1][0, 0]


@problem(
    lambda p: p[0] / (p[1] ** 2 + 1) * p[1],
    [2, 1],
    each=[optimize.nnls, optimize.lsq_linear],
    rtol=1e-5,
)
def not_negative(solver, p):
    a, b = np.array([[p[1], 0], [1, 1], [0, 1]]), np.array([p[0], 0, -1])
    return np.sum(solver(a, b)[0] if solver is optimize.nnls else solver(a, b, (0, np.inf)).x)


class Gaussian(stats.rv_continuous):
    def _logpdf(self, x):
        return -x * x / 2 - np.log(2 * np.pi) / 2

    def _stats(self):
        return 0.0, 1.0, 0.0, 0.0


GAUSSIAN = Gaussian()


@problem(lambda p: np.mean(Y * p[0] + X * p[1]) + np.std(Y * p[0] + X * p[1]), [1, 0], rtol=1e-3)
def distribution(p):
    return sum(GAUSSIAN.fit(Y * p[0] + X * p[1]))


# Linear systems

ROD = 2 * np.eye(8) - np.eye(8, k=1) - np.eye(8, k=-1)
TILT = np.diag(np.arange(8.0))
SAG = np.linalg.solve(ROD, np.ones(8))
KRYLOV = functions(
    iterative, "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr lsqr lsmr"
)


def sag(p):
    return np.linalg.solve(ROD + p[0] * TILT, 1 + p[1] * np.arange(8))[3]


@problem(sag, [0, 0], each=KRYLOV, rtol=1e-5)
def warm_start(solver, p):
    return solver(ROD + p[0] * TILT, 1 + p[1] * np.arange(8), x0=SAG)[0][3]


@problem(lambda p: np.linalg.solve(ROD + p[0] * np.eye(8, k=1), p[1] * SAG)[3], [0.5, 0], rtol=1e-5)
def operator_with_no_load(p):
    def product(x):
        return ROD @ x + p[0] * np.append(x[1:], 0)

    operator = iterative.LinearOperator((8, 8), product, dtype=float)
    jacobi = iterative.LinearOperator((8, 8), lambda x: x / 2)
    return iterative.gmres(operator, p[1] * SAG, M=jacobi)[0][3]


@problem(
    lambda p: (np.linalg.pinv((ROD + p[0] * TILT)[:5]) @ (p[1] * SAG[:5]))[6], [0.1, 1], rtol=1e-5
)
def least_norm(p):
    matrix = sparse.csr_array(ROD[:5]) + p[0] * sparse.csr_array(TILT[:5])
    return iterative.lsqr(matrix, p[1] * SAG[:5], atol=1e-10, btol=1e-10)[0][6]


@problem(lambda p: (linalg.expm(-p[0] * ROD) @ (SAG + p[1]))[2], [0, 0], iterative.expm_multiply)
def exponential_at_zero(p):
    return iterative.expm_multiply(-p[0] * ROD, SAG + p[1])[2]


@problem(lambda p: (linalg.expm(-p[0] * p[1] * ROD) @ SAG)[2], [1.5, 2])
def exponential_over_time(p):
    return iterative.expm_multiply(-p[0] * sparse.csr_array(ROD), SAG, 0, p[1], 3)[-1, 2]


# Initial value problems

TIGHT = {"rtol": 1e-7, "atol": 1e-9}
# Rounding decides the steps near a jump, so two runs agree only to their tolerance.
AT_A_JUMP = {"rtol": 1e-12, "atol": 1e-14}


def level(p):
    drain, inflow, start, time = p
    return inflow / drain + (start - inflow / drain) * np.exp(-drain * time)


@problem(level, [1, 2, 2, 3], integrate.solve_ivp, each="RK23 RK45 DOP853 Radau BDF LSODA".split())
def tank_at_rest(method, p):
    found = integrate.solve_ivp(lambda t, y: p[1] - p[0] * y, (0, p[3]), [p[2]], method, **TIGHT)
    return found.y[0, -1]


@problem(level, [1, 2, 1, 0])
def no_time_passes(p):
    return integrate.solve_ivp(lambda t, y: p[1] - p[0] * y, (0, p[3]), [p[2]]).y[0, -1]


@problem(level, [1, 2, 2, -1], integrate.odeint)
def backwards_by_odeint(p):
    times = [1 - p[3], 1.5, 1.5, 1.0]
    return integrate.odeint(lambda y, t, a: p[1] - a * y, p[2], times, (p[0],))[-1, 0]


@problem(level, [1e6, 2e6, 2, 3], each=["BDF", "RK45"], rtol=1e-5)
def stiff_at_rest(method, p):
    found = integrate.solve_ivp(lambda t, y: p[1] - p[0] * y, (0, p[3]), [p[2]], method, **TIGHT)
    return found.y[0, -1]


@problem(lambda p: p[0] * p[1] * (2 * math.sin(3) - math.sin(6)) / 3, [0, 0])
def forcing_of_second_order(p):
    def spring(t, y):
        return [y[1], p[0] * p[1] * np.sin(2 * t) - y[0]]

    return integrate.solve_ivp(spring, (0, 3), [0, 0], t_eval=[1, 3], **TIGHT).y[0, 1]


@problem(lambda p: level(p) + level([*p[:3], 0.3]), [1, 2, 1, 1.5], rtol=1e-5)
def dense_output(p):
    drain = p[0]
    found = integrate.solve_ivp(
        lambda t, y: p[1] - drain * y, (0, 2), [p[2]], dense_output=True, **TIGHT
    )
    drain = 0.0
    return found.sol(p[3])[0] + found.sol([0.3, 1])[0, 0]


@problem(lambda p: np.sqrt(2 * p[0] / p[1]) * (2 - 2 * p[1]), [5, 9.8])
def landing(p):
    def ground(t, y):
        return y[0]

    ground.terminal = True
    found = integrate.solve_ivp(lambda t, y: [y[1], -p[1]], (0, 9), [p[0], 0], events=ground)
    return found.t_events[0][0] + found.t[-1] + found.y_events[0][0, 1] + found.y[1, -1]


@problem(lambda p: p[0] * (np.exp(p[1] - 3) - np.exp(-3)), [2, 1], rtol=1e-5)
def dose_that_stops(p):
    def level(t, y):
        return (p[0] if t < p[1] else 0.0) - y

    return integrate.solve_ivp(level, (0, 3), [0.0], t_eval=[1, 3], **AT_A_JUMP).y[0, -1]


@problem(lambda p: p[1] ** 2 / (2 * p[0]), [2, 1], rtol=1e-5)
def tank_that_empties(p):
    def flows(t, y):
        return [-p[0] * (y[0] > 0), y[0]]

    return integrate.solve_ivp(flows, (0, 3), [p[1], 0.0], **AT_A_JUMP).y[1, -1]


@problem(lambda p: np.cos(p[0] * p[1]), [2, 1])
def complex_state(p):
    found = integrate.solve_ivp(lambda t, y: 1j * p[0] * y, (0, p[1]), [1 + 0j], **TIGHT)
    return found.y[0, -1].real


@problem(lambda p: p[1] * np.exp(-p[0] * (2 - 2 * np.cos(np.pi / 301))), [900, 1], rtol=1e-4)
def heat_on_many_nodes(p):
    def flow(t, u):
        return p[0] * np.diff(u, 2, prepend=0, append=0)

    mode = np.sin(np.pi * np.arange(1, 301) / 301)
    found = integrate.solve_ivp(flow, (0, 1), p[1] * mode, "BDF", [1], rtol=1e-6, atol=1e-8)
    return found.y[150, 0] / mode[150]


@problem(
    lambda p: p[0] * (np.sin(9 * 0.3) - np.sin(9 * p[1]) * 0.3 / p[1]) / 81,
    [0, 1],
    integrate.solve_bvp,
    rtol=1e-3,
)
def string_with_no_load(p):
    def bending(x, y):
        return np.vstack([y[1], -p[0] * np.sin(9 * x)])

    x = np.linspace(0, p[1], 3)
    return integrate.solve_bvp(bending, lambda a, b: [a[0], b[0]], x, np.zeros((2, 3))).sol(0.3)[0]


@problem(lambda p: np.pi / (p[1] * np.sqrt(p[0])), [2, 1.5], rtol=1e-4)
def eigenvalue_of_a_string(p):
    x = np.linspace(0, p[1], 5)
    found = integrate.solve_bvp(
        lambda x, y, k: np.vstack([y[1], -p[0] * k[0] ** 2 * y[0]]),
        lambda a, b, k: [a[0], b[0], a[1] - 1],
        x,
        np.array([np.sin(2 * x), np.cos(2 * x)]),
        [1.5],
        tol=1e-5,
    )
    return found.p[0]


# Integrals


@problem(lambda p: p[0] * (np.cos(40 * p[1]) - np.cos(40 * p[2])) / 40, [0, 0, 3], integrate.quad)
def wave_of_no_amplitude(p):
    return integrate.quad(lambda x, a: a * np.sin(40 * x), p[1], p[2], args=p[0])[0]


@problem(lambda p: (np.exp(p[0] * p[2]) - np.exp(p[0] * p[1])) / p[0], [2, 1, 1])
def equal_limits(p):
    return integrate.quad(lambda x: np.exp(p[0] * x), p[1], p[2])[0]


@problem(lambda p: np.sqrt(np.pi / p[0]) * (1 + special.erfc(np.sqrt(p[0]) * p[1]) / 2), [2, 0.5])
def infinite_limits(p):
    def bell(x):
        return np.exp(-p[0] * x * x)

    return integrate.quad(bell, -np.inf, np.inf)[0] - integrate.quad(bell, np.inf, p[1])[0]


@problem(lambda p: 2 * np.sqrt(p[0]) + 1 / p[1], [2, 0.4])
def singular_ends(p):
    moving = integrate.quad(lambda x: (p[0] - x) ** -0.5, 0, p[0])[0]
    return moving + integrate.quad(lambda x: x ** (p[1] - 1), 0, 1)[0]


@problem(lambda p: p[1] ** p[0] / p[0], [0.5, 1.2])
def singular_at_the_limit_that_is_still(p):
    return integrate.quad(lambda x: x ** (p[0] - 1), 0, p[1])[0]


@problem(lambda p: p[0] * p[1] + (p[2] - p[1]) + p[0] * 0.7, [2, 0.3, 1])
def jumps(p):
    moving = integrate.quad(lambda x: p[0] if x < p[1] else 1.0, 0, p[2], points=[p[1]])[0]
    return moving + integrate.quad(lambda x: p[0] if x < 0.7 else 0.0, 0, p[2])[0]


@problem(lambda p: p[0] * (6 - 3 * p[1]), [2, 0.75])
def staircase(p):
    return integrate.quad(lambda x: p[0] * min(np.floor(x / p[1]), 2), 0, 3)[0]


@problem(lambda p: np.sin(p[0] * p[1]) / p[0], [7, 2])
def oscillating_weight(p):
    return integrate.quad(lambda x: 1.0, 0, p[1], weight="cos", wvar=p[0])[0]


@problem(lambda p: p[0] * p[1] ** 3 / 3, [0, 2], integrate.quad_vec)
def vector_integrand(p):
    return integrate.quad_vec(lambda x: p[0] * np.array([[x, x * x]]), 0, p[1])[0][0, 1]


@problem(lambda p: p[0] * p[1] ** 4 / 8, [0, 2], each=[integrate.dblquad, integrate.nquad])
def over_a_triangle(solver, p):
    if solver is integrate.dblquad:
        return solver(lambda y, x, a: a * x * y, 0, p[1], 0, lambda x: x, (p[0],))[0]
    return solver(lambda y, x: p[0] * x * y, [lambda x: (0, x), (0, p[1])])[0]


@problem(lambda p: p[0] * p[1] ** 3 / 3, [1, 2], integrate.tplquad)
def over_a_pyramid(p):
    return integrate.tplquad(lambda z, y, x: p[0], 0, p[1], 0, lambda x: x, 0, lambda x, y: x)[0]


# The solvers with no rule, each with a function that calls it.
ITERATED = {
    integrate.OdeSolver.step: lambda p: first_step(integrate.RK45(lambda t, y: -p * y, 0, [1], 1)),
    integrate.tanhsinh: lambda p: integrate.tanhsinh(lambda x: p * x, 0, 1, maxlevel=2).integral,
    integrate.cubature: lambda p: integrate.cubature(lambda x: p * x[:, 0], [0], [1]).estimate,
    integrate.nsum: lambda p: integrate.nsum(lambda k: p / k, 1, 3).sum,
    elementwise.find_minimum: lambda p: (
        elementwise.find_minimum(lambda x: (x - p) ** 2, (0, 1, 5)).x
    ),
    optimize.line_search: lambda p: optimize.line_search(
        lambda x: p * x @ x, lambda x: 2 * p * x, SAG, -3 * SAG
    )[3],
    iterative.lobpcg: lambda p: iterative.lobpcg(p * ROD, SAG[:, None], maxiter=1)[0][0],
    iterative.funm_multiply_krylov: lambda p: iterative.funm_multiply_krylov(
        linalg.expm, p * ROD, SAG
    )[0],
}


def first_step(solver):
    solver.step()
    return solver.y[0]
