"""Likelihoods that lean on linalg, special and stats."""

import numpy as np
import scipy.linalg
from numpy.linalg import inv, slogdet
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import expit, gammaln


def gp_neg_log_marginal(theta, X, y):
    """Matern 5/2 with one length scale per input."""
    amplitude, noise = np.exp(theta[:2])
    scaled = X / np.exp(theta[2:])
    r = np.sqrt(5) * cdist(scaled, scaled)
    K = amplitude * (1 + r + r**2 / 3) * np.exp(-r)
    K[np.diag_indices_from(K)] += noise + 1e-8
    try:
        L = scipy.linalg.cholesky(K, lower=True)
    except np.linalg.LinAlgError:
        return np.inf
    alpha = scipy.linalg.cho_solve((L, True), y)
    return 0.5 * y @ alpha + np.log(np.diag(L)).sum() + len(y) / 2 * np.log(2 * np.pi)


def tracker_nll(log_noise, zs, dt=0.5):
    q, r = np.exp(log_noise[0]), np.exp(log_noise[1:])
    F = np.kron(np.array([[1, dt], [0, 1]]), np.eye(2))
    Q = q * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
    H = np.hstack([np.eye(2), np.zeros((2, 2))])
    R = np.diag(r)
    x, P = np.zeros(4), 10 * np.identity(4)
    nll = 0
    for z in zs:
        x = F @ x
        P = F @ P @ F.T + Q
        y = z - H @ x
        S = H @ P @ H.T + R
        K = P @ H.T @ inv(S)
        x += K @ y
        P = (np.eye(4) - K @ H) @ P
        nll += 0.5 * (slogdet(2 * np.pi * S)[1] + y @ np.linalg.solve(S, y))
    return nll


def zero_inflated_negbin(par, X, counts, exposure=None):
    beta, log_size, logit_zero = par[:-2], par[-2], par[-1]
    eta = X @ beta
    if exposure is not None:
        eta = eta + np.log(exposure)
    mu, size, p0 = np.exp(eta), np.exp(log_size), expit(logit_zero)
    nb = (
        gammaln(counts + size)
        - gammaln(size)
        - gammaln(counts + 1)
        + size * np.log(size / (size + mu))
        + counts * np.log(mu / (size + mu))
    )
    ll = np.where(counts == 0, np.log(p0 + (1 - p0) * np.exp(nb)), np.log1p(-p0) + nb)
    return -ll.sum()


def tobit_posterior(beta, sigma, X, y, floor=0.0):
    X = np.column_stack((np.ones(len(X)), X))
    fitted = np.dot(X, beta)
    censored = y <= floor
    ll = np.empty_like(y)
    ll[censored] = stats.norm.logcdf((floor - fitted[censored]) / sigma)
    ll[~censored] = stats.norm.logpdf(y[~censored], loc=fitted[~censored], scale=sigma)
    prior = stats.t.logpdf(beta, df=3, scale=2.5).sum() + stats.gamma(a=2, scale=1).logpdf(sigma)
    return ll.sum() + prior


def group_lasso(w, A, b, groups, lam=0.3, ridge=0.05):
    residual = A.dot(w) - b
    size = np.abs(residual)
    huber = np.where(size < 1.0, 0.5 * residual**2, size - 0.5)
    penalty = 0.0
    for g in np.unique(groups):
        members = np.flatnonzero(groups == g)
        penalty += np.sqrt(members.size) * np.linalg.norm(w[members])
    return huber.mean() + lam * penalty + ridge * np.linalg.norm(w, 1)


def _surface():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (25, 2))
    return np.array([0.2, -2.0, 0.1, 0.5]), X, np.sin(X[:, 0]) * X[:, 1]


def _track():
    return np.array([-1.0, 0.2, -0.3]), np.random.default_rng(1).normal(1, 1, (20, 2)).cumsum(0)


def _claims():
    rng = np.random.default_rng(2)
    par = np.array([0.3, -0.2, 0.1, 0.5, -1.0])
    return par, rng.normal(size=(50, 3)), rng.poisson(1.5, 50), rng.uniform(0.5, 2, 50)


def _spending():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(40, 2))
    return np.array([0.2, 0.8, -0.4]), 1.2, X, np.maximum(X[:, 0] + rng.normal(size=40), 0)


def _design():
    rng = np.random.default_rng(4)
    return rng.normal(size=12), rng.normal(size=(30, 12)), rng.normal(size=30), np.arange(12) // 4


CASES = [
    {"fn": gp_neg_log_marginal, "args": _surface},
    {"fn": tracker_nll, "args": _track},
    {"fn": zero_inflated_negbin, "args": _claims},
    {"fn": tobit_posterior, "args": _spending, "argnums": (0, 1)},
    {"fn": group_lasso, "args": _design},
]
