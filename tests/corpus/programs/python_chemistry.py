"""Reaction networks, force fields and equations of state, written around classes."""

import abc
import enum
import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

GAS_CONSTANT = 8.314


@dataclass
class Reaction:
    reactants: Counter
    products: Counter

    @classmethod
    def parse(cls, text):
        def side(terms):
            found = re.findall(r"(\d*)\s*([A-Z]\w*)", terms)
            return Counter({name: int(count or 1) for count, name in found})

        return cls(*map(side, text.split("->")))

    def flux(self, k, amounts):
        return k * math.prod(amounts[name] ** n for name, n in self.reactants.items())


def mass_action_misfit(log_k, mechanism):
    reactions = [Reaction.parse(line) for line in mechanism.strip().splitlines()]
    amounts = defaultdict(float, A=1.0, B=0.8)
    misfit = 0.0
    for step in range(1, 31):
        change = defaultdict(float)
        for reaction, k in zip(reactions, np.exp(log_k)):
            flux = reaction.flux(k, amounts)
            for name, n in reaction.reactants.items():
                change[name] -= n * flux
            for name, n in reaction.products.items():
                change[name] += n * flux
        for name in change:
            amounts[name] += 0.05 * change[name]
        if step % 10 == 0:
            misfit += (amounts["D"] - 0.002 * step) ** 2
    return misfit


class Term(abc.ABC):
    registry = {}

    def __init_subclass__(cls, keyword, **kwargs):
        super().__init_subclass__(**kwargs)
        Term.registry[keyword] = cls

    def __init__(self, *atoms, stiffness, rest):
        self.atoms, self.stiffness, self.rest = list(atoms), stiffness, rest

    @abc.abstractmethod
    def measure(self, *points): ...

    def energy(self, xyz):
        return 0.5 * self.stiffness * (self.measure(*xyz[self.atoms]) - self.rest) ** 2


class Bond(Term, keyword="bond"):
    def measure(self, a, b):
        return np.linalg.norm(a - b)


class Angle(Term, keyword="angle"):
    def measure(self, a, b, c):
        u, v = a - b, c - b
        return math.acos(u @ v / math.sqrt((u @ u) * (v @ v)))


class StiffBond(Bond, keyword="stiff"):
    def energy(self, xyz):
        harmonic = super().energy(xyz)
        return harmonic * (1 + harmonic)


TOPOLOGY = [("bond", 0, 1), ("stiff", 1, 2), ("bond", 2, 3), ("angle", 0, 1, 2), ("angle", 1, 2, 3)]


def force_field_energy(xyz, constants):
    terms = [Term.registry[kind](*atoms, **constants[kind]) for kind, *atoms in TOPOLOGY]
    bonded = {frozenset(term.atoms) for term in terms if isinstance(term, Bond)}
    energy = sum(term.energy(xyz) for term in terms)
    for pair in itertools.combinations(range(len(xyz)), 2):
        if frozenset(pair) not in bonded:
            r2 = ((xyz[pair[0]] - xyz[pair[1]]) ** 2).sum()
            energy += 4 * (r2**-6 - r2**-3)
    return energy


def force_field_args():
    xyz = np.array([[0.0, 0.0, 0.1], [1.1, 0.1, 0.0], [1.5, 1.2, 0.2], [2.6, 1.4, 0.9]])
    return xyz, {
        "bond": {"stiffness": 30.0, "rest": 1.0},
        "stiff": {"stiffness": 12.0, "rest": 1.3},
        "angle": {"stiffness": 5.0, "rest": 1.9},
    }


class Phase(enum.Enum):
    LIQUID = enum.auto()
    VAPOUR = enum.auto()


class NotConverged(RuntimeError):
    def __init__(self, last):
        super().__init__(f"stopped at {last:.4g}")
        self.last = last


def newton(f, slope, x, *, steps):
    for _ in range(steps):
        x -= (step := f(x) / slope(x))
        if abs(step) < 1e-13:
            break
    else:
        raise NotConverged(x)
    return x


@dataclass(frozen=True)
class VanDerWaals:
    a: float
    b: float
    temperature: float = 280.0

    @functools.cached_property
    def rt(self):
        return GAS_CONSTANT * self.temperature

    def volume(self, pressure, phase):
        def excess(v):
            return self.rt / (v - self.b) - self.a / v**2 - pressure

        def slope(v):
            return 2 * self.a / v**3 - self.rt / (v - self.b) ** 2

        match phase:
            case Phase.LIQUID:
                guess = 1.5 * self.b
            case Phase.VAPOUR:
                guess = self.rt / pressure
        try:
            return newton(excess, slope, guess, steps=2)
        except NotConverged as error:
            return newton(excess, slope, error.last, steps=50)


def density_gap(fluid):
    gap = 0.0
    for warming in (0.0, 2.0):
        warmer = replace(fluid, temperature=fluid.temperature + warming)
        liquid, vapour = (warmer.volume(5.5e6, phase) for phase in Phase)
        gap += math.log(vapour / liquid)
    return gap


class Quantity:
    """A number with powers of metres and seconds."""

    __array_ufunc__ = None

    def __init__(self, value, metres=0, seconds=0):
        self.value, self.powers = value, (metres, seconds)

    def __mul__(self, other):
        if not isinstance(other, Quantity):
            return Quantity(self.value * other, *self.powers)
        return Quantity(self.value * other.value, *map(sum, zip(self.powers, other.powers)))

    __rmul__ = __mul__

    def __pow__(self, n):
        return Quantity(self.value**n, *(n * power for power in self.powers))

    def __truediv__(self, other):
        return self * other**-1

    def __add__(self, other):
        if self.powers != other.powers:
            raise ValueError("units differ")
        return Quantity(self.value + other.value, *self.powers)

    def __neg__(self):
        return -1 * self

    def __float__(self):
        assert self.powers == (0, 0)
        return float(self.value)


METRE, SECOND = Quantity(1.0, metres=1), Quantity(1.0, seconds=1)


def plume_concentration(p):
    diffusivity, wind = p[0] * METRE**2 / SECOND, p[1] * METRE / SECOND
    total = 0.0
    for t in np.linspace(1, 4, 9):
        offset = 3 * METRE + -(wind * (t * SECOND))
        total += math.exp(float(-(offset**2) / (4 * diffusivity * t * SECOND))) / math.sqrt(t)
    return total


@dataclass
class Stream:
    flows: dict = field(default_factory=dict)

    def __or__(self, unit):
        return unit(self)

    def __iadd__(self, other):
        for name, flow in other.flows.items():
            self.flows[name] = self.flows.get(name, 0.0) + flow
        return self


def reactor(conversion):
    def run(stream):
        used = conversion * stream.flows["feed"]
        made = stream.flows.setdefault("product", 0.0) + used
        return Stream({**stream.flows, "feed": stream.flows["feed"] - used, "product": made})

    return run


def splitter(stream, *, recovery):
    top = {name: flow * recovery[name] for name, flow in stream.flows.items()}
    return Stream(top), Stream({name: stream.flows[name] - top[name] for name in top})


def recycle_profit(design):
    recycle = Stream()
    separate = functools.partial(splitter, recovery=design["recovery"])
    for _ in range(12):
        inlet = Stream({"feed": 10.0})
        inlet += recycle
        sold, recycle = inlet | reactor(1 - np.exp(-design["size"])) | separate
    return 3 * sold.flows["product"] - sold.flows.pop("feed") - design["size"] ** 1.5


CASES = [
    {
        "fn": mass_action_misfit,
        "args": lambda: (np.array([0.1, -0.7, 0.4]), "A + B -> C\nC -> A + B\n2 C -> D"),
    },
    {"fn": force_field_energy, "args": force_field_args, "argnums": (0, 1)},
    {"fn": density_gap, "args": lambda: (VanDerWaals(0.364, 4.27e-5),)},
    {"fn": plume_concentration, "args": lambda: (np.array([0.6, 1.1]),)},
    {
        "fn": recycle_profit,
        "args": lambda: ({"size": 0.9, "recovery": {"feed": 0.1, "product": 0.85}},),
    },
]
