"""Programs with lines that only Python can run. Each takes an array, and some a `World`."""

import collections
import contextlib
import fractions
import io
import itertools
import json
import logging
import time

import numpy as np

log = logging.getLogger(__name__)


class World:
    """What a program may change. Having `__del__` keeps it out of typed code."""

    def __init__(self):
        self.events, self.count, self.buffer = collections.deque(), 0, np.zeros(3)
        self.file, self.numbers = io.StringIO(), itertools.count(1)

    def __del__(self):
        pass

    def tick(self):
        self.count += 1
        return self.count

    def fill(self, array):
        array[:] = array * self.tick()

    @contextlib.contextmanager
    def section(self, name):
        self.events.append(f"enter {name}")
        try:
            yield self.tick()
        finally:
            self.events.append(f"leave {name}")

    def state(self):
        events = [np.round(x, 9).tolist() if not isinstance(x, str) else x for x in self.events]
        return events, self.count, self.buffer.tolist(), self.file.getvalue(), next(self.numbers)


def counts_each_trip(x, world):
    s = 0.0
    for v in x:
        s += np.sin(v) * world.tick() + next(world.numbers) * v
    return s


def records_and_reads_back(x, world):
    for v in x:
        world.events.append(v * v)
    return sum(world.events) * world.events[2]


def writes_a_file(x, world):
    s = 0.0
    for i, v in enumerate(x):
        s = 0.5 * s + v
        world.file.write(f"{i} {s:.4f}\n")
        print("trip", i, file=world.file)
    return s


def overflows_after_effects(x, world):
    s, n = 0.0, 1
    for v in x:
        world.events.append(v * s)
        n *= 1000 * world.tick()
        print("at", world.count)
        s += v * (n % 7) + 0.1 * world.events[-1]
    return s


def result_changes_type(x, world):
    s = 0.0
    for v in x:
        k = world.tick()
        found = {1: None, 2: 3, 3: 2.5, 4: "text", 5: (1.0, 2.0)}.get(k, 1.0)
        if isinstance(found, tuple):
            s += v * found[1]
        elif found is not None and not isinstance(found, str):
            s += v * v * found
    return s


def enters_a_context(x, world):
    s = 0.0
    for i, v in enumerate(x):
        with world.section(i) as k:
            if v > 1.0:
                continue
            s += k * v**2
    return s


def fails_inside_a_context(x, world):
    with world.section("outer"):
        world.events.append(x[0])
        big = int(x[1] * 1e30) % 1000
        return x[0] * big + np.sum(x)


def raises_inside_a_context(x, world):
    with world.section("outer"):
        print("before")
        return x[world.tick() + 50]


def catches_what_an_escape_raises(x, world):
    s = 0.0
    for v in x:
        try:
            s += world.events.pop() * v
        except IndexError:
            world.events.extend([v, 2.0])
            continue
        s *= 1.1
    return s


def returns_from_a_handler(x, world):
    s = 1.0
    for i, v in enumerate(x):
        print(i)
        try:
            s += 1 / (5 - i) * v
        except ZeroDivisionError:
            return s * v
    return s


def has_an_array_written(x, world):
    y = x[:3] * 1.0
    for _ in range(3):
        world.fill(y)
        y[0] += y[1] ** 2
    return np.sum(y * y)


def uses_an_array_of_pythons(x, world):
    buffer = world.buffer
    for v in x:
        buffer[world.tick() % 3] += v * v
    return np.sum(np.sin(world.buffer))


def loops_over_an_iterator(x, world):
    s = 0.0
    for k in world.numbers:
        if k >= len(x):
            break
        s += x[k] * k
    return s + sum(x[j] for j in {1, 3})


def keeps_arrays(x, world):
    y = x
    for _ in range(3):
        y = np.sin(y)
        world.events.append(y)
    return np.sum(world.events[0] * y)


def builds_its_own_objects(x, world):
    seen, table = set(), {}
    for i, v in enumerate(x):
        seen.add(i % 3)
        table[f"k{i % 4}"] = table.get(f"k{i % 4}", 0.0) + v * len(seen)
    world.file.write(json.dumps(sorted(table)))
    return sum(v * v for v in table.values()) * float(fractions.Fraction(len(seen), 4))


def sorts_by_a_key(x, world):
    pairs = [(abs(v - 1.0), v) for v in x]
    pairs.sort(key=lambda pair: pair[0] * world.tick() ** 0)
    return pairs[0][1] * pairs[-1][0]


def defines_a_class(x, world):
    class Scale:
        factor = 3.0

        def apply(self, v):
            return self.factor * v * v

    scale = Scale()
    return sum(scale.apply(v) for v in x)


def times_itself(x, world):
    began = time.perf_counter()
    s = np.sum(x**3)
    log.debug("took %s", time.perf_counter() - began)
    return s


TALLY = 0


class Bump:
    def __del__(self):
        pass

    def __call__(self):
        global TALLY
        TALLY += 1


BUMP = Bump()


def shares_a_global(x, world):
    global TALLY
    TALLY, s = 0, 0.0
    for v in x:
        BUMP()
        s += TALLY * v
    return s


class Model:
    def __init__(self, world):
        self.level, self.grid = 0.0, world.buffer
        world.owner = self


def shares_an_object(x, world):
    model, s = Model(world), 0.0
    for v in x:
        model.level += v
        s += world.owner.level**2
    return s


SHARED = np.array([1.0, 2.0, 4.0])


class Rotate(Bump):
    def __call__(self):
        SHARED[:] = np.roll(SHARED, 1)


ROTATE = Rotate()


def shares_an_array(x, world):
    s = 0.0
    for v in x:  # whose length is a multiple of 3, so that it ends as it began
        s += v * SHARED[0]
        ROTATE()
    return s


def draws_in_python_too(x, world):
    rng, s = np.random.default_rng(5), 0.0
    for v in x:
        order = [0, 1, 2]
        rng.shuffle(order)
        s += v * rng.normal() * order[0]
    return s


def changes_type_in_a_loop(x, world):
    best = "nothing"
    for i in range(300):
        if x[i % len(x)] > 1.2:
            best = (i, x[i % len(x)] ** 2)
    return best[1] if not isinstance(best, str) else 0.0


def picks_a_function(x, world):
    s = 0.3
    for i in range(200):
        step = np.sin if x[i % len(x)] > 0.9 else np.cos
        s = step(s + x[i % len(x)])
    return s


PROGRAMS = [
    function
    for function in list(globals().values())
    if getattr(function, "__module__", None) == __name__ and not isinstance(function, type)
    if callable(function) and hasattr(function, "__code__")
]
