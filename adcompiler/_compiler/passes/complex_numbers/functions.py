"""The element-wise functions of complex numbers, in real arithmetic with no branches.

They put the branch cuts where C99 and NumPy do, and the sign of a zero picks the side. The square
root, tanh and the inverse functions use the identities in W. Kahan's "Branch cuts for complex
elementary functions".
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from adcompiler._compiler.passes.complex_numbers.reals import Real, apply, is_zero, vanishes, where

_MOST_FACTORS = 100  # below this, NumPy and Python raise to a whole power by multiplying


class Pair(NamedTuple):
    re: Real
    im: Real


def _choose(condition: Real, z: Pair, w: Pair) -> Pair:
    return Pair(where(condition, z.re, w.re), where(condition, z.im, w.im))


def _constant(like: Pair, re: float, im: float = 0.0) -> Pair:
    return Pair(like.re.like(re), like.re.like(im))


def _is_origin(z: Pair) -> Real:
    return z.re.equals(0) & z.im.equals(0)


def _times_i(z: Pair) -> Pair:
    return Pair(-z.im, z.re)


def _over_i(z: Pair) -> Pair:
    return Pair(z.im, -z.re)


def _scaled(z: Pair, factor: float) -> Pair:
    return Pair(z.re * factor, z.im * factor)


def multiply(z: Pair, w: Pair) -> Pair:
    return Pair(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def _divide(z: Pair, w: Pair) -> Pair:
    """Smith's method, which squares nothing and so does not overflow early."""
    if is_zero(w.im.value):
        scale, ratio = 1 / w.re, w.im * apply("copysign", 1, w.re)
        return Pair((z.re + z.im * ratio) * scale, (z.im - z.re * ratio) * scale)
    is_steep = abs(w.re) < abs(w.im)
    large, small = where(is_steep, w.im, w.re), where(is_steep, w.re, w.im)
    ratio = where(large.equals(0), abs(small), small / large)
    scale = 1 / (large + small * ratio)
    cos, sin = where(is_steep, ratio, 1), where(is_steep, 1, ratio)
    return Pair((z.re * cos + z.im * sin) * scale, (z.im * cos - z.re * sin) * scale)


def _sqrt(z: Pair) -> Pair:
    size, limits = apply("maximum", abs(z.re), abs(z.im)), z.re.limits
    is_large, is_small = size > float(limits.max) / 4, size < float(limits.tiny) * 4
    lift = 2.0 ** (limits.nmant + 2)
    scale = where(is_large, 0.25, where(is_small, size.like(lift**2), 1))
    x, y = abs(z.re) * scale, abs(z.im) * scale
    root = apply("sqrt", (x + apply("hypot", x, y)) * 0.5)
    root = root * where(is_large, 2, where(is_small, size.like(1 / lift), 1))
    other = where(root.equals(0), 0, abs(z.im) / (root * 2))
    is_endless = apply("isinf", z.im)
    root, other = where(is_endless, math.inf, root), where(is_endless, math.inf, other)
    is_left = z.re < 0
    return Pair(where(is_left, other, root), apply("copysign", where(is_left, root, other), z.im))


def _weighted(weight: Real, size: Real, rest: Real) -> Real:
    """`weight * size * rest`, where a weight of 0 stays 0 even if the size has overflowed."""
    return where(weight.equals(0), weight * apply("copysign", 1, size), weight * size * rest)


def _overflows_exp(x: Real) -> Real:
    return x > math.log(x.limits.max) - 1


def _exp(z: Pair) -> Pair:
    cos, sin = apply("cos", z.im), apply("sin", z.im)
    if vanishes(z.re.value):
        return Pair(cos * (1 + z.re), sin * (1 + z.re))
    # A part of the result may be finite where exp(x) is not, so that is taken in two halves.
    is_large = _overflows_exp(z.re)
    size = apply("exp", where(is_large, z.re * 0.5, z.re))
    rest = where(is_large, size, 1)
    return Pair(cos * size * rest, _weighted(sin, size, rest))


def _expm1(z: Pair) -> Pair:
    half = apply("sin", z.im * 0.5)
    re = apply("expm1", z.re) * apply("cos", z.im) - 2 * half * half
    return Pair(re, apply("exp", z.re) * apply("sin", z.im))


def _log(z: Pair) -> Pair:
    size = apply("hypot", *z)
    large, small = (apply(name, abs(z.re), abs(z.im)) for name in ("maximum", "minimum"))
    near_one = 0.5 * apply("log1p", (large - 1) * (large + 1) + small * small)
    re = where((size > 0.71) & (size < 1.73), near_one, apply("log", size))
    return Pair(re, apply("arctan2", z.im, z.re))


def _hyperbolic(x: Real) -> tuple[Real, Real, Real]:
    """cosh and sinh from one exponential, and a factor that both lack if they would overflow."""
    if vanishes(x.value):
        return 1 + x, x, x.like(1)
    is_large = _overflows_exp(abs(x))
    excess = apply("expm1", where(is_large, abs(x) * 0.5, abs(x)))
    size = excess + 1
    inverse = 1 / size
    sinh = 0.5 * (excess + where(is_large, 1, excess * inverse))
    return 0.5 * (size + inverse), apply("copysign", sinh, x), where(is_large, size, 1)


def _cos(z: Pair) -> Pair:
    (cosh, sinh, rest), cos, sin = _hyperbolic(z.im), apply("cos", z.re), apply("sin", z.re)
    return Pair(cos * cosh * rest, -_weighted(sin, sinh, rest))


def _sin(z: Pair) -> Pair:
    (cosh, sinh, rest), cos, sin = _hyperbolic(z.im), apply("cos", z.re), apply("sin", z.re)
    return Pair(_weighted(sin, cosh, rest), cos * sinh * rest)


def _cosh(z: Pair) -> Pair:
    (cosh, sinh, rest), cos, sin = _hyperbolic(z.re), apply("cos", z.im), apply("sin", z.im)
    return Pair(cos * cosh * rest, _weighted(sin, sinh, rest))


def _sinh(z: Pair) -> Pair:
    (cosh, sinh, rest), cos, sin = _hyperbolic(z.re), apply("cos", z.im), apply("sin", z.im)
    return Pair(cos * sinh * rest, _weighted(sin, cosh, rest))


def _tanh(z: Pair) -> Pair:
    (cosh, sinh, _), cos, sin = _hyperbolic(z.re), apply("cos", z.im), apply("sin", z.im)
    size = sinh * sinh + cos * cos
    far = Pair(apply("copysign", 1, z.re), 4 * sin * cos * apply("exp", -2 * abs(z.re)))
    return _choose(abs(z.re) > 22, far, Pair(sinh * cosh / size, sin * cos / size))


def _sech2(z: Pair) -> Pair:
    x = where(_overflows_exp(abs(z.re)), math.log(z.re.limits.max) - 1, z.re)
    sech = _divide(_constant(z, 1), _cosh(Pair(x, z.im)))
    return multiply(sech, sech)


def _roots_beside_one(z: Pair) -> tuple[Pair, Pair]:
    return _sqrt(Pair(1 - z.re, -z.im)), _sqrt(Pair(1 + z.re, z.im))


def _arcsin(z: Pair) -> Pair:
    u, v = _roots_beside_one(z)
    re = apply("arctan2", z.re, u.re * v.re - u.im * v.im)
    return Pair(re, apply("arcsinh", u.re * v.im - u.im * v.re))


def _arccos(z: Pair) -> Pair:
    u, v = _roots_beside_one(z)
    return Pair(2 * apply("arctan2", u.re, v.re), apply("arcsinh", v.re * u.im - v.im * u.re))


def _arccosh(z: Pair) -> Pair:
    u, v = _sqrt(Pair(z.re - 1, z.im)), _sqrt(Pair(z.re + 1, z.im))
    return Pair(apply("arcsinh", u.re * v.re + u.im * v.im), 2 * apply("arctan2", u.im, v.re))


def _arctanh(z: Pair) -> Pair:
    x, y = abs(z.re), z.im
    gap = apply("hypot", 1 - x, y)
    ratio = 4 * (x / gap) / gap
    re = where(apply("isinf", ratio), 0.5 * apply("log", 2 / gap), 0.25 * apply("log1p", ratio))
    im = 0.5 * apply("arctan2", 2 * y, (1 - x) * (1 + x) - y * y)
    return Pair(apply("copysign", re, z.re), where(gap.equals(0), y, im))


def _whole_power(z: Pair, count: int) -> Pair:
    if count < 0:
        return _divide(_constant(z, 1), _whole_power(z, -count))
    if count <= 3:
        return z if count == 1 else multiply(z, _whole_power(z, count - 1))
    total = _constant(z, 1)
    for bit in range(count.bit_length()):
        total, z = multiply(total, z) if count >> bit & 1 else total, multiply(z, z)
    return total


def _varying_whole_power(z: Pair, count: Real) -> Pair:
    total, rest, factor = _constant(z, 1), abs(count), z
    for _ in range(_MOST_FACTORS.bit_length()):
        half = apply("floor", rest * 0.5)
        total = _choose(rest > 2 * half, multiply(total, factor), total)
        rest, factor = half, multiply(factor, factor)
    total = _choose(count < 0, _divide(_constant(z, 1), total), total)
    for few in (1, 2, 3):  # where no factor of 1 changes the signs of zeros
        total = _choose(count.equals(few), _whole_power(z, few), total)
    return total


def _power(z: Pair, w: Pair) -> Pair:
    known = w.re.value.const
    if known and is_zero(w.im.value) and abs(known) < _MOST_FACTORS and known % 1 == 0:
        found = _whole_power(z, int(known))
    else:
        is_whole = w.im.equals(0) & apply("floor", w.re).equals(w.re) & (abs(w.re) < _MOST_FACTORS)
        found = _exp(multiply(w, _log(z)))
        if is_whole.value.const is not False:
            found = _choose(is_whole, _varying_whole_power(z, w.re), found)
    at_origin = where(w.re > 0, w.re.like(0), math.nan)
    found = _choose(_is_origin(z), Pair(at_origin, at_origin), found)
    return _choose(_is_origin(w), _constant(z, 1), found)


def _each(name: str) -> Callable[..., Pair]:
    return lambda *pairs: Pair(*(apply(name, *parts) for parts in zip(*pairs, strict=True)))


FORMULAS: dict[str, Callable[..., Any]] = {
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "complex": Pair,
    "conjugate": lambda z: Pair(z.re, -z.im),
    "absolute": lambda z: apply("hypot", *z),
    "equal": lambda z, w: z.re.equals(w.re) & z.im.equals(w.im),
    "not_equal": lambda z, w: apply("not_equal", z.re, w.re) | apply("not_equal", z.im, w.im),
    "isnan": lambda z: apply("isnan", z.re) | apply("isnan", z.im),
    "isinf": lambda z: apply("isinf", z.re) | apply("isinf", z.im),
    "isfinite": lambda z: apply("isfinite", z.re) & apply("isfinite", z.im),
    "where": _choose,
    "stop_gradient": lambda z: z,
    "rint": _each("rint"),
    "negative": _each("negative"),
    "add": lambda z, w: Pair(z.re + w.re, z.im + w.im),
    "subtract": lambda z, w: Pair(z.re - w.re, z.im - w.im),
    "multiply": multiply,
    "mulz": lambda z, w: _choose(_is_origin(z), _constant(z, 0), multiply(z, w)),
    "square": lambda z: multiply(z, z),
    "divide": _divide,
    "power": _power,
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: _exp(_scaled(z, math.log(2))),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _scaled(_log(z), 1 / math.log(2)),
    "log10": lambda z: _scaled(_log(z), 1 / math.log(10)),
    "log1p": lambda z: _log(Pair(z.re + 1, z.im)),
    "sin": _sin,
    "cos": _cos,
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sech2": _sech2,
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": lambda z: _over_i(_arctanh(_times_i(z))),
    "arcsinh": lambda z: _over_i(_arcsin(_times_i(z))),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
}
