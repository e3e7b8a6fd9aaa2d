"""Reactors, pipes, lenses and an adaptive integrator."""

import enum
import math
import warnings
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

R_GAS = 8.314462618
REACTIONS = [
    ("r1", {"A": 1, "B": 1}, {"C": 1}),
    ("r2", {"C": 1}, {"A": 1, "B": 1}),
    ("r3", {"C": 2}, {"D": 1}),
]


def batch_yield(arrhenius, T, hours=2.0, n=40):
    k = {rid: A * math.exp(-1e3 * Ea / (R_GAS * T)) for rid, (A, Ea) in arrhenius.items()}
    conc = dict(A=1.0, B=0.8, C=0.0, D=0.0)
    for _ in range(n):
        change = defaultdict(float)
        for rid, reactants, products in REACTIONS:
            rate = k[rid] * math.prod(conc[s] ** order for s, order in reactants.items())
            for s, nu in reactants.items():
                change[s] -= nu * rate
            for s, nu in products.items():
                change[s] += nu * rate
        conc.update({s: conc[s] + hours / n * dc for s, dc in change.items()})
    return conc["C"] / sum(conc.values())


class Regime(enum.Enum):
    LAMINAR = enum.auto()
    TURBULENT = enum.auto()


@dataclass
class Pipe:
    length: float
    diameter: float
    roughness: float = 4.5e-5

    def __post_init__(self):
        if self.diameter <= 0:
            raise ValueError("diameter must be positive")

    @property
    def area(self):
        return math.pi * self.diameter**2 / 4

    def head_loss(self, flow, nu=1e-6):
        v = flow / self.area
        Re = v * self.diameter / nu
        regime = Regime.LAMINAR if Re < 2300 else Regime.TURBULENT
        if regime is Regime.LAMINAR:
            f = 64 / Re
        else:
            f, old = 0.02, math.inf
            while not math.isclose(f, old, rel_tol=1e-14):  # Colebrook
                inner = self.roughness / (3.7 * self.diameter) + 2.51 / (Re * f**0.5)
                old, f = f, (-2 * math.log10(inner)) ** -2
        return f * self.length / self.diameter * v**2 / (2 * 9.81)


def pipeline_cost(diameters, flow):
    template = Pipe(length=120.0, diameter=0.1)
    pipes = [replace(template, diameter=float(d)) for d in diameters]
    head = sum(p.head_loss(flow * 0.1**i) for i, p in enumerate(pipes))
    return 40 * head + math.fsum(900 * p.length * p.diameter**1.5 for p in pipes) / 100


class Vec:
    __slots__ = ("y", "z")

    def __init__(self, y, z):
        self.y, self.z = y, z

    def __add__(self, o):
        return Vec(self.y + o.y, self.z + o.z)

    def __sub__(self, o):
        return self + -1 * o

    def __rmul__(self, s):
        return Vec(s * self.y, s * self.z)

    def __matmul__(self, o):
        return self.y * o.y + self.z * o.z


class RayLost(Exception):
    pass


def refract_at(p, d, vertex, radius, eta):
    oc = p - Vec(0, vertex + radius)
    disc = (oc @ d) ** 2 - oc @ oc + radius**2
    if disc < 0:
        raise RayLost
    t = -(oc @ d) - np.sign(radius) * np.sqrt(disc)
    normal = (1 / radius) * (oc + t * d)
    c = -(normal @ d)
    return p + t * d, eta * d + (eta * c - np.sqrt(1 - eta**2 * (1 - c**2))) * normal


def spot_size(r1, r2, screen, glass=1.52):
    hits = []
    for height in (1, 3, 5, 7, 80):
        try:
            p, d = refract_at(Vec(height, -5), Vec(0, 1), 0.0, r1, 1 / glass)
            p, d = refract_at(p, d, 4.0, r2, glass)
        except RayLost:
            continue
        hits.append(p.y + (screen - p.z) * d.y / d.z)
    return np.sqrt(np.mean(np.array(hits) ** 2))


def integrate(f, y, t_end, args=(), tol=1e-4):
    """Heun's method; the step halves or doubles to hold the error near tol."""
    t, h = 0.0, 0.125
    ts, ys = [t], [y]
    while t < t_end:
        h = min(h, t_end - t)
        k1 = f(t, ys[-1], *args)
        k2 = f(t + h, ys[-1] + h * k1, *args)
        error = h / 2 * np.max(np.abs(k2 - k1))
        if error > tol and h > 1e-6:
            h /= 2
            continue
        t += h
        ts.append(t)
        ys.append(ys[-1] + h / 2 * (k1 + k2))
        if error < tol / 8:
            h *= 2
    if len(ts) > 10_000:
        warnings.warn("the problem looks stiff", stacklevel=2)
    return np.array(ts), np.stack(ys)


def van_der_pol_energy(mu, y0):
    rhs = lambda t, y, m: np.array([y[1], m * (1 - y[0] ** 2) * y[1] - y[0]])  # noqa: E731
    t, y = integrate(rhs, np.asarray(y0, dtype=float), 1.5, args=(mu,), tol=1e-3)
    return np.sum(np.diff(t) * (y[1:] ** 2).sum(axis=1))


def _kinetics():
    return {"r1": (4e3, 22.0), "r2": (9e3, 30.0), "r3": (2e3, 24.0)}, 345.0


CASES = [
    {"fn": batch_yield, "args": _kinetics, "argnums": (0, 1)},
    {"fn": pipeline_cost, "args": lambda: (np.array([0.1, 0.04, 0.07]), 0.01), "argnums": (0, 1)},
    {"fn": spot_size, "args": lambda: (50.0, -60.0, 52.0), "argnums": (0, 1, 2)},
    {"fn": van_der_pol_energy, "args": lambda: (0.8, [1.5, 0.2]), "argnums": (0, 1)},
]
