"""Hand-written ODE and PDE solvers, fitted to data."""

import numpy as np


def predator_prey(z, t, p):
    dz = np.zeros_like(z)
    dz[0] = p[0] * z[0] - p[1] * z[0] * z[1]
    dz[1] = p[2] * z[0] * z[1] - p[3] * z[1]
    return dz


def lotka_volterra_misfit(p, z0, t, data):
    Z = np.zeros((len(t), 2))
    Z[0] = z0
    for i in range(len(t) - 1):
        h = t[i + 1] - t[i]
        k1 = predator_prey(Z[i], t[i], p)
        k2 = predator_prey(Z[i] + h / 2 * k1, t[i] + h / 2, p)
        k3 = predator_prey(Z[i] + h / 2 * k2, t[i] + h / 2, p)
        k4 = predator_prey(Z[i] + h * k3, t[i] + h, p)
        Z[i + 1] = Z[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.mean((np.log(Z) - np.log(data)) ** 2)


def plate_cooling(u0, kappa, target, nt=25, dt=0.1, dx=1.0):
    assert kappa * dt / dx**2 <= 0.25, "explicit scheme is unstable"
    u = u0.copy()
    for n in range(nt):
        un = u.copy()
        u[1:-1, 1:-1] = un[1:-1, 1:-1] + kappa * dt / dx**2 * (
            un[2:, 1:-1] + un[:-2, 1:-1] + un[1:-1, 2:] + un[1:-1, :-2] - 4 * un[1:-1, 1:-1]
        )
        u[0, :] = 0  # cold wall
        u[-1, :] = u[-2, :]  # insulated
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
    return ((u - target) ** 2).sum()


def membrane_energy(f, omega=1.5, tol=1e-12, max_sweeps=500):
    # SOR for -laplace(u) = f on the unit square, u = 0 on the edge
    ny, nx = f.shape
    h = 1.0 / (nx - 1)
    u = np.zeros((ny, nx))
    change = 1.0
    sweeps = 0
    while change > tol:
        change = 0.0
        for j in range(1, ny - 1):
            for i in range(1, nx - 1):
                new = 0.25 * (
                    u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i] + h * h * f[j][i]
                )
                change = max(change, abs(new - u[j, i]))
                u[j, i] += omega * (new - u[j, i])
        sweeps += 1
        if sweeps >= max_sweeps:
            print("SOR did not converge, last change", change)
            break
    return 0.5 * h * h * np.sum(f * u)


def thomas(a, b, c, d):
    """Solve a tridiagonal system. Overwrites b and d."""
    n = len(d)
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = np.empty(n)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def tracer_breakthrough(log_D, observed, dt=0.05):
    D = np.exp(log_D)  # one diffusivity per cell face
    n = D.size - 1
    r = dt * D * n**2
    conc = np.zeros(n)
    misfit = 0.0
    for obs in observed:
        diag = 1 + r[:-1] + r[1:]
        diag[-1] -= r[-1]
        rhs = conc.copy()
        rhs[0] += r[0] * 1.0
        conc = thomas(-r[:-1], diag, -r[1:], rhs)
        misfit += (conc[-1] - obs) ** 2
    return misfit + 1e-3 * np.sum(np.diff(log_D) ** 2)


def _pelts():
    t = np.linspace(0, 6, 41)
    data = np.column_stack([2 + np.sin(t), 1.5 + np.cos(t)])
    return np.array([1.1, 0.6, 0.4, 0.9]), np.array([2.0, 1.0]), t, data


def _plate():
    rng = np.random.default_rng(0)
    return rng.random((12, 14)), 1.3, np.full((12, 14), 0.3)


CASES = [
    {"fn": lotka_volterra_misfit, "args": _pelts, "argnums": (0, 1)},
    {"fn": plate_cooling, "args": _plate, "argnums": (0, 1)},
    {"fn": membrane_energy, "args": lambda: (1 + np.random.default_rng(1).random((6, 6)),)},
    {
        "fn": tracer_breakthrough,
        "args": lambda: (np.sin(np.arange(13.0)) - 0.5, np.linspace(0, 0.5, 10)),
    },
]
