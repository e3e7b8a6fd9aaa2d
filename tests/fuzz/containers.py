"""Generates long loops that change objects, rows and dicts under several names, for `judge`.

They also catch exceptions and advance iterators. No loop is short enough to be unrolled.
"""

import random

_OPENING = """import copy, math
LENGTHS = 130, 2
ARGUMENTS = dict(x=array('n'))
class Node:
    def __init__(self, q):
        self.q, self.v, self.link = q, 0.5, None
    def push(self, force):
        self.v = 0.5 * self.v + force
        return self.v
def pulses(x):
    for k in range(len(x)):
        v = x[k]
        if v > 0:
            yield v
        yield v * (k % 3)
def f(x):
    n, s, u = len(x), 0.0, 0.25"""

# For each kind of container: how it starts, its statements, its numbers, and a total.
_KINDS = {
    "objects": (
        "nodes = [Node(v) for v in x]; p, o = nodes[0], nodes[1]",
        [
            "p = nodes[@]",
            "o = nodes[@]",
            "p, o = o, p",
            "p = Node(#)",
            "o = copy.copy(p)",
            "p.link = None; o = copy.deepcopy(p)",
            "o = p if ? else o",
            "p = p.link or o",
            "p.link = o",
            "o.link = None",
            "p.q = #",
            "o.q += #",
            "p.q, o.q = o.v, p.q",
            "p.v += 0.1 * o.push(#)",
            "nodes[@].v *= #",
            "nodes[@] = p",
            "nodes.append(o)",
            "o = nodes.pop(); nodes.append(p)",
            "p.w = #",
            "for o in nodes[i : i + 3]: o.q = #",
        ],
        ["p.q", "o.q", "o.v", "nodes[@].q", "p.push(u)", "(p is o)", "getattr(o, 'w', 0.3)"],
        "sum(np.sin(k + p.q) * p.v for k, p in enumerate(nodes))",
    ),
    "rows": (
        "rows = [[v, v * v] for v in x]; r, t = rows[0], rows[1]",
        [
            "r = rows[@]",
            "t = rows[@]",
            "r, t = t, r",
            "r = [#, #]",
            "t = r[-2:]",
            "t = list(r)",
            "t = r if ? else t",
            "r = [0.5 * v for v in t]",
            "r = t[:2] + r[:1]",
            "r[0] = #",
            "t[-1] += #",
            "r[0], t[-1] = t[0], r[-1]",
            "r.append(#)",
            "t.insert(1, #)",
            "r.extend(t[:2])",
            "r += t[-1:]",
            "u = r.pop() if len(r) > 1 else u",
            "u = t.pop(0) if len(t) > 1 else u",
            "r[1:] = t[:2]",
            "del t[2:]",
            "r.reverse()",
            "r.clear(); r.append(u)",
            "r, t = copy.deepcopy((t, rows[@]))",
            "rows[@][0] *= #",
            "rows[@] = r",
            "rows.append(t)",
            "for k, v in enumerate(r[:4]): t[k % len(t)] = np.sin(v + u)",
            "for v, w in zip(r, reversed(t)): r[-1] = np.sin(v + w)",
        ],
        ["r[0]", "t[-1]", "sum(r)", "max(t)", "len(r)", "rows[@][-1]", "(r is t)", "r[i % len(r)]"],
        "sum(np.sin(k + j + v) for k, r in enumerate(rows) for j, v in enumerate(r[:9]))",
    ),
    "dicts": (
        "dicts = [{'a': v, 'b': [v]} for v in x]; d, e = dicts[0], dicts[1]",
        [
            "d = dicts[@]",
            "e = dicts[@]",
            "d, e = e, d",
            "d = {'a': #, 'b': e['b']}",
            "e = dict(d)",
            "d['a'] = #",
            "e['a'] += #",
            "d.update(a=#)",
            "d['b'] = e['b']",
            "e['b'].append(#)",
            "d['b'][0] *= #",
            "dicts[@] = d",
        ],
        ["d['a']", "e.get('a')", "e['b'][-1]", "dicts[@]['b'][0]", "len(d['b'])"],
        "sum(np.sin(k + d['a']) * d['b'][-1] for k, d in enumerate(dicts))",
    ),
    "arrays": (
        "bodies = [Node(np.array([v, v * v])) for v in x]; b, c = bodies[0], bodies[1]",
        [
            "b = bodies[@]",
            "c = bodies[@]",
            "b, c = c, b",
            "b.q = np.sin(c.q + #)",
            "b.q = c.q.copy()",
            "b.q = c.q",
            "b.q += #",
            "c.q[0] = #",
            "b.q[:] = c.q[::-1]",
            "b.q -= 0.1 * np.sin(c.q)",
            "old = b.q; c.q *= 0.9; u = old[0]",
            "bodies[@].q[1] *= #",
            "bodies[@] = Node(b.q * 0.5)",
        ],
        ["b.q[0]", "c.q.sum()", "np.dot(b.q, c.q)", "bodies[@].q[1]"],
        "sum(np.sin(k + b.q[0]) * b.q[1] for k, b in enumerate(bodies))",
    ),
    "ragged": (
        "pieces = [x[: k % 4 + 1] * 2 for k in range(n)]; grown = x[:1] * 1",
        [
            "pieces[@] = np.sin(pieces[@] + #)",
            "pieces[@] = np.append(pieces[@][:3], #)",
            "pieces.append(grown[-3:] * #)",
            "pieces[@][0] = #",
            "pieces[@] *= #",
            "pieces[@] = pieces[@][::-1] * 1",
            "grown = np.append(grown, #)",
            "grown = np.sin(np.concatenate([grown, pieces[@]]))",
            "grown = grown[: len(grown) // 2 + 1] * 0.5",
            "grown[-1] = #",
        ],
        ["pieces[@].sum()", "pieces[@][-1]", "len(pieces[@])", "grown.mean()", "grown[-1]"],
        "sum(np.sin(k + a).sum() for k, a in enumerate(pieces)) + np.sin(grown).sum()",
    ),
    "iterators": (
        "items, beats = iter(x), pulses(x)",
        [
            "u = next(items, u)",
            "u = next(beats, 0.5)",
            "for v, k in zip(items, range(i % 2)): u = v",
            "for u in beats: break",
        ],
        ["next(items, 0.1)", "next(beats, 0.2)"],
        "next(items, 0.3) + next(beats, 0.4)",
    ),
}
_PLACES = "i", "i // 2", "i * 7 % n", "-1", "3", "i - 1"
_TESTS = "x[i] > 0", "i % 3", "i % 4 == 1", "x[i - 1] < x[i]"
_RISKS = "1 / (i % 3)", "x[2 * i]", "math.sqrt(i % 5 - 1)"
_ERRORS = "ZeroDivisionError", "IndexError", "ValueError"


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        chosen = self.random.sample([*_KINDS.values()], self.pick(1, 1, 2))
        openings, statements, numbers, totals = zip(*chosen, strict=True)
        self.statements = sum(statements, ["s += #", "u = #"])
        self.numbers = sum(numbers, ["x[i]", "u"])
        self.lines = [_OPENING, *(f"    {line}" for line in openings)]
        self.lines.append("    for i in range(n):")
        self.block(2, self.random.randint(3, 7))
        self.line(2, "s += #")
        self.source = "\n".join([*self.lines, f"    return s + {' + '.join(totals)}\n"])

    def pick(self, *options):
        return self.random.choice(options)

    def filled(self, text, is_risky=False):
        """`#` stands for a number, `@` for a position and `?` for a test."""

        def number():
            risk = f" + {self.pick(*_RISKS)}" if is_risky else ""
            first, second = (self.filled(self.pick(*self.numbers)) for _ in range(2))
            return f"np.sin(1.0 * {first}{risk} + 0.5 * {second})"

        makers = {"#": number, "@": lambda: self.pick(*_PLACES), "?": lambda: self.pick(*_TESTS)}
        return "".join(makers[mark]() if mark in makers else mark for mark in text)

    def line(self, depth, text, is_risky=False):
        self.lines.append("    " * depth + self.filled(text, is_risky))

    def block(self, depth, count, is_risky=False):
        for _ in range(count):
            chance = self.random.random() if depth < 4 else 1
            if chance < 0.12:
                self.clauses(depth, is_risky, "if ?:", *["else:"] * self.pick(0, 1))
            elif chance < 0.17:
                self.clauses(depth, is_risky, "for j in range(i % 3):")
            elif chance < 0.23 and not is_risky:
                self.clauses(depth, True, "try:")
                handlers = [f"except {error}:" for error in _ERRORS]
                self.clauses(depth, False, *handlers, *self.pick([], ["else:"], ["finally:"]))
            else:
                self.line(depth, self.pick(*self.statements), is_risky)

    def clauses(self, depth, is_risky, *heads):
        for head in heads:
            self.line(depth, head)
            self.block(depth + 1, self.pick(1, 2), is_risky)
