"""Trees, graphs, grammars and small frameworks, as statisticians build them."""

import contextlib
import copy
import functools
import itertools
import math
import operator
from collections import ChainMap, OrderedDict, UserDict
from dataclasses import dataclass, fields

import numpy as np


@dataclass
class Clade:
    length: float
    children: tuple = ()
    base: str | None = None

    def partials(self, rate):
        if self.base:
            below = np.array([self.base == base for base in "ACGT"], dtype=float)
        else:
            below = np.prod([child.partials(rate) for child in self.children], axis=0)
        stay = math.exp(-4 / 3 * rate * self.length)
        return stay * below + (1 - stay) * below.mean()

    def __iter__(self):
        yield self
        for child in self.children:
            yield from child


def phylogeny_log_posterior(tree, rates):
    likelihood = np.average([tree.partials(rate).mean() for rate in rates], weights=[3, 1])
    return np.log(likelihood) - 2 * sum(clade.length for clade in tree)


def phylogeny_args():
    apes = Clade(0.2, (Clade(0.1, base="A"), Clade(0.15, base="G")))
    return Clade(0.05, (apes, Clade(0.4, base="A"))), np.array([0.5, 2.0])


def sentence_log_probability(weights, sentence):
    rules = {rule: math.exp(weight) for rule, weight in weights.items()}

    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def inside(symbol, start, stop):
        if stop - start == 1:
            return rules.get((symbol, sentence[start]), 0.0)
        total = 0.0
        for rule, probability in rules.items():
            match rule:
                case (head, left, right) if head == symbol:
                    for cut in range(start + 1, stop):
                        total += probability * inside(left, start, cut) * inside(right, cut, stop)
        return total

    return math.log(inside("S", 0, len(sentence)))


GRAMMAR = {("S", "S", "S"): -1.0, ("S", "N", "V"): -0.4, ("S", "fish"): -2.0}
GRAMMAR |= {("N", "fish"): -0.3, ("V", "fish"): -0.9, ("V", "V", "N"): -1.2}

HANDLERS = []


def sample(name, log_density):
    return HANDLERS[-1](name, log_density)


@contextlib.contextmanager
def conditioned(values):
    scores = OrderedDict()

    def handle(name, log_density):
        scores[name] = np.sum(log_density(values[name]))
        return values[name]

    HANDLERS.append(handle)
    try:
        yield scores
    finally:
        HANDLERS.pop()


def gaussian(mean, sd):
    return lambda x: -0.5 * ((x - mean) / sd) ** 2 - np.log(sd)


def growth_model(ages):
    limit = sample("limit", gaussian(2.0, 1.0))
    speed = np.exp(sample("log_speed", gaussian(0.0, 1.0)))
    for animal in range(2):
        own = sample(f"limit_{animal}", gaussian(limit, 0.3))
        sample(f"size_{animal}", gaussian(own * -np.expm1(-speed * ages), 0.1))


def log_joint(latent):
    data = {"size_0": np.array([0.8, 1.4, 1.7]), "size_1": np.array([1.0, 1.6, 2.1])}
    with conditioned(ChainMap(latent, data)) as scores:
        growth_model(np.arange(1, 4))
    return sum(scores.values())


class Positive:
    def __set_name__(self, owner, name):
        self.raw = f"raw_{name}"

    def __get__(self, instance, owner=None):
        return np.logaddexp(0, getattr(instance, self.raw))


class Kernel:
    def __add__(self, other):
        return Combined(operator.add, self, other)

    def __mul__(self, other):
        return Combined(operator.mul, self, other)


class Combined(Kernel):
    def __init__(self, combine, *parts):
        self.combine, self.parts = combine, parts

    def __call__(self, lags):
        return self.combine(*(part(lags) for part in self.parts))


class Smooth(Kernel):
    scale = Positive()

    def __init__(self, raw_scale):
        self.raw_scale = raw_scale

    def __call__(self, lags):
        return np.exp(-((lags / self.scale) ** 2))


class Seasonal(Smooth):
    def __call__(self, lags):
        return super().__call__(np.sin(lags))


def marginal_nll(kernel, t):
    gram, y = kernel(np.subtract.outer(t, t)), np.cos(t) + 0.1 * t
    for jitter in (-5.0, 0.05):
        with contextlib.suppress(np.linalg.LinAlgError):
            factor = np.linalg.cholesky(gram + jitter * np.identity(len(t)))
            break
    white = np.linalg.solve(factor, y)
    return white @ white / 2 + np.log(factor.diagonal()).sum()


class Factor(UserDict):
    def normalised(self):
        total = sum(self.values())
        return Factor({state: weight / total for state, weight in self.items()})


def belief_in_first_spin(field, couplings):
    edges = {**couplings, **{(j, i): strength for (i, j), strength in couplings.items()}}
    messages = dict.fromkeys(edges, Factor({-1: 0.5, 1: 0.5}))

    def belief(node, spin, without=None):
        incoming = (m[spin] for (i, j), m in messages.items() if j == node and i != without)
        return math.prod(incoming, start=math.exp(field[node] * spin))

    for _, (i, j) in itertools.product(range(3), edges):
        messages[i, j] = Factor(
            (t, sum(math.exp(edges[i, j] * s * t) * belief(i, s, j) for s in (-1, 1)))
            for t in (-1, 1)
        ).normalised()
    return belief(0, 1) / (belief(0, 1) + belief(0, -1))


@dataclass(kw_only=True)
class Tuning:
    rate: float
    momentum: float
    decay: float

    def __post_init__(self):
        for item in fields(self):
            if not 0 <= getattr(self, item.name) < 1:
                raise ValueError(f"{item.name} is out of range")


def validation_loss_after_training(tuning, start):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((24, 3))
    y = x @ [1.0, -2.0, 0.5] + 0.3 * rng.standard_normal(24)
    model, history = copy.deepcopy(start), []
    velocity = {name: np.zeros_like(value) for name, value in model.items()}
    for batch in itertools.islice(itertools.cycle(np.array_split(rng.permutation(16), 4)), 10):
        error = x[batch] @ model["w"] + model["b"] - y[batch]
        slopes = dict(w=error @ x[batch] / len(batch), b=error.mean())
        for name, slope in slopes.items():
            velocity[name] = tuning.momentum * velocity[name] - slope - tuning.decay * model[name]
            model[name] += tuning.rate * velocity[name]
        history.append({"loss": np.mean((x[16:] @ model["w"] + model["b"] - y[16:]) ** 2)})
    return sum(map(operator.itemgetter("loss"), history[-3:]))


@functools.singledispatch
def evaluate(node, scope):
    return node


@evaluate.register
def _(node: str, scope):
    return scope[node]


@evaluate.register
def _(node: list, scope):
    match node:
        case ["let", {**bindings}, body]:
            return evaluate(body, scope | {k: evaluate(v, scope) for k, v in bindings.items()})
        case ["+" | "*" as sign, *terms]:
            return {"+": sum, "*": math.prod}[sign](evaluate(term, scope) for term in terms)
        case [name, operand]:
            return getattr(np, name)(evaluate(operand, scope))


def formula_misfit(formula, t):
    return np.mean((evaluate(formula, {"t": t}) - np.exp(-t)) ** 2)


def formula_args():
    body = ["+", ["*", 0.8, ["cos", "u"], ["exp", ["negative", "u"]]], 0.05]
    return ["let", {"u": ["*", 0.7, "t"]}, body], np.linspace(0, 2, 9)


CASES = [
    {"fn": phylogeny_log_posterior, "args": phylogeny_args, "argnums": (0, 1)},
    {"fn": sentence_log_probability, "args": lambda: (dict(GRAMMAR), ["fish"] * 5)},
    {
        "fn": log_joint,
        "args": lambda: ({"limit": 2.1, "log_speed": -0.5, "limit_0": 1.9, "limit_1": 2.4},),
    },
    {
        "fn": marginal_nll,
        "args": lambda: (Smooth(2.0) * Seasonal(0.4) + Smooth(-0.3), np.linspace(0, 6, 7)),
    },
    {
        "fn": belief_in_first_spin,
        "args": lambda: (np.array([0.2, -0.4, 0.1]), {(0, 1): 0.5, (1, 2): -0.3, (0, 2): 0.2}),
        "argnums": (0, 1),
    },
    {
        "fn": validation_loss_after_training,
        "args": lambda: (Tuning(rate=0.1, momentum=0.6, decay=0.01), {"w": np.ones(3), "b": 0.1}),
        "argnums": (0, 1),
    },
    {"fn": formula_misfit, "args": formula_args},
]
