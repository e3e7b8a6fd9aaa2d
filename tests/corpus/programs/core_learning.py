"""Small learning problems, written from scratch."""

import numpy as np


def relu(x):
    return np.maximum(0, x)


def mlp_cross_entropy(W1, b1, W2, b2, X, y, reg=1e-3):
    N = X.shape[0]
    hidden = relu(X @ W1 + b1)
    scores = hidden @ W2 + b2
    scores = scores - np.max(scores, axis=1, keepdims=True)
    probs = np.exp(scores) / np.sum(np.exp(scores), axis=1, keepdims=True)
    data_loss = -np.log(probs[np.arange(N), y]).mean()
    reg_loss = 0.5 * reg * (np.sum(W1 * W1) + np.sum(W2 * W2))
    return data_loss + reg_loss


def elman_loss(weights, tokens):
    embed, recur, readout = weights
    state = np.zeros(recur.shape[0], dtype=recur.dtype)
    total = 0.0
    for pos, tok in enumerate(tokens[:-1]):
        state = np.tanh(embed[tok] + np.dot(recur, state))
        logits = np.dot(readout, state)
        top = logits.max()
        total += top + np.log(np.exp(logits - top).sum()) - logits[tokens[pos + 1]]
    return total / (len(tokens) - 1)


def conv_pool_loss(filters, bias, img, target, stride=1):
    F, C, kh, kw = filters.shape
    _, H, W = img.shape
    oh = (H - kh) // stride + 1
    ow = (W - kw) // stride + 1
    out = np.zeros((F, oh, ow))
    for f in range(F):
        for i in range(oh):
            for j in range(ow):
                patch = img[:, i * stride : i * stride + kh, j * stride : j * stride + kw]
                out[f, i, j] = np.sum(patch * filters[f]) + bias[f]
    out[out < 0] *= 0.1
    pooled = out.reshape(F, oh // 2, 2, ow // 2, 2).max(axis=(2, 4))
    return np.mean(np.square(pooled.flatten() - target))


def sinkhorn_cost(x, y, a, b, reg=0.5, n_iter=200, stop=1e-12):
    C = np.sum(x**2, 1)[:, None] + np.sum(y**2, 1)[None, :] - 2 * x @ y.T
    K = np.exp(-C / reg)
    u = np.ones(len(a))
    v = np.ones(len(b))
    for it in range(n_iter):
        u_old = u
        v = b / (K.T @ u)
        u = a / (K @ v)
        if it % 5 == 0 and np.abs(u - u_old).max() < stop:
            break
    plan = u.reshape(-1, 1) * K * v.reshape(1, -1)
    return np.sum(plan * C)


def _blobs():
    r = np.random.default_rng(0)
    layers = r.normal(size=(4, 16)), r.normal(size=16), r.normal(size=(16, 3)), np.zeros(3)
    return *layers, r.normal(size=(30, 4)), r.integers(0, 3, 30)


def _text():
    r = np.random.default_rng(1)
    shapes = (7, 8), (8, 8), (7, 8)
    return tuple(r.normal(0, 0.4, s).astype(np.float32) for s in shapes), r.integers(0, 7, 25)


def _picture():
    r = np.random.default_rng(2)
    return r.normal(size=(2, 3, 3, 3)), r.normal(size=2), r.normal(size=(3, 8, 8)), r.random(18)


def _clouds():
    r = np.random.default_rng(3)
    return r.random((9, 2)), r.random((12, 2)) + 0.3, np.full(9, 1 / 9), np.full(12, 1 / 12)


CASES = [
    {"fn": mlp_cross_entropy, "args": _blobs, "argnums": (0, 1, 2, 3)},
    {"fn": elman_loss, "args": _text},
    {"fn": conv_pool_loss, "args": _picture, "argnums": (0, 1, 2)},
    {"fn": sinkhorn_cost, "args": _clouds, "argnums": (0, 1)},
]
