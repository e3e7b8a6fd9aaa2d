"""Ways in which people write numerical code, each of which must compile to native code whole.

Each takes a vector of 12 floats and a 12 x 12 matrix.
"""

import dataclasses
import enum
import itertools
import math
import time

import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats

IDIOMS = []


def idiom(f):
    IDIOMS.append(f)
    return f


@idiom
def steps_a_field_in_place(x, a):
    u = a.copy()
    for _ in range(len(x)):
        for mode in "edge", "wrap", "reflect", "symmetric":
            u += 0.01 * np.pad(u, ((1, 0), (0, 2)), mode)[:-1, 2:]
        down, across = np.gradient(u, x[0] + 1, 2.0)
        u -= 0.01 * down * across
        u[:] = np.roll(u, (1, -2), axis=(0, 1))
    return np.sum(u**2 * x)


@idiom
def swaps_two_buffers(x, a):
    u, new = x.copy(), np.zeros_like(x)
    for _ in range(len(x)):
        for i in range(1, len(x) - 1):
            new[i] = 0.5 * (u[i - 1] + u[i + 1]) + a[i, i] * u[i] ** 2
        u, new = new, u
    return np.sum(u**2)


@idiom
def rotates_three_time_levels(x, a):
    old, now = x.copy(), x.copy()
    for _ in range(20):
        new = 2 * now - old
        new[1:-1] += 0.1 * a[0, 1:-1] ** 2 * np.diff(now, 2)
        new[0] = new[-1] = 0
        old, now = now, new
    return now @ now


@idiom
def conjugate_gradients(x, a):
    m, z = a @ a.T + np.eye(len(x)), np.zeros(len(x))
    r = x.copy()
    p, rr = r.copy(), r @ r
    for _ in range(200):
        mp = m.dot(p)
        alpha = rr / (p @ mp)
        z += alpha * p
        r -= alpha * mp
        new = r @ r
        if np.sqrt(new) < 1e-13:
            break
        p = r + (new / rr) * p
        rr = new
    return z.sum()


@idiom
def starts_two_names_at_one_array(x, a):
    r = x - a[0]
    p = r
    for _ in range(len(x)):
        r = r - 0.1 * (a @ p)
        p = r + 0.5 * p
    return p @ r


@idiom
def keeps_the_best_so_far(x, a):
    best, best_row = float("inf"), None
    for row in a:
        distance = np.sum((row - x) ** 2)
        if distance < best:
            best, best_row = distance, row
    return best * best_row[0]


@idiom
def newton_with_a_dense_solve(x, a):
    z = np.zeros(len(x))
    for _ in range(30):
        jacobian = 3 * np.eye(len(x)) + a * np.cos(z)
        step = np.linalg.solve(jacobian, 3 * z + a @ np.sin(z) - x)
        z = z - step
        if np.max(np.abs(step)) < 1e-13:
            break
    return np.sum(z**3)


@idiom
def gaussian_likelihood(x, a):
    k = a @ a.T + np.eye(12)
    lower = np.linalg.cholesky(k)
    z = scipy.linalg.solve_triangular(lower, x, lower=True)
    w = scipy.linalg.cho_solve(scipy.linalg.cho_factor(k), x)
    return z @ z + w[0] + np.linalg.slogdet(k)[1] + np.linalg.inv(k)[0, 1]


@idiom
def stacks_of_small_matrices(x, a):
    blocks = a.reshape(16, 3, 3) + 3 * np.eye(3)
    solved = np.linalg.solve(blocks, np.ones((16, 3, 1)) * x[0])
    grams = blocks @ blocks.transpose(0, 2, 1)
    return solved.sum() + np.linalg.det(blocks).sum() + np.linalg.cholesky(grams).sum()


@idiom
def elimination_with_pivoting(x, a):
    m, b, n = a + 2 * np.eye(12), x.copy(), len(x)
    for k in range(n):
        p = k + np.argmax(np.abs(m[k:, k]))
        if p != k:
            m[[k, p]] = m[[p, k]]
            b[k], b[p] = b[p], b[k]
        factors = m[k + 1 :, k] / m[k, k]
        m[k + 1 :, k:] -= np.outer(factors, m[k, k:])
        b[k + 1 :] -= factors * b[k]
    for k in range(n - 1, -1, -1):
        b[k] = (b[k] - m[k, k + 1 :] @ b[k + 1 :]) / m[k, k]
    return b @ b


@idiom
def table_as_lists_of_lists(x, a):
    n = len(x)
    table = [[0.0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            table[i][j] = max(table[i - 1][j], table[i][j - 1]) + x[i - 1] * a[i - 1, j - 1]
    return table[n][n]


@idiom
def table_as_two_rows(x, a):
    previous = [0.0] * (len(x) + 1)
    for i in range(len(x)):
        row = [0.0]
        for j in range(len(x)):
            row.append(max(previous[j + 1], row[-1]) + x[i] * a[i, j])
        previous = row
    return previous[-1]


@idiom
def grows_an_array(x, a):
    path = np.array([x[0]])
    for v in x:
        path = np.append(path, np.sin(path[-1]) * v)
    return np.sum(path**2)


@idiom
def shrinks_an_array(x, a):
    v = a.ravel()
    while len(v) > 1:
        v = x[0] * v[1:] + (1 - x[0]) * v[:-1]
    return v[0]


@idiom
def shifts_a_list(x, a):
    lags, total = [0.0, 0.0, 0.0], 0.0
    for v in a.flat:
        y = v + sum(c * lag for c, lag in zip(x[:3], lags, strict=True))
        lags = [y] + lags[:-1]
        total += y * y
    return total


@idiom
def pops_and_appends(x, a):
    history, total = [0.0, 0.0], 0.0
    for v in a.flatten():
        history.append(v + x[0] * history.pop(0))
        total += history[-1] ** 2
    return total


@idiom
def uses_a_list_as_a_stack(x, a):
    pending, total = [(0.0, 1.0)], 0.0
    while pending:
        low, high = pending.pop()
        middle = 0.5 * (low + high)
        if high - low < 0.1:
            total += (high - low) * math.exp(x[0] * middle)
        else:
            pending.append((low, middle))
            pending.append((middle, high))
    return total


class Phase(enum.Enum):
    RISING = 1
    FALLING = 2


@idiom
def state_machine(x, a):
    phase, mode, level = Phase.RISING, "slow", 0.0
    for v in a.ravel():
        if phase is Phase.RISING and level > 0.3:
            phase, mode = Phase.FALLING, "fast"
        elif phase == Phase.FALLING and level < -0.3:
            phase, mode = Phase.RISING, "slow"
        rate = x[0] if mode == "fast" else x[1]
        level += abs(rate * v) * (1 if phase is Phase.RISING else -1)
    return level


@idiom
def deposits_on_a_grid(x, a):
    grid = np.zeros(10)
    for position in a.ravel():
        s = (position + 2) * 2
        cell = min(max(int(np.floor(s)), 0), 8)
        grid[cell] += (1 - (s - cell)) * x[0]
        grid[cell + 1] += (s - cell) * x[1]
    return np.sum(np.convolve(grid, x[:3], mode="same") ** 2)


@idiom
def masks(x, a):
    u = a.copy()
    for _ in range(10):
        hot = u > 0.1
        u[hot] *= 0.9
        u[~hot] += x[0] * 0.01
        u = np.where(np.isfinite(u), u, 0)
    return u[u > 0].mean() + np.nansum(u) + np.count_nonzero(u) + np.nan_to_num(u).sum()


def _legendre(n, t):
    if n < 2:
        return t if n else 1.0
    return ((2 * n - 1) * t * _legendre(n - 1, t) - (n - 1) * _legendre(n - 2, t)) / n


@idiom
def recursion_to_a_known_depth(x, a):
    return sum(_legendre(4, t) for t in x)


def _power(t, n):
    return 1.0 if n == 0 else t * _power(t, n - 1)


@idiom
def recursion_on_a_count(x, a, order=3):
    return sum(_power(t, order) for t in x)


@dataclasses.dataclass
class Body:
    position: np.ndarray
    velocity: np.ndarray
    mass: float = 1.0


@idiom
def list_of_objects(x, a):
    bodies = [Body(a[k, :2].copy(), a[k, 2:4].copy(), 1 + x[k] ** 2) for k in range(3)]
    for _ in range(20):
        for p, q in itertools.combinations(bodies, 2):
            gap = q.position - p.position
            pull = 0.01 * gap / (gap @ gap + 0.1) ** 1.5
            p.velocity += q.mass * pull
            q.velocity -= p.mass * pull
        for body in bodies:
            body.position = body.position + 0.01 * body.velocity
    return sum(np.linalg.norm(body.position) for body in bodies)


@idiom
def dict_of_histories(x, a):
    out, level = {"t": [], "level": []}, x[0]
    for k, row in enumerate(a):
        level = np.tanh(level + row @ x)
        out["t"].append(k * 0.1)
        out["level"].append(level)
    return np.trapezoid(np.array(out["level"]), np.array(out["t"]))


@idiom
def concatenates_a_list(x, a):
    parts = []
    for row in a:
        parts.append(np.sin(row * x))
    return np.concatenate(parts) @ a.ravel() + np.vstack(parts)[1, 2] + np.hstack(parts)[3]


@idiom
def times_itself(x, a):
    start = time.perf_counter()
    total = sum(np.sin(v) for v in x)
    if time.perf_counter() - start > 1e6:
        print("slow")
    return total


@idiom
def rounds_and_special_functions(x, a):
    total = 0.0
    for k, v in enumerate(x):
        total += round(v, 2) * v + v**k / math.factorial(k) + math.comb(12, k) * 1e-3 * v
        total += (
            scipy.special.gammaln(2 + v) + scipy.special.ndtr(v) + scipy.special.xlogy(k, 2 + v)
        )
        total += scipy.stats.norm.cdf(v) + scipy.stats.poisson.logpmf(k, 2 + v)
    return total


@idiom
def tensor_products(x, a):
    cube = a.reshape(12, 3, 4)
    t = np.tensordot(cube, cube, axes=([1, 2], [1, 2])) + np.einsum(
        "i...,j...->ij...", cube, cube
    ).sum((2, 3))
    return np.trace(t @ a) + np.dot(x[:3], cube).sum() + np.linalg.matrix_power(a, 3)[0, 0]


@idiom
def block_matrices(x, a):
    m = np.r_[np.c_[a[:2, :2], np.zeros(2)], x[None, :3]]
    total = np.zeros((3, 3))
    total[np.ix_([0, 2], [0, 2])] += m[:2, :2]
    total[np.diag_indices(3)] += x[:3]
    return np.sum(total @ m) + np.zeros(3, dtype=np.float32, order="C").sum() + a.sum(dtype=float)


@idiom
def options_and_outputs(x, a):
    out = np.empty_like(x)
    for row in a:
        np.multiply(row, x, out=out)
        np.clip(out, -0.1, 0.1, out=out)
        np.dot(a, out.copy(), out=out)
    return out.reshape(3, 4, order="F")[0, 1]


@idiom
def sorts_a_few(x, a):
    return sum(sorted([row[0], row[1], x[2]])[1] for row in a)


@idiom
def averages_and_grids(x, a):
    across, down = np.meshgrid(x, a[0])
    groups = np.arange(12) % 3
    total = np.sum(np.sin(across * down)) + np.tile(x, 2) @ np.repeat(x, 2)
    total += np.average(a, axis=0, weights=x) @ x + np.sum(np.bincount(groups, weights=x) ** 2)
    total += np.take_along_axis(a, np.argmax(a, axis=1)[:, None], axis=1).sum()
    return total + np.maximum.accumulate(x).sum() + np.logaddexp.reduce(x) + np.prod(a[:3], (0, 1))


@idiom
def einsums(x, a):
    cube = a.reshape(4, 12, 3)
    scores = np.einsum("bti,bsi->bts", cube, np.tanh(cube))
    total = np.einsum("bts,s,tu->", scores, x, a) + np.einsum("ii", a) + np.einsum("ii->i", a) @ x
    return total + np.einsum("ij->ji", a)[0, 1] + np.einsum("i,j", x, x)[1, 2]


@idiom
def periodic_stencils(x, a):
    u = a
    for _ in range(10):
        u = u + 0.1 * x * (np.roll(u, 1, 0) + np.roll(u, -1, axis=1) - np.roll(u, 30) * u)
    return np.sum(np.tril(u, 1) ** 2) + np.cumsum(u, axis=1).var() + np.cumprod(x).sum()
