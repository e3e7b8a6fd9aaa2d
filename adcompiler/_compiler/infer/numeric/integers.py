"""Arithmetic on 64-bit integer scalars that keeps track of their bounds."""

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.failures import INT_OVERFLOW
from adcompiler._compiler.ir.nodes import FALSE, ONE, TRUE, ZERO, Value, const

_SAFE = 2**62


def compare(b: Builder, name: str, first: Value, second: Value) -> Value:
    """A constant, where the bounds decide it."""
    if name in ("greater", "greater_equal"):
        decided = _decide(name.replace("greater", "less"), second, first)
    else:
        decided = _decide(name, first, second)
    return b.map(name, first, second) if decided is None else TRUE if decided else FALSE


def _decide(name: str, first: Value, second: Value) -> bool | None:
    if name in ("less", "less_equal"):
        if linear.at_most(first, second, gap=name == "less"):
            return True
        return False if linear.at_most(second, first, gap=name != "less") else None
    if first is second:
        return name == "equal"
    if linear.at_most(first, second, 1) or linear.at_most(second, first, 1):
        return name != "equal"
    return None


def larger(b: Builder, first: Value, second: Value) -> Value:
    if linear.at_most(second, first) or linear.at_most(first, second):
        return first if linear.at_most(second, first) else second
    result = b.hoisted("maximum", [first, second])
    result.low = second
    return result


def smaller(b: Builder, first: Value, second: Value) -> Value:
    if linear.at_most(second, first) or linear.at_most(first, second):
        return second if linear.at_most(second, first) else first
    result = b.hoisted("minimum", [first, second])
    result.high = second
    if linear.at_most(ZERO, first) and linear.at_most(ZERO, second):
        result.low = ZERO
    return result


def at_least_zero(b: Builder, value: Value) -> Value:
    return larger(b, value, ZERO)


def checked(b: Builder, name: str, first: Value, second: Value) -> Value:
    """A sum, difference or product, with a check that it fits in 64 bits."""
    sizes = linear.magnitude(first), linear.magnitude(second)
    bound = sizes[0] * sizes[1] if name == "multiply" and all(sizes) else sum(sizes)
    if bound > _SAFE:
        b.check(b.negate(b.map(f"{name}_overflows", first, second)), INT_OVERFLOW)
    result = b.map(name, first, second)
    if result.made_by("multiply") and result.terms is None:
        signed = not (linear.at_most(ZERO, first) and linear.at_most(ZERO, second))
        if not signed:
            result.low = const(min(_SAFE, _least(first) * _least(second)))
        if bound <= _SAFE:
            result.low, result.high = result.low or const(-bound), const(bound)
    return result


def _least(value: Value) -> int:
    return int(linear.least(linear.terms(value)))


def divided(b: Builder, name: str, first: Value, second: Value) -> Value:
    """`floor_divide` or `remainder`, by a divisor that is not zero."""
    form, divisor = linear.terms(first), second.const
    if divisor is not None and (first.const is not None or divisor == 1):
        return first if divisor == 1 and name != "remainder" else b.map(name, first, second)
    if divisor and all(weight % divisor == 0 for weight in form.values()):
        quotient = b.from_terms({symbol: weight // divisor for symbol, weight in form.items()})
        return ZERO if name == "remainder" else quotient
    result = b.hoisted(name, [first, second])
    if linear.at_most(ONE, second) and name == "remainder":
        result.low, result.high = ZERO, b.subtract(second, ONE)
    elif linear.at_most(ONE, second) and linear.at_most(ZERO, first):
        result.low, result.high = ZERO, first
    return result


def trips(b: Builder, start: Value, stop: Value, step: int) -> Value:
    """The length of a range."""
    span = b.subtract(stop, start) if step > 0 else b.subtract(start, stop)
    rounded_up = b.add(at_least_zero(b, span), const(abs(step) - 1))
    return divided(b, "floor_divide", rounded_up, const(abs(step)))
