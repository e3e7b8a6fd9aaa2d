"""Stochastic and event-driven models, with generators, queues and logs."""

import contextlib
import heapq
import itertools
import logging
import math
import random
import time
import warnings
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

log = logging.getLogger(__name__)


def negative_elbo(q, data, seed=3):
    """The draws' own parameters are what is fitted."""
    rng = np.random.default_rng(seed)
    sd = np.exp(q["log_sd"])
    estimates = []
    for _ in range(10):
        w = rng.normal(q["mean"], sd)
        noise = rng.lognormal(mean=q["noise"], sigma=0.1)
        residual = data[:, :2] @ w - data[:, 2]
        estimates.append(-0.5 * residual @ residual / noise**2 - len(data) * np.log(noise))
    return -np.mean(estimates) - np.log(sd).sum()


def elbo_args():
    q = {"mean": np.array([0.3, -0.2]), "log_sd": np.array([-1.0, -0.5]), "noise": 0.1}
    return q, np.random.default_rng(0).normal(size=(12, 3))


@dataclass(order=True)
class Event:
    time: float
    kind: str = field(compare=False)


def mean_wait(scales, customers=25):
    rng = np.random.default_rng(11)
    calendar, waiting, waits, busy = [Event(0.0, "arrive")], deque(), [], False
    while len(waits) < customers:
        match heapq.heappop(calendar):
            case Event(time=now, kind="arrive"):
                waiting.append(now)
                heapq.heappush(calendar, Event(now + rng.exponential(scales[0]), "arrive"))
            case Event(now, "leave"):
                busy = False
        if waiting and not busy:
            waits.append(now - waiting.popleft())
            service = rng.uniform(0.5 * scales[1], 1.5 * scales[1])
            heapq.heappush(calendar, Event(now + service, "leave"))
            busy = True
    return sum(waits) / len(waits)


class Compartments(NamedTuple):
    susceptible: float
    infected: float
    recovered: float = 0.0

    def moved(self, infections, recoveries):
        s, i, r = self
        return Compartments(s - infections, i + infections - recoveries, r + recoveries)


def epidemic(state, contact, recovery):
    while True:
        caution = yield state
        infections = contact * (1 - (caution or 0)) * state.susceptible * state.infected
        state = state.moved(infections, recovery * state.infected)


def policy_cost(rates, strength):
    model = epidemic(Compartments(0.98, 0.02), *rates)
    reported = deque([next(model).infected], maxlen=4)
    cost = 0.0
    with contextlib.closing(model):
        for day in itertools.count(1):
            caution = math.tanh(strength * reported[0])
            today = model.send(caution)
            reported.append(today.infected)
            cost += today.infected + 0.1 * caution**2
            log.debug("day %d: %.3f infected", day, today.infected)
            if day >= 30:
                return cost + today._asdict()["recovered"]


class Stopwatch(contextlib.ContextDecorator):
    spent = 0.0

    def __enter__(self):
        self.started = time.perf_counter()
        return self

    def __exit__(self, *error):
        Stopwatch.spent += time.perf_counter() - self.started


class Forager:
    def __init__(self, position, rng):
        self.position, self.rng, self.eaten = position, rng, 0.0

    def step(self, flock, cohesion, jitter):
        centre = np.mean([other.position for other in flock if other is not self], axis=0)
        self.position += cohesion * (centre - self.position)
        self.position += [self.rng.gauss(0, jitter), self.rng.uniform(-jitter, jitter)]
        self.eaten += np.exp(-self.position.dot(self.position))


@Stopwatch()
def flock_intake(behaviour):
    rng = random.Random(5)
    flock = [Forager(np.array([rng.random(), rng.random()]), rng) for _ in range(4)]
    for _ in range(8):
        rng.shuffle(flock)
        for bird in flock:
            bird.step(flock, **behaviour)
    return min(flock, key=lambda bird: bird.eaten).eaten


def ensemble_filter_nll(theta, observations):
    legacy = np.random.RandomState(2)
    covariance = np.diag(theta[1:3] ** 2)
    members = legacy.normal(loc=theta[3], scale=0.5, size=(15, 2))
    nll = 0.0
    for y in observations:
        kicks = legacy.randn(*members.shape) @ np.linalg.cholesky(covariance).T
        members = members + theta[0] * np.sin(members[:, ::-1]) + kicks
        if y is None:
            warnings.warn("a missing observation", stacklevel=1)
            continue
        spread = np.cov(members, rowvar=False)
        variance = spread[0, 0] + 0.1
        nll += 0.5 * ((y - members[:, 0].mean()) ** 2 / variance + np.log(variance))
        members += np.outer(y - members[:, 0], spread[0] / variance)
    return nll


def shocks(rng, volatility):
    yield from (rng.laplace(0.0, volatility) for _ in range(6))
    yield from rng.gumbel(-volatility, volatility, size=6)
    yield from rng.logistic(scale=volatility, size=6)


def windows(values, width):
    copies = itertools.tee(values, width)
    return zip(*(itertools.islice(copy, skip, None) for skip, copy in enumerate(copies)))


def worst_smoothed_loss(volatility, memory):
    rng = np.random.Generator(np.random.PCG64(8))
    levels = itertools.accumulate(shocks(rng, volatility), lambda level, z: memory * level + z)
    averages = [sum(window) / 3 for window in windows(levels, 3)]
    runs = [list(run) for is_loss, run in itertools.groupby(averages, lambda v: v < 0) if is_loss]
    return sum(heapq.nsmallest(2, map(sum, runs))) + averages[-1] ** 2


CASES = [
    {"fn": negative_elbo, "args": elbo_args},
    {"fn": mean_wait, "args": lambda: (np.array([1.0, 0.9]),)},
    {"fn": policy_cost, "args": lambda: ((0.5, 0.15), 4.0), "argnums": (0, 1)},
    {"fn": flock_intake, "args": lambda: ({"cohesion": 0.2, "jitter": 0.1},)},
    {
        "fn": ensemble_filter_nll,
        "args": lambda: (np.array([0.3, 0.2, 0.1, 0.4]), [0.5, 0.7, None, 1.1, 1.2]),
    },
    {"fn": worst_smoothed_loss, "args": lambda: (0.4, 0.7), "argnums": (0, 1)},
]
