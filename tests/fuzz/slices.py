"""Generates nests of loops over the slices of large arrays, as numerical kernels are written.

The other generated programs have arrays that fit in registers, which most passes leave alone.
"""

import random

import numpy as np

_OPENING = """import numpy as np
def f(a0, b0, c0, x):
    a, b, c, y = a0.copy(), b0 * 0.5, np.zeros_like(c0), x.copy()
    n, total = len(x), 0.0"""
_CLOSING = "    return total + np.sum(np.sin(a) * b) + np.sum(c * c0) + np.sum(y * x)\n"


def arguments(seed):
    rng, n = np.random.default_rng(seed), 9 + seed % 11
    a, b = rng.uniform(-1, 1, (2, n, n))
    return a, b.T if seed % 3 == 0 else b, rng.uniform(-1, 1, (n, n, n)), rng.uniform(-1, 1, n)


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.by_columns = self.random.choice([0.1, 0.5, 1.0, 1.0])
        self.lines = [_OPENING]
        for _ in range(self.random.randint(2, 3)):
            self.lines += [f"    {self.whole()}"] * (self.random.random() < 0.6)
            self.loop("")
        self.source = "\n".join([*self.lines, _CLOSING])

    def pick(self, *options):
        return self.random.choice(options)

    def loop(self, outer):
        index, indent = "ij"[len(outer)], "    " * (len(outer) + 1)
        ranges = ["n", "1, n - 1", "n - 1, -1, -1"] + ["i", "i + 1, n"] * len(outer)
        self.lines.append(f"{indent}for {index} in range({self.pick(*ranges)}):")
        for _ in range(self.random.randint(1, 3)):
            if not outer and self.random.random() < 0.4:
                self.loop(index)
                continue
            guard = f"if {index} % 3: " * (self.random.random() < 0.15)
            self.lines.append(f"{indent}    {guard}{self.statement(outer + index)}")

    def line(self, indices, span, is_written=False):
        at = self.pick(*indices)
        name = self.pick("a", "a", "b", "c", "y", *["b0", "c0", "a.T", "x"] * (not is_written))
        if name in "xy":
            return f"{name}[{span}]"
        fixed = [at, self.pick(*indices)] if name[0] == "c" else [at]
        is_column = self.random.random() < self.by_columns
        return f"{name}[{', '.join([span, *fixed] if is_column else [*fixed, span])}]"

    def statement(self, indices):
        at = self.pick(*indices)
        span = self.pick(":", "1:-1", f":{at}", f"{at} + 1:", "::-1")
        target, one, other = (self.line(indices, span, k == 0) for k in range(3))
        element = f"{self.pick('a', 'b')}[{at}, {self.pick(*indices)}]"
        return self.pick(
            f"{target} = np.sin({one}) * {other}",
            f"{target} += 0.1 * np.tanh({element} * {one})",
            f"{target} *= np.cos({one}[::-1])",
            f"{element} -= np.tanh({one} @ {other}) / n",
            f"{element} = np.tanh(np.dot(0.5 * {one}, {other}) + {element})",
            f"y[{at}] = np.tanh({one} @ {other})",
            f"total += np.sum({one} * {other}) / n",
            f"c[:, :, {at}] = np.sin(c[:, :, {at} - 1] + c0[:, :, {at}] * a)",
            f"c[:, {at}] += 0.1 * np.outer({self.line(indices, ':')}, y)",
            f"a[:] = np.sin(a + a[:, {at}, None] * b[{at}])",
        )

    def whole(self):
        return self.pick(
            "a += 0.1 * np.outer(x, y)",
            "b[:] = np.tanh(a @ b)",
            "a -= a.mean(axis=0); a *= 0.5",
            "y[:] = np.tanh(0.5 * a @ y + x @ (a * b))",
            "b[...] = a.T",
            "c[:] = np.exp(c0 - c0.max(axis=2, keepdims=True)); c /= c.sum(axis=2, keepdims=True)",
            "y += np.min(np.sum((a[:, None] - b) ** 2, axis=2), axis=1) / n",
            "c += 0.1 * np.tanh(c0 @ c0)",
            "b /= np.sqrt(1 + np.var(b * x, axis=1, keepdims=True)); y *= np.cos(b.max(axis=1))",
            "a[:] = np.log(np.exp(c0 * y - c0.max(axis=2)[..., None]).sum(2)) * b.mean(axis=1)",
            "c[:] = c0 * b / np.sum(c0**2, axis=(1, 2), keepdims=True); total += np.sum(c * c0)",
            "a.reshape(-1)[::2] *= 0.5",
        )
