"""Map the wave speed inside a plate from what sensors on its edges record."""

import numpy as np
from _report import command_line, plot, progress
from scipy.optimize import minimize

import adcompiler as ad

COURANT = 0.5


def record(speed, row, column, pulse):
    """Sends a pulse from one cell, steps the wave equation, and listens along the four edges."""
    n = len(speed)
    stiffness = (COURANT * speed[1:-1, 1:-1]) ** 2
    u, velocity = np.zeros((n, n)), np.zeros((n - 2, n - 2))
    traces = np.empty((len(pulse), 4, n))
    for t in range(len(pulse)):
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        velocity += stiffness * laplacian
        u[1:-1, 1:-1] += velocity
        u[row, column] += pulse[t]
        traces[t, 0], traces[t, 1] = u[2], u[-3]
        traces[t, 2], traces[t, 3] = u[:, 2], u[:, -3]
    return traces


def misfit(speed, sources, pulse, recordings):
    total = 0.0
    for k in range(len(sources)):
        traces = record(speed, sources[k, 0], sources[k, 1], pulse)
        total += np.sum((traces - recordings[k]) ** 2)
    roughness = np.sum((speed[1:] - speed[:-1]) ** 2) + np.sum((speed[:, 1:] - speed[:, :-1]) ** 2)
    return 100 * total / np.sum(recordings**2) + 0.02 * roughness


def experiment(n):
    y, x = np.mgrid[0 : 1 : n * 1j, 0 : 1 : n * 1j]
    fast, slow = np.hypot(x - 0.35, y - 0.4) < 0.15, (abs(x - 0.68) < 0.09) & (abs(y - 0.6) < 0.2)
    speed = 1 + 0.12 * fast - 0.1 * slow
    sources = np.array([(3, n // 2), (n - 4, n // 3), (n // 2, 3), (n // 3, n - 4)])
    time = (np.arange(4 * n) - 15) / 5
    pulse = (1 - 2 * time**2) * np.exp(-(time**2))
    clean = np.array([record(speed, row, column, pulse) for row, column in sources])
    noise = 0.02 * clean.std() * np.random.default_rng(2).standard_normal(clean.shape)
    return speed, (sources, pulse, clean + noise)


def invert(n, data, iterations):
    value_and_grad = ad.value_and_grad(misfit)

    def objective(flat):
        value, gradient = value_and_grad(flat.reshape(n, n), *data)
        return value, gradient.ravel()

    result = minimize(
        objective,
        np.ones(n * n),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0.7, 1.3)] * (n * n),
        options={"maxiter": iterations},
        callback=progress(every=10),
    )
    return result.x.reshape(n, n)


def draw(figure, truth, found):
    panels = figure.subplots(1, 2)
    for axes, speed, title in zip(panels, (truth, found), ("true", "recovered"), strict=True):
        image = axes.imshow(speed, cmap="RdBu_r", vmin=0.85, vmax=1.15)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="wave speed")


def main(argv=None):
    parser = command_line(__doc__, __file__)
    parser.add_argument("--size", type=int, default=64, help="cells along a side")
    parser.add_argument("--iterations", type=int, default=80)
    options = parser.parse_args(argv)
    truth, data = experiment(options.size)
    found = invert(options.size, data, options.iterations)
    left = np.linalg.norm(found - truth) / np.linalg.norm(1 - truth)
    print(f"\n{truth.size} unknowns; {left:.0%} of the first guess's error is left.")
    plot(options.plot, draw, truth, found)
    return left


if __name__ == "__main__":
    main()
