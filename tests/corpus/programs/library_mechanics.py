"""Finite elements, vibration and linear control."""

import numpy as np
import scipy.sparse as sps
from scipy import linalg as la
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import spsolve

BARS = [(0, 1), (1, 2), (3, 4), (4, 5), (1, 4), (2, 5), (0, 4), (1, 3), (1, 5), (2, 4)]


def truss_compliance(areas, nodes, E=200.0):
    ndof = nodes.size
    K = np.zeros((ndof, ndof))
    for e, (i, j) in enumerate(BARS):
        delta = nodes[j] - nodes[i]
        L = np.linalg.norm(delta)
        b = np.r_[-delta, delta] / L
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        K[np.ix_(dofs, dofs)] += E * areas[e] / L * np.outer(b, b)
    load = np.zeros(ndof)
    load[[3, 5]] = -1.0
    free = np.setdiff1d(np.arange(ndof), [0, 1, 6, 7])
    u = np.zeros(ndof)
    u[free] = np.linalg.solve(K[free][:, free], load[free])
    return load @ u


def conduction_mean_temperature(conductivity, points, triangles, boundary):
    rows, cols, vals = [], [], []
    rhs = np.zeros(len(points))
    for k, tri in zip(conductivity, triangles):
        M = np.c_[np.ones(3), points[tri]]
        area = abs(np.linalg.det(M)) / 2
        G = np.linalg.inv(M)[1:]
        Ke = k * area * G.T @ G
        rows.extend(np.repeat(tri, 3))
        cols.extend(np.tile(tri, 3))
        vals.extend(Ke.ravel())
        np.add.at(rhs, tri, area / 3)
    A = sps.coo_matrix((vals, (rows, cols)), shape=(len(points),) * 2).tocsr()
    inner = ~boundary
    T = spsolve(A[inner][:, inner], rhs[inner])
    return T.mean()


def frequency_mismatch(stiffness, masses, measured_hz):
    # shear building: storey i is tied to the one below by stiffness[i]
    above = np.append(stiffness[1:], 0.0)
    K = np.diag(stiffness + above) - np.diag(stiffness[1:], 1) - np.diag(stiffness[1:], -1)
    w2, modes = la.eigh(K, np.diag(masses))
    hz = np.sqrt(w2[: len(measured_hz)]) / (2 * np.pi)
    first = modes[:, 0] / modes[-1, 0]
    straight = np.linspace(0, 1, len(masses) + 1)[1:]
    return np.sum((hz / measured_hz - 1) ** 2) + 0.1 * np.var(first - straight)


def feedback_cost(K, A, B, Ts=0.1):
    n, m = B.shape
    M = la.expm(np.block([[A, B], [np.zeros((m, n + m))]]) * Ts)
    Ad, Bd = M[:n, :n], M[:n, n:]
    Acl = Ad - Bd @ K
    if np.max(np.abs(np.linalg.eigvals(Acl))) >= 1:
        return 1e6
    P = la.solve_discrete_lyapunov(Acl.T, np.eye(n) + 0.1 * K.T @ K)
    return np.trace(P)


def pendulum_fit(p, t_obs, angle_obs):
    g_over_l, damping, theta0 = p

    def rhs(t, y):
        return [y[1], -g_over_l * np.sin(y[0]) - damping * y[1]]

    sol = solve_ivp(
        rhs, (0, t_obs[-1]), [theta0, 0.0], t_eval=t_obs, method="DOP853", rtol=1e-10, atol=1e-12
    )
    assert sol.success, sol.message
    return np.sum((sol.y[0] - angle_obs) ** 2)


def _truss():
    nodes = np.array([[0, 0], [1, 0], [2, 0], [0, 1], [1, 1], [2, 1]], dtype=float)
    return np.linspace(0.5, 1.5, 10), nodes


def _mesh(n=5):
    points = np.array([(i, j) for i in range(n) for j in range(n)]) / (n - 1)
    corners = [i * n + j for i in range(n - 1) for j in range(n - 1)]
    triangles = [t for c in corners for t in ((c, c + n, c + 1), (c + 1, c + n, c + n + 1))]
    k = np.random.default_rng(0).uniform(0.5, 2, len(triangles))
    return k, points, np.array(triangles), ((points == 0) | (points == 1)).any(axis=1)


def _building():
    return np.array([900.0, 800, 650, 500]), np.array([2.0, 2, 1.8, 1.2]), np.array([1.3, 3.1])


def _plant():
    return np.array([[3.0, 2.0]]), np.array([[0, 1], [1.0, -0.2]]), np.array([[0.1], [1.0]])


def _swing():
    t = np.linspace(0, 2, 12)
    return np.array([6.0, 0.3, 0.9]), t, np.cos(2.5 * t)


CASES = [
    {"fn": truss_compliance, "args": _truss, "argnums": (0, 1)},
    {"fn": conduction_mean_temperature, "args": _mesh},
    {"fn": frequency_mismatch, "args": _building, "argnums": (0, 1)},
    {"fn": feedback_cost, "args": _plant, "argnums": (0, 1)},
    {"fn": pendulum_fit, "args": _swing},
]
