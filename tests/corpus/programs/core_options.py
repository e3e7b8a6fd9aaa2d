"""Option prices, whose gradients are the Greeks."""

import math

import numpy as np


def american_put(
    S0: float, sigma: float, r: float, K: float = 100.0, T: float = 1.0, steps: int = 40
) -> float:
    """Cox-Ross-Rubinstein tree."""
    dt = T / steps
    u = np.exp(sigma * np.sqrt(dt))
    d = 1 / u
    p = (np.exp(r * dt) - d) / (u - d)
    disc = np.exp(-r * dt)
    S = S0 * u ** np.arange(steps, -1, -1) * d ** np.arange(0, steps + 1)
    V = np.maximum(K - S, 0)
    for i in reversed(range(steps)):
        S = S[: i + 1] * d
        V[: i + 1] = disc * (p * V[: i + 1] + (1 - p) * V[1 : i + 2])
        V = np.maximum(V[: i + 1], K - S)
    return float(V[0])


def N(x):
    return 0.5 * (1.0 + math.erf(x / math.sqrt(2.0)))


def black_scholes(S, K, T, r, vol, call=True):
    d1 = (math.log(S / K) + (r + 0.5 * vol**2) * T) / (vol * math.sqrt(T))
    d2 = d1 - vol * math.sqrt(T)
    vega = S * math.sqrt(T / (2 * math.pi)) * math.exp(-0.5 * d1**2)
    if call:
        return S * N(d1) - K * math.exp(-r * T) * N(d2), vega
    else:
        return K * math.exp(-r * T) * N(-d2) - S * N(-d1), vega


def implied_vol(price, S, K, T, r):
    if price <= 0:
        raise ValueError(f"price must be positive, got {price}")
    vol = 0.3
    while True:
        model, vega = black_scholes(S, K, T, r, vol, call=K >= S)
        diff = model - price
        vol = min(max(vol - diff / vega, 1e-4), 5.0)
        if math.fabs(diff) < 1e-11:
            break
    return vol


CASES = [
    {"fn": american_put, "args": lambda: (97.0, 0.25, 0.04), "argnums": (0, 1, 2)},
    {"fn": implied_vol, "args": lambda: (4.2, 100.0, 95.0, 0.75, 0.02), "argnums": (0, 1, 2, 3, 4)},
]
