"""Functions of one vector that make many objects, dicts or lists, and then change them."""

import bisect
import copy
import dataclasses
import functools
import heapq
import itertools
import math
from collections import defaultdict, deque
from types import SimpleNamespace

import numpy as np

import adcompiler as ad

SETTINGS = {"rate": 0.01}
GRID = np.linspace(0.0, 1.0, 5)


class Particle:
    def __init__(self, q):
        self.q, self.v = q, 0.0

    def move(self, force):
        self.v += 0.01 * force
        self.q += 0.01 * self.v


class Heavy(Particle):
    def move(self, force):
        super().move(force / 3)


def agents(x):
    particles = [Particle(v) if v > 0 else Heavy(v) for v in x]
    for _ in range(12):
        for p in particles:
            p.move(-math.sin(p.q))
    return sum(p.q * p.v for p in particles)


def pairs(x):
    particles = [Particle(v) for v in x]
    for a in particles:
        for b in particles[:4]:
            if a is not b:
                a.v += 1e-3 * (a.q - b.v)
            b.v -= 1e-3 * a.q * a.v
    return sum(p.v**2 for p in particles)


def in_two_lists(x):
    everyone = [Particle(v) for v in x]
    positive = [p for p in everyone if p.q > 0]
    for p in positive + positive[:3]:
        p.q *= p.q
    everyone.remove(positive[0])
    everyone.sort(key=lambda p: p.q)
    return sum(k * p.q * (p in positive) for k, p in enumerate(everyone))


def births_and_deaths(x):
    cells = [SimpleNamespace(mass=1 + v * v, age=0) for v in x]
    for t in range(10):
        born = []
        for cell in cells:
            cell.mass *= 1.05 + 0.01 * x[t]
            cell.age += 1
            if cell.mass > 2:
                cell.mass /= 2
                born.append(SimpleNamespace(mass=cell.mass, age=0))
        cells = [cell for cell in cells if cell.age < 8] + born
    return sum(cell.mass**2 for cell in cells)


def dicts_that_change(x):
    rows = [{"q": v, "state": "free"} for v in x]
    for _ in range(10):
        for row in rows:
            row["q"] *= 0.9 if row["state"] == "free" else row["q"]
            row["state"] = "stuck" if abs(row["q"]) < 0.3 else "free"
    return sum(row["q"] for row in rows)


def attribute_set_later(x):
    particles = [Particle(v) for v in x]
    for p in particles:
        if p.q > 0:
            p.energy = p.q**3
    twin = copy.copy(particles[0])
    twin.q = 5.0
    return sum(getattr(p, "energy", 1.0) * p.q for p in [*particles, twin])


@dataclasses.dataclass
class Member:
    value: float
    settings: dict
    grid: np.ndarray
    history: list = dataclasses.field(default_factory=list)


def shared_and_own_parts(x):
    settings = dict(SETTINGS)
    members = [Member(v, settings, GRID) for v in x]
    for t in range(9):
        settings["rate"] *= 1.1
        for member in members:
            member.value += member.settings["rate"] * member.grid[t % 5] * member.value**2
            if member.value > 0:
                member.history.append(member.value)
    return sum(sum(member.history) for member in members)


class Node:
    def __init__(self, value):
        self.value, self.left, self.right = value, None, None


def depth_sum(node, depth):
    if node is None:
        return 0.0
    return (
        depth * node.value**2 + depth_sum(node.left, depth + 1) + depth_sum(node.right, depth + 1)
    )


def search_tree(x):
    root = Node(x[0])
    for v in x[1:]:
        node = root
        while (below := node.left if v < node.value else node.right) is not None:
            node = below
        if v < node.value:
            node.left = Node(v)
        else:
            node.right = Node(v)
    return depth_sum(root, 1)


def queue_of_objects(x):
    waiting, events, total = deque(), [], 0.0
    for k, v in enumerate(x):
        waiting.append(job := Particle(v))
        heapq.heappush(events, (v, k, job))
        waiting[0].v += v * v
        if k % 3 == 2:
            total += waiting.popleft().v * heapq.heappop(events)[2].v
    return total


def table_of_rows(x):
    n = len(x)
    cost = [[0.0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            cost[i][j] = (x[i - 1] - x[n - j]) ** 2 + 0.3 * (cost[i - 1][j] + cost[i][j - 1])
    return cost[n][n] + np.sum(np.array(cost) ** 2) + np.sum(np.sin(cost[2]))


def one_row_many_times(x):
    rows = [[0.0] * len(x)] * len(x)
    for k, v in enumerate(x):
        rows[k][k // 2] += v * v
    return sum(rows[0]) * rows[-1][1]


def triangle(x):
    rows = [[x[0]]]
    for i in range(1, len(x)):
        row = [x[i]]
        for j in range(i):
            row.append(0.5 * (row[j] + rows[i - 1][j]))
        rows.append(row)
    return rows[-1][-1] + sum(v * v for v in rows[-2])


def buckets(x):
    cells = [[] for _ in range(21)]
    for v in x:
        cell = cells[int(10 * v + 10.5)]
        bisect.insort(cell, v * v + 1e-3 * len(cell))
        if len(cell) > 6:
            cell.pop()
            cell.pop(0)
    return sum(k * v for cell in cells if cell for k, v in enumerate(reversed(cell)))


def read_before_any_append(x):
    cells, total = [[] for _ in range(len(x))], 0.0
    for k, v in enumerate(x):
        for earlier in cells[k % 7]:
            total += earlier * v
        cells[k % 7].append(v)
    return total


def groups_by_key(x):
    groups = defaultdict(list)
    for k, v in enumerate(x):
        groups[k % 11].append(v)
    return sum(key * np.mean(group) ** 2 for key, group in groups.items())


def a_new_list_each_trip(x):
    row = [1.0]
    for v in x:
        row = [0.5 * (a * (1 + 0.1 * v) + b) for a, b in zip([0.0] + row, row + [0.0], strict=True)]
    return sum(row)


def swapped_lists(x):
    old, new = list(x), [0.0] * len(x)
    for _ in range(len(x)):
        for k in range(len(x)):
            new[k] = 0.5 * (old[k] + math.sin(old[k - 1]))
        old, new = new, old
    return sum(old) + 2 * sum(new)


class Body:
    def __init__(self, position):
        self.position, self.velocity = np.array(position), np.zeros(2)
        self.force = np.zeros(2)


def bodies_of(x):
    return [Body([v, v * v]) for v in x]


def arrays_written_in_place(x):
    bodies = bodies_of(x)
    for _ in range(9):
        for body in bodies:
            body.force = np.zeros(2)
            for other in bodies[:3]:
                body.force += np.tanh(other.position - body.position)
        for body in bodies:
            body.velocity += 0.1 * body.force
            body.position += 0.1 * body.velocity
            if body.position[1] < 0:
                body.position[1] *= -1
    return sum(body.position @ body.velocity for body in bodies)


def list_of_arrays_written_in_place(x):
    sums = [np.zeros(3) for _ in x]
    for k, v in enumerate(x):
        sums[k % 5] += v * np.cos(sums[k % 3])
        sums[k % 4][1] *= v
    return np.sum(np.array(sums) ** 2)


def objects_by_key(x):
    particles = {k: Particle(v) for k, v in enumerate(x)}
    for t in range(300):
        particles[t * 7 % len(x)].q *= 0.9 + 0.1 * x[t % len(x)]
    return sum(p.q for p in particles.values())


def a_queue_for_each(x):
    queues, sums = [deque(maxlen=3) for _ in x], defaultdict(lambda: np.zeros(2))
    for k, v in enumerate(x):
        queues[k % 5].append(v)
        sums[k % 7] += np.array([v, sum(queues[k % 3])])
    return sum(pair[0] * pair[1] for pair in sums.values())


def slices_of_a_list(x):
    items = list(x)
    for t in range(len(x) // 4):
        items[1:-1] = [0.5 * (a + b * b) for a, b in zip(items, items[2:], strict=False)]
        items[t : t + 1] = [items[t], x[t]]
        items[::3] = items[::-3][: len(items[::3])]
        del items[3:5]
    first, *middle, last = items
    return first * last + sum(v * v for v in middle)


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append(left.pop(0) if left[0] < right[0] else right.pop(0))
    return merged + left + right


def lists_through_a_recursion(x):
    return sum(k * v * v for k, v in enumerate(merge_sort(list(x))))


def arrays_of_many_lengths(x):
    pieces = [(k, np.outer(x[: k % 9], x[:2])) for k in range(len(x))]
    tails = [np.sin(x[k:]) for k in range(len(x))]
    total = sum(k * np.sum(piece**2) for k, piece in pieces) + tails[5] @ x[5:]
    return total + np.sum(np.concatenate(tails) ** 2) + np.sum(np.vstack([p for _, p in pieces]))


def objects_with_arrays_of_many_lengths(x):
    bodies = [Body(x[: 1 + k % 5]) for k in range(len(x))]
    for body in bodies:
        body.position = np.append(body.position, body.position.sum() ** 2)
    return sum(body.position @ body.position for body in bodies)


class Cell:
    def __init__(self, low, high):
        self.low, self.high, self.points, self.halves, self.mass = low, high, [], None, 0.0

    def add(self, point):
        self.mass += point
        middle = (self.low + self.high) / 2
        self.points.append(point)
        if not self.halves and len(self.points) > 4:
            self.halves = [Cell(self.low, middle), Cell(middle, self.high)]
        if self.halves:
            for own in self.points:
                self.halves[int(own >= middle)].add(own)
            self.points.clear()

    def energy(self):
        return self.mass**2 + sum(half.energy() for half in self.halves or [])


def tree_that_splits(x):
    root = Cell(-1.0, 1.0)
    for v in x:
        root.add(v)
    return root.energy()


@dataclasses.dataclass
class Term:
    value: float

    def evaluate(self):
        return math.sin(self.value)


@dataclasses.dataclass
class Sum:
    left: object
    right: object

    def evaluate(self):
        return 0.99 * self.left.evaluate() + self.right.evaluate()


def expression_that_deepens(x):
    expression = Term(x[0])
    for v in x:
        expression = Sum(expression, Term(v))
    return expression.evaluate()


def deep_copies(x):
    grid = [[v * w for w in x] for v in x]
    for _ in range(9):
        new = copy.deepcopy(grid)
        for i in range(1, len(x)):
            new[i][i - 1] += 0.1 * grid[i - 1][i] ** 2
        grid = new
    return sum(map(sum, grid))


def columns_of_rows(x):
    rows = [[k, v, v * v] for k, v in enumerate(x)]
    numbers, values, squares = zip(*rows)  # noqa: B905
    table = [[v * w for w in x] for v in x]
    total = sum(column[3] * sum(column) for column in zip(*table))  # noqa: B905
    return total + numbers[5] * max(values) * sum(heapq.nlargest(4, squares))


def lists_in_a_heap(x):
    trees, total = [(v * v, k, [k]) for k, v in enumerate(x)], 0.0
    heapq.heapify(trees)
    while len(trees) > 1:
        (first, k, left), (second, _, right) = heapq.heappop(trees), heapq.heappop(trees)
        total += (first + second) * len(left + right)
        heapq.heappush(trees, (first + second, k, left + right))
    return total


def cached_inside(x):
    @functools.cache
    def paths(i, j):
        return 0.0 if i * j == 0 else x[i] * x[j] + 0.5 * (paths(i - 1, j) + paths(i, j - 1))

    return paths(25, 25)


def largest_removed(x):
    scores = {k: v * v for k, v in enumerate(x)}
    return sum(t * scores.pop(max(scores, key=scores.get)) for t in range(50))


def a_table_for_each_trip(x):
    total = 0.0
    for v in x:
        sums = {}
        for k, w in enumerate(x):
            sums[k % 5] = sums.get(k % 5, 0.0) + v * w
        total += sums[2] * sums[3]
    return total


def one_of_two_heaps(x):
    bids, asks, profit = [], [], 0.0
    for k, v in enumerate(x):
        book, other = (bids, asks) if k % 2 else (asks, bids)
        if other and v > other[0]:
            profit += heapq.heappop(other) * v
        else:
            heapq.heappush(book, v)
    return profit


def neighbours_by_cell(x):
    cells, counts = defaultdict(list), {0: 1.0}
    for k, v in enumerate(x):
        cells[int(6 * v)].append(k)
        if v > counts.get(k % 5, 0.0):
            counts[k % 5] = v
    pairs = ((m, n) for cell in cells for m in cells[cell] for n in cells.get(cell + 1, ()))
    return sum(x[m] * x[n] for m, n in pairs) * sum(counts.values())


def closest_clusters(x):
    clusters, total = [[v] for v in x[:20]], 0.0
    while len(clusters) > 3:
        pairs = itertools.combinations(enumerate(clusters), 2)
        gap, i, j = min((abs(sum(a) - sum(b)), i, j) for (i, a), (j, b) in pairs)
        clusters[i].extend(clusters.pop(j))
        total += gap
    return total


NATIVE = [
    *(one_of_two_heaps, neighbours_by_cell, closest_clusters),
    a_table_for_each_trip,
    *(tree_that_splits, expression_that_deepens, deep_copies, columns_of_rows, lists_in_a_heap),
    *(cached_inside, largest_removed),
    *(objects_by_key, a_queue_for_each, slices_of_a_list, lists_through_a_recursion),
    *(arrays_of_many_lengths, objects_with_arrays_of_many_lengths),
    *(agents, pairs, in_two_lists, births_and_deaths, dicts_that_change, attribute_set_later),
    *(shared_and_own_parts, search_tree, queue_of_objects),
    *(table_of_rows, one_row_many_times, triangle, buckets, read_before_any_append),
    *(groups_by_key, a_new_list_each_trip, swapped_lists),
    *(arrays_written_in_place, list_of_arrays_written_in_place),
]


def one_array_in_all(x):
    bodies, shared = bodies_of(x), np.ones(2)
    for body in bodies[:100]:
        body.velocity = shared
    for body in bodies:
        body.velocity += 0.01 * body.position
    return shared @ shared


def one_array_in_two_attributes(x):
    bodies = bodies_of(x)
    for body in bodies:
        body.force = body.velocity = 2 * body.position
        body.force *= body.position
    return sum(body.velocity[0] for body in bodies)


def one_array_in_two_objects(x):
    bodies = bodies_of(x)
    for k in range(1, len(x), 2):
        bodies[k].position = bodies[k - 1].position
    for body in bodies:
        body.position *= 1.5
    return sum(body.position @ body.position for body in bodies)


def held_across_a_write(x):
    bodies, total = bodies_of(x), 0.0
    for k, body in enumerate(bodies):
        held = bodies[k - k % 2].position
        body.position *= 2.0
        total += held @ held
    return total


def written_after_replacement(x):
    bodies, total = bodies_of(x), 0.0
    for body in bodies:
        old = body.position
        body.position = np.sin(old)
        old += 1.0
        total += body.position @ old
    return total + sum(body.position[0] for body in bodies)


def trails_that_alias(x):
    bodies, trail = bodies_of(x), []
    for body in bodies:
        trail.append(body.position)
        body.position *= body.position
    return np.sum(np.array(trail))


def views_of_one_array(x):
    table = np.outer(x, [1.0, 2.0])
    bodies = bodies_of(x)
    for body, row in zip(bodies, table, strict=True):
        body.position = row
    for body in bodies:
        body.position *= body.position
    return np.sum(table)


class Registered(Particle):
    def __init__(self, q, registry):
        super().__init__(q)
        registry.append(self)


def stored_by_its_constructor(x):
    registry = []
    made = [Registered(v, registry) for v in x]
    for p in made:
        p.q *= p.q
    return sum(p.q for p in registry)


def grows_while_read(x):
    rows = [[v] for v in x]
    for row in rows:
        for item in row:
            if len(row) < 3:
                row.append(item * item)
    return sum(sum(row) for row in rows)


def changed_under_an_inner_derivative(x):
    particles = [Particle(v) for v in x]
    for p in particles:
        p.q *= 2.0

    def energy(t):
        particles[1].v = t * t * particles[2].q
        return particles[1].v * t

    return ad.grad(energy)(x[0])


def keys_added_later(x):
    rows = [{"q": v} for v in x]
    for row in rows:
        row["q"] *= 2.0
        if row["q"] > 0:
            row["square"] = row["q"] ** 2
    return sum(sum(row.values()) for row in rows)


def ragged_item_written(x):
    tails = [x[k:].copy() for k in range(len(x))]
    for tail in tails:
        tail[0] *= tail[-1]
    return sum(tail[0] for tail in tails)


def ragged_views_of_what_is_written(x):
    y = x.copy()
    tails = [y[k:] for k in range(len(x))]
    y *= y
    return sum(tail[0] for tail in tails)


def deep_copy_of_shared_rows(x):
    rows = copy.deepcopy([list(x)] * len(x))
    for k, row in enumerate(rows):
        row[0] += row[k] ** 2 / 100
    return rows[0][0]


# What these do is too tangled for the heap, and has to come out right all the same.
TANGLED = [
    *(one_array_in_all, one_array_in_two_attributes, one_array_in_two_objects),
    *(held_across_a_write, written_after_replacement, trails_that_alias, views_of_one_array),
    *(stored_by_its_constructor, grows_while_read, changed_under_an_inner_derivative),
    *(keys_added_later, ragged_item_written, deep_copy_of_shared_rows),
]


def past_the_end_of_a_row(x):
    rows = [[v] * (1 + k % 2) for k, v in enumerate(x)]
    for row in rows:
        row[0] *= 2.0
    return sum(row[1] for row in rows)


def attribute_never_set(x):
    particles = [Particle(v) for v in x]
    for p in particles:
        if p.q > 0:
            p.energy = p.q
    return sum(p.energy for p in particles)


def ragged_array(x):
    rows = [[v] * (1 + k % 2) for k, v in enumerate(x)]
    for row in rows:
        row[0] *= 2.0
    return np.sum(np.array(rows))


RAISING = {
    past_the_end_of_a_row: IndexError,
    attribute_never_set: AttributeError,
    ragged_array: ValueError,
}


class Ring:
    """A model whose objects outlive the call."""

    def __init__(self):
        self.members, self.table, self.settings = [], None, dict(SETTINGS)

    def loss(self, x):
        self.members = [Member(v, self.settings, GRID) for v in x]
        self.table = [[v] * (k % 3) for k, v in enumerate(x)]
        for member, before in zip(self.members[1:], self.members, strict=False):
            member.before, before.after = before, member
            member.value += before.value * member.settings["rate"]
            member.history.append(member.value)
            member.position = np.array([member.value, 1.0])
        self.table[0] = self.table[1]
        self.last = self.members[-1]
        return self.last.value**2
