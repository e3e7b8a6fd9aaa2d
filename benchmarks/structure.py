"""What structure costs: `ode` and `branchy` with a class, a dict, a closure and a growing list.

Each takes the flat version's arguments, so that the answers can be compared. The aim is 1.3.
"""

import sys
from functools import partial

import numpy as np
from contenders import compiled, is_native, workload
from harness import Table, agreement, finish, hardware, race, ratio, show
from workloads.branchy import follow
from workloads.ode import rhs


def runge_kutta(rate, y, dt):
    k1 = rate(y)
    k2 = rate(y + 0.5 * dt * k1)
    k3 = rate(y + 0.5 * dt * k2)
    k4 = rate(y + dt * k3)
    return y + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)


class Ecosystem:
    def __init__(self, populations, growth, coupling):
        self.populations, self.growth, self.coupling = populations, growth, coupling

    def rate(self, y):
        return y * (self.growth + self.coupling @ y)

    def advance(self, dt):
        self.populations = runge_kutta(self.rate, self.populations, dt)


def ode_class(y0, growth, coupling, observed, dt):
    system, loss = Ecosystem(y0, growth, coupling), 0.0
    for target in observed:
        system.advance(dt)
        loss += np.sum((system.populations - target) ** 2)
    return loss / len(observed)


def ode_dict(y0, growth, coupling, observed, dt):
    params = {"growth": growth, "coupling": coupling, "dt": dt}
    y, loss = y0, 0.0
    for target in observed:
        y = runge_kutta(lambda y: rhs(y, params["growth"], params["coupling"]), y, params["dt"])
        loss += np.sum((y - target) ** 2)
    return loss / len(observed)


def ode_closure(y0, growth, coupling, observed, dt):
    def rate(y):
        return y * (growth + coupling @ y)

    y, loss = y0, 0.0
    for target in observed:
        y = runge_kutta(rate, y, dt)
        loss += np.sum((y - target) ** 2)
    return loss / len(observed)


def ode_list(y0, growth, coupling, observed, dt):
    path = [y0]
    for _ in range(len(observed)):
        path.append(runge_kutta(lambda y: rhs(y, growth, coupling), path[-1], dt))
    return np.sum((np.stack(path)[1:] - observed) ** 2) / len(observed)


class Follower:
    def __init__(self, attack, release):
        self.attack, self.release, self.level = attack, release, 0.0

    def __call__(self, x):
        self.level, cost = follow(self.level, x, self.attack, self.release)
        return cost


def branchy_class(signal, attack, release):
    follower, total = Follower(attack, release), 0.0
    for x in signal:
        total += follower(x)
    return total / len(signal)


def branchy_dict(signal, attack, release):
    params, state = {"attack": attack, "release": release}, {"level": 0.0, "total": 0.0}
    for x in signal:
        state["level"], cost = follow(state["level"], x, **params)
        state["total"] += cost
    return state["total"] / len(signal)


def branchy_closure(signal, attack, release):
    level = 0.0

    def step(x):
        nonlocal level
        level, cost = follow(level, x, attack, release)
        return cost

    return sum(step(x) for x in signal) / len(signal)


def branchy_list(signal, attack, release):
    level, costs = 0.0, []
    for x in signal:
        level, cost = follow(level, x, attack, release)
        costs.append(cost)
    return np.mean(costs)


VERSIONS = {
    "ode": {"class": ode_class, "dict": ode_dict, "closure": ode_closure, "list": ode_list},
    "branchy": {
        "class": branchy_class,
        "dict": branchy_dict,
        "closure": branchy_closure,
        "list": branchy_list,
    },
}


def problem(name, style):
    work = workload(name)
    return VERSIONS[name].get(style, work.objective), work.args(), work.ARGNUMS


def setup(name, style):
    return compiled(*problem(name, style))


def main():
    print(hardware())
    table, races = Table("Value and gradient", "version", "time", "over flat", "native"), {}
    for name, versions in VERSIONS.items():
        styles = ["flat", *versions]
        results = races[name] = race({s: partial(setup, name, s) for s in styles}, agreement())
        for style in styles:
            native = is_native(*problem(name, style)) if "best" in results[style] else None
            table.row(
                f"{name}, {style}", show(results[style]), ratio(results, style, "flat"), native
            )
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
