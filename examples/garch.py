"""Estimate a GJR-GARCH volatility model by maximum likelihood, with errors from the Hessian."""

import math

import numpy as np
from _report import command_line, plot, progress
from scipy.optimize import minimize

import adcompiler as ad

NAMES = "mean", "omega", "alpha", "gamma", "beta"
TRUTH = np.array([0.04, 0.03, 0.05, 0.1, 0.87])


def next_variance(variance, shock, params):
    _, omega, alpha, gamma, beta = params
    if shock < 0:  # bad news raises volatility more
        alpha = alpha + gamma
    return omega + alpha * shock**2 + beta * variance


def variances(params, returns):
    path = np.empty(len(returns))
    path[0] = np.var(returns)
    for t in range(1, len(returns)):
        path[t] = next_variance(path[t - 1], returns[t - 1] - params[0], params)
    return path


def mean_negative_log_likelihood(params, returns):
    variance = variances(params, returns)
    return 0.5 * np.mean(np.log(2 * np.pi * variance) + (returns - params[0]) ** 2 / variance)


def simulate(days):
    returns, variance = [], 1.0
    for normal in np.random.default_rng(1).standard_normal(days):
        shock = math.sqrt(variance) * normal
        returns.append(TRUTH[0] + shock)
        variance = next_variance(variance, shock, TRUTH)
    return np.array(returns)


def fit(returns):
    result = minimize(
        ad.value_and_grad(mean_negative_log_likelihood),
        [0.0, 0.1, 0.1, 0.05, 0.7],
        args=(returns,),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-1, 1), (1e-4, 1), (0, 0.5), (0, 0.5), (0, 0.99)],
        callback=progress(every=5),
    )
    information = len(returns) * ad.hessian(mean_negative_log_likelihood)(result.x, returns)
    return result.x, np.sqrt(np.diag(np.linalg.inv(information)))


def draw(figure, returns, params):
    axes, shown = figure.subplots(), slice(-1000, None)
    band = 2 * np.sqrt(variances(params, returns))[shown]
    axes.plot(returns[shown], color="0.5", linewidth=0.6, label="return")
    axes.fill_between(range(len(band)), params[0] - band, params[0] + band, alpha=0.3, label="±2σ")
    axes.set(xlabel="day", ylabel="per cent")
    axes.legend()


def main(argv=None):
    parser = command_line(__doc__, __file__)
    parser.add_argument("--days", type=int, default=50_000)
    options = parser.parse_args(argv)
    returns = simulate(options.days)
    params, errors = fit(returns)
    print(f"\n{'':8}{'true':>8}{'fitted':>8}{'error':>8}")
    for name, true, found, error in zip(NAMES, TRUTH, params, errors, strict=True):
        print(f"{name:8}{true:8.3f}{found:8.3f}{error:8.3f}")
    plot(options.plot, draw, returns, params)
    return params, errors


if __name__ == "__main__":
    main()
