"""`ad.nn.conv` against PyTorch: value, and gradients of input and kernel. The aim is 1.5."""

import sys
from functools import partial

import numpy as np
from contenders import compiled, hold_memory
from harness import Table, agreement, finish, hardware, need, race, ratio, show

import adcompiler as ad


def arrays(dtype):
    rng = np.random.default_rng(0)
    shapes = (32, 16, 32, 32), (32, 16, 3, 3), (32, 32, 32, 32)
    return [rng.uniform(-0.5, 1, shape).astype(dtype) for shape in shapes]


def loss(x, w, weights):
    return np.sum(ad.nn.conv(x, w, padding=1) * weights)


def ours(dtype):
    return compiled(loss, arrays(dtype), (0, 1))


def pytorch(dtype):
    hold_memory()
    torch = need("torch")
    x, w, weights = map(torch.from_numpy, arrays(dtype))
    inputs = x.requires_grad_(), w.requires_grad_()

    def call():
        value = torch.sum(torch.nn.functional.conv2d(x, w, padding=1) * weights)
        return value.detach(), torch.autograd.grad(value, inputs)

    return lambda: call


def main():
    print(hardware())
    title = "Batch 32, 16 to 32 channels, 32x32 images, 3x3 kernel"
    table, races = Table(title, "dtype", "adcompiler", "torch", "ratio"), {}
    for dtype, rtol in ("float32", 1e-3), ("float64", 1e-9):
        setups = {"torch": partial(pytorch, dtype), "adcompiler": partial(ours, dtype)}
        results = races[dtype] = race(setups, agreement(rtol))
        times = show(results["adcompiler"]), show(results["torch"])
        table.row(dtype, *times, ratio(results, "adcompiler", "torch"))
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
