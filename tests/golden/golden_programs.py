"""A dozen small programs, one for each thing that the compiler must keep doing."""

from dataclasses import dataclass

import numpy as np

import adcompiler as ad


def branch(x):
    if x > 0:
        return 2 * x * x
    return -3 * x


def decay(x, k):
    while x > 1:
        if x > 4:
            x = x * k
        x = x / 2
    return x


def early_exit(xs):
    total = 0.0
    for x in xs:
        if x < 0:
            continue
        total += np.sqrt(x)
        if total > 5:
            break
    return total


def stencil(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u * u)


def recurrence(x):
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = np.tanh(y[i - 1] + x[i])
    return y[-1]


def layer(w, x):
    return np.sum(np.maximum(x @ w, 0.0) ** 2)


def masked(x):
    return np.sum(np.where(x > 0, np.log(x), 0.0))


def gathered(x, index):
    return np.max(x[index] * x[index])


def appended(x):
    terms = []
    for i in range(len(x)):
        terms.append(x[i] * i)
    return np.sum(np.array(terms) ** 2)


@dataclass
class Spring:
    stiffness: float
    length: float

    def energy(self, x):
        return 0.5 * self.stiffness * (x - self.length) ** 2


def structured(springs, x):
    return sum(spring.energy(x) for spring in springs)


def nested(x):
    return ad.grad(lambda y: np.sin(x * y))(x) ** 2


def checkpointed(u, steps):
    for _ in ad.checkpointed_range(steps):
        u = np.sin(u)
    return np.sum(u)


VECTOR = np.linspace(-1.0, 2.0, 20)
ARGUMENTS = {
    branch: (1.5,),
    decay: (9.0, 0.5),
    early_exit: (VECTOR,),
    stencil: (VECTOR, 30),
    recurrence: (VECTOR,),
    layer: (np.outer(VECTOR, VECTOR[:11]), np.outer(VECTOR[:13], VECTOR)),
    masked: (VECTOR,),
    gathered: (VECTOR, np.arange(3, 15)),
    appended: (VECTOR,),
    structured: ([Spring(2.0, 1.0), Spring(3.0, 0.5)], 1.5),
    nested: (0.7,),
    checkpointed: (VECTOR, 30),
}


@dataclass
class Dense:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x):
        return np.tanh(x @ self.weights + self.bias)


@dataclass
class Network:
    hidden: Dense
    output: Dense

    def penalty(self):
        return np.sum(self.hidden.weights**2) + np.sum(self.output.weights**2)

    def loss(self, x, target, decay=0.01):
        error = self.output(self.hidden(x)) - target
        return np.mean(error**2) + decay * self.penalty()


def tree(x, depth):
    if depth == 0:
        return x
    return np.sin(tree(x, depth - 1)) * tree(0.5 * x, depth - 1)


def escaping(x):
    total = 0.0
    for value in x:
        total += float(np.float16(value)) ** 2
    return total


SQUARE = np.outer(VECTOR, VECTOR)
NETWORK = Network(Dense(SQUARE, VECTOR), Dense(SQUARE + 1, -VECTOR))
# These have a dump alone: the function, its arguments, and those to differentiate by.
DUMPED = {
    "network": (Network.loss, (NETWORK, SQUARE[:11] + 2, 1 - SQUARE[:11]), 0),
    "tree": (tree, (0.5, 9), 0),
    "escaping": (escaping, (VECTOR,), 0),
}
