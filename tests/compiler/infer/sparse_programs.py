"""Programs with sparse matrices that must be typed whole, each with its arguments."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import factorized, splu, spsolve

import adcompiler as ad

RNG = np.random.default_rng(3)
N = 12
ROWS, COLUMNS = RNG.integers(0, N, (2, 40))  # with repeats
PATTERN = sp.csr_array((RNG.uniform(0.5, 1, 40), (ROWS, COLUMNS)), shape=(N, N))
STENCIL = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(N, N))
WEIGHTS = RNG.normal(size=(N, N))
PROGRAMS = []


def reals(*shape):
    return RNG.uniform(0.5, 1.5, shape)


def at(*args):
    return lambda function: PROGRAMS.append((function, args)) or function


@at(reals(N - 1))
def assembled(k):
    rows, columns, values = [], [], []
    for e in range(len(k)):
        for a in range(2):
            for b in range(2):
                rows.append(e + a)
                columns.append(e + b)
                values.append(k[e] if a == b else -k[e])
    stiffness = sp.coo_matrix((values, (rows, columns)), shape=(N, N)).tocsc()
    free = np.arange(1, N)
    return np.sum(spsolve(stiffness[free, :][:, free], k) ** 2)


@at(reals(N - 1))
def item_by_item(k):
    matrix = sp.lil_matrix((N, N))
    for e in range(len(k)):
        nodes = np.array([e, e + 1])
        matrix[np.ix_(nodes, nodes)] += k[e] * np.array([[1.0, -1.0], [-0.5, 1.0]])
        matrix[e, -1] += 0.1 * k[e] * matrix[e, e]
    matrix[0, :] = 0
    matrix[0, 0] = 1.0
    return np.sum(np.sin(spsolve(matrix.tocsr(), np.ones(N))))


@at(reals(N), 0.1)
def time_steps(u, dt):
    step = factorized((sp.eye(N) - dt * STENCIL @ sp.diags(u)).tocsc())
    for _ in range(len(u)):
        u = step(u + dt * np.tanh(PATTERN @ u + STENCIL @ u))
    return u @ PATTERN @ u


@at(PATTERN, reals(N, 3), reals(N))
def layer(matrix, x, b):
    return np.sum(np.tanh(ad.nn.dense(x, matrix, b)) * (x.T @ matrix).T)


@at(reals(40), reals(N))
def helmholtz(values, b):
    matrix = sp.csc_array((values * (1 + 0.5j), (ROWS, COLUMNS)), shape=(N, N))
    lu = splu((matrix + 3j * sp.eye_array(N)).tocsc())
    return np.sum(np.abs(lu.solve(lu.solve(b), "T") + lu.solve(b * 1j, "H")))


@at(np.append(reals(39), 0.0))
def algebra(values):
    a = sp.coo_array((values, (ROWS, COLUMNS)))
    c = a.tocsr()
    c.data *= 2
    d = (c @ a.T - c.multiply(a) / 3)[::2, [3, 3, -1]]
    blocks = (
        sp.bmat([[c, None], [a, -c]]) @ np.ones(2 * N) + sp.kron(a, sp.eye_array(2)).diagonal(2)[0]
    )
    total = np.sum(d.toarray() * WEIGHTS[::2, :3]) + c[ROWS[0], COLUMNS[0]] + np.sum(blocks**2)
    return total + np.sum(a.power(2).sum(axis=0) * WEIGHTS[0]) + c.nnz * c.data[c.indptr[3]]


@at(reals(N))
def boundary_rows(k):
    matrix = sp.diags([-k[1:], 3 * k, -k[:-1]], [-1, 0, 1], format="csr")
    flipped = matrix.T  # which shares the values
    matrix[0, 0] += 10 * k[1]
    matrix.setdiag(matrix.diagonal(1) * k[1:], 1)
    matrix *= 2
    matrix /= k[0]
    return np.sum((flipped @ k) ** 2)
