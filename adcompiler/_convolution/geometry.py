"""Checks the shapes and options of a convolution or a pooling."""

import operator
import sys
from typing import Any, NamedTuple

Axes = tuple[int, ...]
Window = tuple[int, Axes, tuple[tuple[int, int], ...], Axes]  # groups, stride, padding, dilation


class Geometry(NamedTuple):
    """The fields from `image` on have one item for each spatial axis."""

    batch: int
    inputs: int
    outputs: int
    groups: int
    image: Axes
    kernel: Axes
    stride: Axes
    padding: tuple[tuple[int, int], ...]
    dilation: Axes

    @property
    def window(self) -> Window:
        """The options, which unlike the sizes are constants in typed code."""
        return self.groups, self.stride, self.padding, self.dilation

    @property
    def result(self) -> Axes:
        axes = zip(self.image, self.kernel, self.stride, self.padding, self.dilation, strict=True)
        return tuple((n + sum(pad) - (k - 1) * d - 1) // s + 1 for n, k, s, pad, d in axes)


def of_convolution(
    x: Axes, w: Axes, stride: Any, padding: Any, dilation: Any, groups: int
) -> Geometry:
    rank = _spatial_rank(x)
    if len(w) != len(x) or 0 in w[2:]:
        raise ValueError(f"w must be (out, in/groups, *kernel) for x of shape {x}, not {w}")
    (groups,) = _per_axis("groups", groups, 1, 1)
    if x[1] != w[1] * groups:
        raise ValueError(f"x has {x[1]} channels, but w expects {w[1]} in each of {groups} groups")
    if w[0] % groups:
        raise ValueError(f"w's {w[0]} output channels do not divide into {groups} groups")
    stride, dilation = (
        _per_axis("stride", stride, rank, 1),
        _per_axis("dilation", dilation, rank, 1),
    )
    if not isinstance(padding, str):
        margins = tuple((n, n) for n in _per_axis("padding", padding, rank, 0))
    elif padding == "valid":
        margins = ((0, 0),) * rank
    elif padding == "same" and set(stride) == {1}:
        spans = [(k - 1) * d for k, d in zip(w[2:], dilation, strict=True)]
        margins = tuple((span // 2, span - span // 2) for span in spans)
    else:
        raise ValueError(f"padding can be 'valid', or 'same' at stride 1, but not {padding!r} here")
    return _fitting(Geometry(x[0], x[1], w[0], groups, x[2:], w[2:], stride, margins, dilation))


def window_of(kernel: Axes, stride: Any, padding: Any, dilation: Any, groups: int) -> Window:
    """For any image that is large enough."""
    x, w = (1, groups, *[sys.maxsize] * len(kernel)), (groups, 1, *kernel)
    return of_convolution(x, w, stride, padding, dilation, groups).window


def of_pooling(x: Axes, size: Any, stride: Any, padding: Any) -> Geometry:
    rank = _spatial_rank(x)
    size, padding = _per_axis("size", size, rank, 1), _per_axis("padding", padding, rank, 0)
    if any(2 * margin > n for margin, n in zip(padding, size, strict=True)):
        raise ValueError(f"padding {padding} is more than half of the window {size}")
    stride = size if stride is None else _per_axis("stride", stride, rank, 1)
    margins = tuple((n, n) for n in padding)
    return _fitting(Geometry(x[0], x[1], x[1], x[1], x[2:], size, stride, margins, (1,) * rank))


def _spatial_rank(x: Axes) -> int:
    if not 3 <= len(x) <= 5:
        raise ValueError(f"x must be (batch, channels, *space) with 1 to 3 spatial axes, not {x}")
    return len(x) - 2


def _per_axis(name: str, given: Any, rank: int, least: int) -> Axes:
    try:
        values = tuple(map(operator.index, given if hasattr(given, "__len__") else [given] * rank))
    except TypeError:
        raise TypeError(f"{name} must be made of integers, not {given!r}") from None
    if len(values) != rank:
        raise ValueError(f"{name} must be one integer or {rank}, not {given!r}")
    if min(values) < least:
        raise ValueError(f"{name} must be at least {least}, not {given!r}")
    return values


def _fitting(geometry: Geometry) -> Geometry:
    if min(geometry.result) < 1:
        raise ValueError(
            f"a window of {geometry.kernel} with dilation {geometry.dilation} does not fit "
            f"in an image of {geometry.image} with padding {geometry.padding}"
        )
    return geometry
