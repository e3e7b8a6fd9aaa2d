"""Fit the rate constants of Robertson's stiff reaction, through an unedited call of solve_ivp."""

import numpy as np
from _report import command_line, progress
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import adcompiler as ad

TRUTH = np.array([0.04, 3e7, 1e4])
GUESS = np.array([0.1, 1e7, 3e4])


def rates(t, y, k1, k2, k3):
    a, b, c = y
    return [k3 * b * c - k1 * a, k1 * a - k3 * b * c - k2 * b**2, k2 * b**2]


def simulate(k, times, method):
    span, start = (0, times[-1]), [1.0, 0.0, 0.0]
    return solve_ivp(rates, span, start, method, times, args=tuple(k), rtol=1e-6, atol=1e-10).y


def loss(log_k, times, measured, method):
    return np.mean(np.log(simulate(np.exp(log_k), times, method) / measured) ** 2)


def main(argv=None):
    parser = command_line(__doc__)
    parser.add_argument("--method", default="Radau", choices=["Radau", "BDF", "LSODA"])
    parser.add_argument("--samples", type=int, default=40, help="times that are measured")
    options = parser.parse_args(argv)
    times = np.geomspace(1e-2, 1e4, options.samples)
    noise = 0.02 * np.random.default_rng(0).standard_normal((3, options.samples))
    measured = simulate(TRUTH, times, options.method) * np.exp(noise)
    result = minimize(
        ad.value_and_grad(loss),
        np.log(GUESS),
        args=(times, measured, options.method),
        jac=True,
        method="L-BFGS-B",
        callback=progress(every=5),
    )
    fitted = np.exp(result.x)
    print(f"\n{'':4}{'true':>12}{'fitted':>12}")
    for k, (true, found) in enumerate(zip(TRUTH, fitted, strict=True), 1):
        print(f"k{k:<3}{true:12.4g}{found:12.4g}")
    return fitted


if __name__ == "__main__":
    main()
