"""Functions of one vector that keep their data in heaps, deques, tables and lists of objects."""

import bisect
import dataclasses
import enum
import functools
import heapq
import math
import random
from collections import Counter, defaultdict, deque

import numpy as np

EDGES = [-1, -0.3, 0, 0.4, 0.9]
BANDS = {0: 0.5, 1: 0.25, 5: 2.0}


def brackets(x):
    knots = np.cumsum(x[:20] ** 2) - 1
    total = 0.0
    for v in x:
        total += v * bisect.bisect(EDGES, v) + v * v * bisect.bisect_left(knots, v, 2, 15)
    return total


def running_median(x):
    window, total = [], 0.0
    for v in x:
        bisect.insort(window, v)
        if len(window) > 5:
            total += window.pop(2) * v
    return total


def heap_with_ties(x):
    heap, total = [], 0.0
    for k, v in enumerate(x):
        heapq.heappush(heap, v)
        if k % 3 == 2:
            total = 0.9 * total + k * heapq.heappop(heap)
    return total + heapq.heappushpop(heap, x[0]) + 2 * heapq.heapreplace(heap, x[1]) + heap[3]


def events(x):
    queue = [(v, k, "arrive") for k, v in enumerate(x)]
    heapq.heapify(queue)
    total = 0.0
    while queue:
        time, k, kind = heapq.heappop(queue)
        total = 0.99 * total + np.sin(time)
        if kind == "arrive":
            heapq.heappush(queue, (time + x[k - 1] ** 2, k, "leave"))
    return total


def both_ends(x):
    line, total = deque(maxlen=7), 0.0
    for k, v in enumerate(x):
        if v > 0:
            line.append(v)
        else:
            line.appendleft(v * v)
        if k % 5 == 4:
            total += line.popleft() * line.pop()
        if line:
            total += line[0] * line[-1] + np.mean(line)
    line.rotate(2)
    return total + sum(k * v for k, v in enumerate(reversed(line)))


def delay_line(x):
    line, state = deque(), x[:3]
    for v in x:
        line.append(state)
        if len(line) > 5:
            state = np.sin(line.popleft() + v * line[2])
    return state.sum()


def shortest_paths(x):
    best, done, queue = {0: 0.0}, set(), [(0.0, 0)]
    while queue:
        distance, node = heapq.heappop(queue)
        if node in done:
            continue
        done.add(node)
        for step in range(1, 4):
            other = (7 * node + step) % len(x)
            longer = distance + 0.1 + x[other] ** 2 * step
            if longer < best.get(other, np.inf):
                best[other] = longer
                heapq.heappush(queue, (longer, other))
    return sum(k * d for k, d in enumerate(best.values())) / len(done)


def removals(x):
    held, total = {}, 0.0
    for k, v in enumerate(x):
        key = k % 11, -(k % 2)
        if key in held and v > 0:
            total += held.pop(key) * v
        else:
            held[key] = v * v
    for place, ((first, second), v) in enumerate(held.items()):
        total += place * (first + second) * v
    return total


class Side(enum.Enum):
    BUY, SELL = 1, 2


def tallies(x):
    sums, counts = defaultdict(float), Counter()
    for v in x:
        name, side = "high" if v > 0.3 else "low", Side.BUY if v > 0 else Side.SELL
        sums[name, side] += v * v
        counts[int(3 * v)] += 1
    weighted = sum(k * counts[key] for k, key in enumerate(sorted(counts)))
    return sums["low", Side.BUY] * weighted + sums["high", Side.SELL] + len(sums) * x[0]


def constant_tables(x):
    total = 0.0
    for k, v in enumerate(x):
        total += BANDS.get(k % 7, 1.0) * v * v + (v if k in {3, 4, 100} else 0.0)
    return total


def sorted_by_key(x):
    pairs = sorted(enumerate(x), key=lambda pair: abs(pair[1]), reverse=True)
    return sum(place * v + k * v * v for place, (k, v) in enumerate(pairs))


@dataclasses.dataclass
class Spring:
    k: float

    def force(self, s):
        return -self.k * s


class Drag:
    def __init__(self, k, direction):
        self.k, self.direction = k, direction

    def force(self, s):
        return self.k * np.tanh(s * self.direction).sum()


def mixed_objects(x):
    parts = []
    for v in x:
        if v > 0:
            parts.append(Spring(v))
        else:
            parts.append(Drag(v, np.array([v, 1.0])))
    s = 0.1
    for part in parts:
        s += 0.1 * part.force(s) + isinstance(part, Spring) * 0.01
    return s


def rows_as_dicts(x):
    rows = [{"value": v, "kind": "odd" if k % 2 else "even"} for k, v in enumerate(x)]
    return sum(row["value"] ** 3 for row in rows if row["kind"] == "odd")


def memoised_in_a_dict(x):
    memo = {}

    def paths(i, j):
        if i == 0 or j == 0:
            return x[i + j]
        if (i, j) not in memo:
            memo[i, j] = 0.5 * paths(i - 1, j) + np.sin(paths(i, j - 1))
        return memo[i, j]

    return paths(len(x) // 10, 12)


def seeded_draws(x):
    rng, total, order = random.Random(len(x)), 0.0, [k for k in range(len(x))]
    rng.shuffle(order)
    for k in order:
        total += x[k] * rng.gauss(0, x[0]) + rng.uniform(x[1], 2) * rng.randint(-2, 8)
        total += x[k] ** 2 * rng.choice(EDGES) + rng.normalvariate(1, 2) * rng.expovariate(3.0)
    return total


@functools.cache
def binomial(n, k):
    return math.comb(n, k) / 2**n


@functools.lru_cache
def harmonic(n):
    return harmonic(n - 1) + 1 / n if n else 0.0


def cached_helpers(x):
    return sum(binomial(12, k % 13) * v + harmonic(k) * v * v for k, v in enumerate(x))


LAYERS = [np.random.default_rng(k).random((3 + k % 2, 4 - k % 2)) for k in range(12)]


def layers_of_other_widths(x):
    hidden = x[:4]
    for weights in LAYERS:
        hidden = np.tanh(weights @ hidden)
    return hidden.sum()


PARENTS = [-1] + [k // 2 for k in range(20)]


def reads_earlier_items(x):
    poses = []
    for k, parent in enumerate(PARENTS):
        local = x[k : k + 2]
        poses.append(np.sin(local) if parent < 0 else poses[parent] * local)
    return np.stack(poses).sum()


NATIVE = [
    *(layers_of_other_widths, reads_earlier_items),
    *(seeded_draws, cached_helpers),
    *(brackets, running_median, heap_with_ties, events, both_ends, shortest_paths, removals),
    delay_line,
    *(tallies, constant_tables, sorted_by_key, mixed_objects, rows_as_dicts, memoised_in_a_dict),
]


def changed_after_storing(x):
    parts = [Spring(v) for v in x]
    for part in parts:
        part.k = part.k * part.k
    return sum(part.k for part in parts)


def stored_twice(x):
    shared, parts = Spring(x[0]), []
    for _ in x:
        parts.append(shared)
    shared.k = x[1] ** 2
    return sum(part.k for part in parts)


def order_of_a_set(x):
    seen = set()
    for v in x:
        seen.add(int(100 * v))
    return sum(place * key * x[place] for place, key in enumerate(seen))


def groups(x):
    found = defaultdict(list)
    for k, v in enumerate(x):
        found[k % 3].append(v)
    return sum(np.prod(group[:4]) for group in found.values())


def asks_for_types(x):
    line, table = deque(x), {int(5 * v): v for v in x}
    is_real = type(line) is deque and isinstance(table, dict) and not hasattr(table, "_keys")
    return line[3] * table[0] * is_real * len(line.copy())


def catches_a_missing_key(x):
    table, total = {}, 0.0
    for k, v in enumerate(x):
        try:
            total += table[k % 9] * v
        except KeyError:
            table[k % 9] = v
    return total


def written_after_appending(x):
    history, state = [], np.zeros(2)
    for v in x:
        history.append(state)
        state[0] += v * v
    return history[0][0]


def written_after_queueing(x):
    history, state = deque(), np.zeros(2)
    for v in x:
        history.append(state)
        state[0] += v * v
    return history[0][0]


PARTLY_NATIVE = [
    written_after_appending,
    *(changed_after_storing, stored_twice, order_of_a_set, groups, asks_for_types),
    catches_a_missing_key,
]


def missing_key(x):
    table = {k: v for k, v in enumerate(x)}
    return table[len(x)]


def empty_heap(x):
    heap = [v for v in x if v > 5]
    return heapq.heappop(heap)


def empty_deque(x):
    line = deque(x)
    for _ in range(len(x) + 1):
        last = line.popleft()
    return last


def grows_while_read(x):
    table = {k: v for k, v in enumerate(x)}
    for key in table:
        table[-1 - key] = 0.0
    return table[0]


RAISING = {
    missing_key: KeyError,
    empty_heap: IndexError,
    empty_deque: IndexError,
    grows_while_read: RuntimeError,
}
