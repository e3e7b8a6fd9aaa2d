"""Train a small float32 convolutional network to tell noisy shapes apart."""

import numpy as np
from _report import command_line, plot

import adcompiler as ad

CLASSES = "ring", "square", "cross", "stripes"
SIDE, BATCH = 20, 32


def predict(params, images):
    """Log-probabilities, one column for each image."""
    x = images
    for kernel, bias in params["convolutions"]:
        x = ad.nn.relu(ad.nn.conv(x, kernel, stride=2, padding=1) + bias[:, None, None])
    features = x.mean(axis=(2, 3))
    return ad.nn.log_softmax(ad.nn.dense(features.T, *params["output"]), axis=0)


def loss(params, images, labels):
    return -np.mean(predict(params, images)[labels, np.arange(len(labels))])


def initial_params(rng):
    def layer(*shape):
        weights = rng.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        return weights.astype(np.float32), np.zeros(shape[0], np.float32)

    return {"convolutions": [layer(12, 1, 5, 5), layer(24, 12, 3, 3)], "output": layer(4, 24)}


def shapes(count, rng):
    labels = rng.integers(len(CLASSES), size=count)
    y, x = np.mgrid[:SIDE, :SIDE][:, None] - rng.uniform(7, SIDE - 8, (2, count, 1, 1))
    radius, reach = rng.uniform(3.5, 6, (count, 1, 1)), np.maximum(abs(x), abs(y))
    outlines = [
        abs(np.hypot(x, y) - radius) < 0.8,
        abs(reach - radius) < 0.8,
        (abs(abs(x) - abs(y)) < 1) & (reach < radius),
        (y % 4 < 1.5) & (reach < radius),
    ]
    images = np.choose(labels[:, None, None], outlines) + rng.normal(0, 0.25, (count, SIDE, SIDE))
    return images[:, None].astype(np.float32), labels


def accuracy(params, images, labels):
    return np.mean(predict(params, images).argmax(axis=0) == labels)


def train(steps, rng, held_out):
    """Adam, on all the parameters as one vector."""
    value_and_grad = ad.value_and_grad(loss)
    vector, unflatten = ad.flatten(initial_params(rng))
    mean, mean_square = np.zeros_like(vector), np.zeros_like(vector)
    for step in range(1, steps + 1):
        value, gradient = value_and_grad(unflatten(vector), *shapes(BATCH, rng))
        slope, _ = ad.flatten(gradient)
        mean += 0.1 * (slope - mean)
        mean_square += 0.01 * (slope**2 - mean_square)
        spread = np.sqrt(mean_square / (1 - 0.99**step)) + 1e-8
        vector = vector - 0.01 * mean / (1 - 0.9**step) / spread
        if step == 1 or step % 100 == 0:
            score = accuracy(unflatten(vector), *held_out)
            print(f"step {step:4}   loss {value:.4f}   held-out accuracy {score:.1%}", flush=True)
    return unflatten(vector)


def draw(figure, params, images):
    chances = np.exp(predict(params, images)).T
    for axes, image, chance in zip(figure.subplots(2, 6).flat, images, chances, strict=True):
        axes.imshow(image[0], cmap="gray")
        axes.set(title=f"{CLASSES[chance.argmax()]} {chance.max():.0%}", xticks=[], yticks=[])


def main(argv=None):
    parser = command_line(__doc__, __file__)
    parser.add_argument("--steps", type=int, default=800)
    options = parser.parse_args(argv)
    rng = np.random.default_rng(3)
    held_out = shapes(500, rng)
    params = train(options.steps, rng, held_out)
    plot(options.plot, draw, params, held_out[0][:12])
    return accuracy(params, *held_out)


if __name__ == "__main__":
    main()
