"""Optics, circuits, orbits and spin chains, each with a small algebra of its own."""

import cmath
import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from types import SimpleNamespace

import numpy as np

try:
    from numba import njit, prange
except ImportError:
    prange = range

    def njit(**options):
        return lambda function: function


@dataclass(slots=True)
class Vec:
    x: float
    y: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return self + -1 * other

    def __rmul__(self, scale):
        return Vec(scale * self.x, scale * self.y)

    def __abs__(self):
        return math.hypot(*self)

    def __iter__(self):
        yield self.x
        yield self.y


def counted(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return function(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


@counted
def gravity(position, mu=1.0):
    return -mu / abs(position) ** 3 * position


def rendezvous_miss(burn, mu):
    position, velocity, dt = Vec(1.0, 0.0), Vec(0.0, 1.0) + burn, 0.05
    for _ in range(40):
        velocity += dt / 2 * gravity(position, mu=mu)
        position += dt * velocity
        velocity += dt / 2 * gravity(position, mu=mu)
    return abs(position - Vec(-0.6, 1.1)) + 0.1 * np.square(astuple(burn)).sum()


class Coating(Sequence):
    def __init__(self, indices, thicknesses):
        self._layers = list(zip(indices, thicknesses))

    def __len__(self):
        return len(self._layers)

    def __getitem__(self, position):
        index, thickness = self._layers[position]
        return SimpleNamespace(index=index, path=index * thickness)


def layer_matrix(layer, wavelength):
    phase = 2 * cmath.pi * layer.path / wavelength
    cos, sin = cmath.cos(phase), cmath.sin(phase)
    return np.array([[cos, 1j * sin / layer.index], [1j * layer.index * sin, cos]])


def mean_reflectance(thicknesses):
    coating = Coating([1.38, 2.1 - 0.01j, 1.6], thicknesses)

    def reflectance(wavelength):
        matrices = (layer_matrix(layer, wavelength) for layer in reversed(coating))
        b, c = functools.reduce(operator.matmul, matrices) @ [1, 1.52]
        return abs((b - c) / (b + c)) ** 2

    return np.fromiter(map(reflectance, (0.45, 0.55, 0.65)), float).mean()


class Impedance:
    def __init__(self, at):
        self.at = at

    def __add__(self, other):
        return Impedance(lambda s: self.at(s) + other.at(s))

    def __floordiv__(self, other):
        return Impedance(lambda s: 1 / (1 / self.at(s) + 1 / other.at(s)))

    @staticmethod
    def of(kind, value):
        laws = {"R": lambda s: value + 0 * s, "C": lambda s: 1 / (s * value)}
        return Impedance(laws.get(kind, lambda s: value / np.sqrt(s)))


def randles_misfit(values, omega):
    solution, transfer, layer, diffusion = map(Impedance.of, "RRCW", values)
    z = (solution + (transfer + diffusion) // layer).at(1j * omega)
    measured = 1 + 2 / (1 + 0.5j * omega)
    return np.sum(np.abs(z - measured) ** 2) + np.angle(z).var()


@njit(fastmath=False)
def pair_energy(r2, depth):
    return depth * (np.exp(-2 * r2) - 2 * np.exp(-r2))


@njit(parallel=False)
def add_energies(out, points, depth):
    for i in prange(len(points)):
        for j in range(i):
            d = points[i] - points[j]
            out[i] += pair_energy((d * d).sum(), depth)


class Cluster:
    def __init__(self, points, depth):
        self.points, self.depth, self._energies = points, depth, None

    @property
    def energies(self):
        if self._energies is None:
            self._energies = np.zeros(len(self.points))
            add_energies(self._energies, self.points, self.depth)
        return self._energies

    def free_energy(self):
        return -np.log(np.exp(-self.energies).sum()) + self.energies.mean()


PAULI = {"I": np.eye(2), "X": np.array([[0.0, 1], [1, 0]]), "Z": np.diag([1.0, -1])}


@functools.cache
def pauli_string(word):
    return functools.reduce(np.kron, (PAULI[letter] for letter in word))


class Register:
    def __init__(self, qubits):
        self.state = np.zeros((2,) * qubits, complex)
        self.state[(0,) * qubits] = 1

    def rotate(self, qubit, angle):
        gate = np.cos(angle / 2) * PAULI["I"] - 1j * np.sin(angle / 2) * PAULI["X"]
        self.state = np.moveaxis(np.tensordot(gate, self.state, (1, qubit)), 0, qubit)
        return self

    def entangle(self, first, second):
        where = [slice(None)] * self.state.ndim
        where[first] = where[second] = 1
        self.state[tuple(where)] *= -1
        return self

    def expect(self, word):
        ket = self.state.ravel()
        return np.vdot(ket, pauli_string(word) @ ket).real


def variational_energy(angles, couplings):
    register = Register(3)
    for layer in angles:
        for qubit, angle in enumerate(layer):
            register.rotate(qubit, angle).entangle(qubit, (qubit + 1) % 3)
    return sum(weight * register.expect(word) for word, weight in sorted(couplings.items()))


def simpson(f, a, b, tolerance):
    seen = {}

    def at(x):
        if x not in seen:
            seen[x] = f(x)
        return seen[x]

    def panel(a, b):
        return (b - a) / 6 * (at(a) + 4 * at((a + b) / 2) + at(b))

    def refine(a, b, whole):
        middle = (a + b) / 2
        left, right = panel(a, middle), panel(middle, b)
        if abs(left + right - whole) < tolerance:
            return left + right
        return refine(a, middle, left) + refine(middle, b, right)

    return refine(a, b, panel(a, b))


class Cosmology:
    def __init__(self, **densities):
        self.__dict__.update(densities)

    def __call__(self, z):
        return (
            self.matter * (1 + z) ** 3 + (1 - self.matter) * (1 + z) ** (3 + 3 * self.w)
        ) ** -0.5


def supernova_chi2(matter, w):
    universe = Cosmology(matter=matter, w=w)
    modulus = np.vectorize(lambda z: 5 * math.log10((1 + z) * simpson(universe, 0.0, z, 1e-6)))
    return np.sum((modulus([0.2, 0.6, 1.3]) - [-3.1, -0.4, 1.7]) ** 2)


CASES = [
    {"fn": rendezvous_miss, "args": lambda: (Vec(0.05, 0.1), 1.0), "argnums": (0, 1)},
    {"fn": mean_reflectance, "args": lambda: ([0.1, 0.13, 0.08],)},
    {
        "fn": randles_misfit,
        "args": lambda: (np.array([0.9, 1.7, 0.3, 0.2]), np.logspace(-1, 2, 12)),
    },
    {
        "fn": Cluster.free_energy,
        "args": lambda: (Cluster(np.random.default_rng(4).normal(size=(9, 2)), 0.7),),
    },
    {
        "fn": variational_energy,
        "args": lambda: (np.linspace(0.2, 1.9, 6).reshape(2, 3), {"ZZI": -1.0, "IXZ": 0.4}),
        "argnums": (0, 1),
    },
    {"fn": supernova_chi2, "args": lambda: (0.3, -0.9), "argnums": (0, 1)},
]
