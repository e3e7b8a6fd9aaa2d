"""Fit a predator-prey model to noisy counts, through a hand-written Runge-Kutta loop."""

import numpy as np
from _report import command_line, plot, progress
from scipy.optimize import minimize

import adcompiler as ad

NAMES = "prey growth", "predation", "predator death", "predator growth", "prey", "predators"
TRUTH = np.array([1.1, 0.4, 0.4, 0.1, 10.0, 3.0])
GUESS = np.array([0.9, 0.3, 0.5, 0.12, 8.0, 4.0])
YEARS = 25.0


def rates(y, p):
    prey, predators = y
    return np.array([prey * (p[0] - p[1] * predators), predators * (p[3] * prey - p[2])])


def simulate(p, steps):
    dt = YEARS / steps
    path = np.empty((steps + 1, 2))
    path[0] = p[4:]
    for i in range(steps):
        y = path[i]
        k1 = rates(y, p)
        k2 = rates(y + dt / 2 * k1, p)
        k3 = rates(y + dt / 2 * k2, p)
        k4 = rates(y + dt * k3, p)
        path[i + 1] = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


def loss(log_p, counts, every):
    path = simulate(np.exp(log_p), (len(counts) - 1) * every)
    return np.mean((np.log(path[::every]) - np.log(counts)) ** 2)


def observe(every):
    noise = 0.1 * np.random.default_rng(0).standard_normal((101, 2))
    return simulate(TRUTH, 100 * every)[::every] * np.exp(noise)


def fit(counts, every):
    start = np.log(GUESS)
    result = minimize(
        ad.value_and_grad(loss),
        start,
        args=(counts, every),
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([start - 0.7, start + 0.7]),
        callback=progress(every=5),
    )
    return np.exp(result.x)


def draw(figure, counts, fitted):
    axes, path = figure.subplots(), simulate(fitted, 1000)
    for k, name in enumerate(NAMES[4:]):
        axes.plot(np.linspace(0, YEARS, len(counts)), counts[:, k], f"C{k}.", label=name)
        axes.plot(np.linspace(0, YEARS, len(path)), path[:, k], f"C{k}", label=f"{name}, fitted")
    axes.set(xlabel="year", ylabel="population")
    figure.legend(loc="outside right upper")


def main(argv=None):
    parser = command_line(__doc__, __file__)
    parser.add_argument("--every", type=int, default=20, help="solver steps between counts")
    options = parser.parse_args(argv)
    counts = observe(options.every)
    fitted = fit(counts, options.every)
    print(f"\n{'':16}{'true':>8}{'fitted':>8}")
    for name, true, found in zip(NAMES, TRUTH, fitted, strict=True):
        print(f"{name:16}{true:8.3f}{found:8.3f}")
    plot(options.plot, draw, counts, fitted)
    return fitted


if __name__ == "__main__":
    main()
