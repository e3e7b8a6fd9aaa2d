"""Neural networks as people write them without a framework."""

import numpy as np


class Layer:
    def __call__(self, x, **kwargs):
        self.input = x
        return self.forward(x, **kwargs)


class Dense(Layer):
    def __init__(self, n_in, n_out, rng, activation=None):
        self.W = rng.normal(0, n_in**-0.5, (n_in, n_out))
        self.b = rng.normal(0, 0.1, n_out)
        self.activation = activation

    def forward(self, x, **_):
        z = x @ self.W
        z += self.b
        return getattr(np, self.activation)(z) if self.activation else z


class Dropout(Layer):
    def __init__(self, percent):
        super().__init__()
        self.percent = percent

    def forward(self, x, rng=None):
        if rng is None:
            return x
        keep = 1 - self.percent / 100
        return x * (rng.random(x.shape) < keep) / keep


class Sequential:
    def __init__(self, *layers):
        self.layers = list(layers)

    def __iter__(self):
        return iter(self.layers)


def regression_step(model, x, y):
    rng = np.random.default_rng(7)
    for layer in model:
        x = layer(x, rng=rng)
    decay = sum((layer.W**2).sum() for layer in model if isinstance(layer, Dense))
    loss = np.mean((x.squeeze() - y) ** 2) + 1e-3 * decay
    print(f"loss {loss:.4f}")
    return loss


sigmoid = lambda z: 1.0 / (1.0 + np.exp(-z))  # noqa: E731


def lstm_loss(p, xs, ys):
    n_hidden = p["Wf"].shape[0]
    h, c = {-1: np.zeros((n_hidden, 1))}, {-1: np.zeros((n_hidden, 1))}
    outputs = []
    for t in range(len(xs)):
        z = np.vstack((h[t - 1], xs[t].reshape(-1, 1)))
        gate = {}
        for k in "fio":
            gate[k] = sigmoid(np.dot(p["W" + k], z) + p["b%s" % k])
        c[t] = gate["f"] * c[t - 1] + gate["i"] * np.tanh(np.dot(p["Wc"], z) + p["bc"])
        h[t] = gate["o"] * np.tanh(c[t])
        outputs.append(np.dot(p["Wy"], h[t]).item())
    return np.mean((np.asarray(outputs) - ys) ** 2)


def encode(tree, params):
    if isinstance(tree, str):
        return params["words"].get(tree.lower(), params["unknown"])
    left, right = (encode(child, params) for child in tree)
    return np.tanh(params["compose"] @ np.concatenate([left, right]))


def sentiment_hinge(params, treebank):
    losses = []
    for tree, label in treebank:
        margin = label * params["score"].dot(encode(tree, params))
        if margin >= 1:
            continue
        losses += [1 - margin]
    return sum(losses) / len(treebank) if losses else 0.0


def _regression():
    rng = np.random.default_rng(0)
    model = Sequential(Dense(3, 10, rng, "tanh"), Dropout(20), Dense(10, 1, rng))
    return model, rng.normal(size=(16, 3)), rng.normal(size=16)


def _sequence():
    rng = np.random.default_rng(1)
    p = {"W" + k: rng.normal(0, 0.5, (5, 7)) for k in "fioc"}
    p |= {"b" + k: rng.normal(0, 0.1, (5, 1)) for k in "fioc"}
    p["Wy"] = rng.normal(size=(1, 5))
    return p, rng.normal(size=(10, 2)), rng.normal(size=10)


def _treebank():
    rng = np.random.default_rng(2)
    params = {
        "words": {w: rng.normal(size=4) for w in ("not", "very", "good", "bad", "unused")},
        "unknown": rng.normal(size=4),
        "compose": rng.normal(0, 0.5, (4, 8)),
        "score": rng.normal(0, 0.4, 4),
    }
    trees = [(("Not", ("very", "good")), -1), ((("very", "very"), "good"), 1), (("so", "bad"), -1)]
    return params, trees


CASES = [
    {"fn": regression_step, "args": _regression},
    {"fn": lstm_loss, "args": _sequence},
    {"fn": sentiment_hinge, "args": _treebank},
]
