"""Functions of a vector and of the caller's data, with makers of such data in any size."""

import collections
import dataclasses
import heapq

import numpy as np


@dataclasses.dataclass
class Leaf:
    state: np.ndarray


@dataclasses.dataclass
class Fork:
    left: object
    right: object
    length: float
    rate: int


def binary_tree(rng, size):
    if size == 1:
        return Leaf(rng.random(4))
    cut = int(rng.integers(1, size))
    halves = binary_tree(rng, cut), binary_tree(rng, size - cut)
    return Fork(*halves, rng.random(), int(rng.integers(3)))


def partials(x, node):
    if isinstance(node, Leaf):
        return node.state
    stay = np.exp(-x[node.rate] * node.length)
    both = partials(x, node.left) * partials(x, node.right)
    return stay * both + (1 - stay) * both.mean() + 0.3


def likelihood(x, tree):
    return np.log(partials(x, tree).sum())


class Node:
    def __init__(self, weight, name, parent):
        self.weight, self.name, self.parent, self.children = weight, name, parent, []

    def total(self, x):
        return np.sin(x[0] * self.weight + x[1] * sum(child.total(x) for child in self.children))


def bushy_tree(rng, size):
    nodes = [Node(1, "root", None)]
    for k in range(size):
        parent = nodes[rng.integers(len(nodes))]
        nodes.append(Node(rng.random(), f"node {k}", parent))
        parent.children.append(nodes[-1])
    return nodes[0]


def by_methods(x, root):
    return root.total(x)


def with_a_stack(x, root):
    pending, total = [root], 0.0
    while pending:
        node = pending.pop()
        if node.parent is not None and node.parent is not root:
            total = 0.9 * total + np.sin(x[2] * node.weight * node.parent.weight)
        pending.extend(node.children)
    return total


class Link:
    __slots__ = "next", "value"

    def __init__(self, value, following):
        self.value, self.next = value, following


def chain(rng, size):
    head = None
    for value in rng.random(size):
        head = Link(value, head)
    return head


def along_a_chain(x, link):
    total = 0.0
    while link is not None:
        total, link = np.cos(total * x[0] + link.value), link.next
    return total


Reading = collections.namedtuple("Reading", "time values")


def uneven_readings(rng, size):
    return [Reading(rng.random(), rng.random((rng.integers(1, 30), 3))) for _ in range(size)]


def misfit(x, readings):
    return sum(np.sum((r.values @ x - r.time) ** 2) for r in readings[1:])


def dict_rows(rng, size):
    kinds = "ab" * size
    return [{"kind": kinds[k], "at": [rng.random(), 1.0, 2.0], "n": k} for k in range(size)]


def over_dicts(x, rows):
    return sum(np.sin(x @ np.array(row["at"]) * row["n"]) for row in rows if row["kind"] == "a")


def mixed_list(rng, size):
    return [Link(k / size, None) if k % 2 else Leaf(rng.random(3)) for k in range(size)]


def over_mixed(x, parts):
    total = 0.0
    for part in parts:
        total += part.value * x[0] ** 2 if isinstance(part, Link) else np.sin(part.state @ x)
    return total


def arrays(rng, size):
    return list(rng.random((size, 3)))


def stacked(x, rows):
    return np.sum(np.sin(np.stack(rows) @ x)) + rows[-1] @ x


def roads(rng, size):
    def from_town():
        return [
            (3 * int(town), rng.random()) for town in rng.integers(size, size=rng.integers(2, 5))
        ]

    return {3 * town: from_town() for town in range(size)}


def travel_times(x, graph):
    times, queue = {}, [(0.0, 0)]
    while queue:
        time, town = heapq.heappop(queue)
        if town not in times:
            times[town] = time
            for other, length in graph[town]:
                heapq.heappush(queue, (time + length * x[other % 2], other))
    return sum(times.get(town, x[2]) * len(out) for town, out in graph.items()) + (1 in graph)


NATIVE = [
    (travel_times, roads),
    (likelihood, binary_tree),
    (by_methods, bushy_tree),
    (with_a_stack, bushy_tree),
    (along_a_chain, chain),
    (misfit, uneven_readings),
    (over_dicts, dict_rows),
    (over_mixed, mixed_list),
    (stacked, arrays),
]


def writes_an_array(x, rows):
    rows[1][0] = 5.0
    return rows[1] @ x


def writes_by_another_name(x, rows, last):
    last[0] = 5.0
    return rows[-1] @ x


def sets_by_another_name(x, parts, last):
    last.value = 5.0
    return parts[-1].value * x[0]
