"""Programs with complex numbers that must be typed whole, each with its arguments."""

import cmath

import numpy as np

import adcompiler as ad

RNG = np.random.default_rng(5)
GAIN, TAPS = 0.5 - 0.25j, np.array([1 + 1j, -0.5j, 2.0])
PROGRAMS = []


def reals(*shape):
    return RNG.uniform(0.3, 1.3, shape)


def complexes(*shape):
    return RNG.uniform(-1, 1, shape) + 1j * RNG.uniform(-1, 1, shape)


def at(*args):
    return lambda function: PROGRAMS.append((function, args)) or function


@at(reals(5), reals(5), reals(11))
def transfer_matrices(thickness, index, wavenumbers):
    total = 0.0
    for k in wavenumbers:
        m = np.eye(2, dtype=complex)
        for d, real in zip(thickness, index, strict=True):
            n = real - 0.02j
            c, s = np.cos(k * n * d), np.sin(k * n * d)
            m = m @ np.array([[c, 1j * s / n], [1j * n * s, c]])
        b, c = m @ np.array([1.0, 1.5])
        total += abs((b - c) / (b + c)) ** 2
    return total


@at(0.3 + 0.4j, 0.7)
def python_scalars(z, x):
    total = 0
    for k in range(1, 12):
        total += cmath.exp(1j * k * x) * z**k / complex(k, x)
    r, phi = cmath.polar(total * GAIN + cmath.sqrt(z.conjugate()))
    return cmath.rect(r, 2 * phi).imag + cmath.log(z, 3).real


@at(complexes(12, 10), complexes(10, 9), reals(12, 12))
def products(a, b, c):
    y = c @ (a @ b)
    return np.sum(np.abs(y.conj().T @ y)) + np.vdot(a[0], b[:, 1]).imag + (a @ b[:, 0]).real.sum()


@at(complexes(20, 6)[::2, ::-1], reals(10))
def writes_and_views(z, phase):
    out = np.zeros(z.shape, complex)
    for i in range(1, len(z)):
        out[i] = 0.5 * out[i - 1] + z[i] * np.exp(1j * phase[i])
        out[i, ::2] *= TAPS
        out[i, 0] -= phase[i]
    out.imag = out.imag * 2
    picked = out.reshape(-1)[np.array([7, 9, 9, 30])]
    return np.angle(picked).sum() + np.var(out) + np.linalg.norm(z) + np.mean(out).real


@at(complexes(12).astype(np.complex64), np.complex64(0.5 + 0.1j))
def single_precision(z, w):
    y = np.where(z.real > 0, np.tanh(z * w), 1j * z**2)
    return np.sum(y.real * y.imag) + np.sum(np.abs(np.sign(z) + np.cumsum(y)))


@at(0.1 + 0.2j)
def lists_and_branches(c):
    z, orbit = 0j, []
    while len(orbit) < 20 and abs(z) < 2:
        z = z * z + c if z.imag < 0.22 else z * z - c.conjugate() / 2
        orbit.append(z)
    return np.prod(np.array(orbit) + 1).real


@at(complexes(9, 9) + 4 * np.eye(9), complexes(9))
def library_calls(a, b):
    return np.sum(np.abs(np.sort(np.linalg.solve(a, b))[2:])) + np.linalg.det(a / 4).imag


def _energy(z):
    return np.sum(np.abs(z * z - GAIN) ** 2)


@at(complexes(4))
def inner_gradient(z):
    return _energy(z - 0.1 * ad.grad(_energy)(z))
