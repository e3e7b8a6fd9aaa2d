"""Python's operators, as rewritten code calls them."""

import operator
import re
from collections.abc import Callable, ItemsView, KeysView
from typing import Any

import numpy as np

from adcompiler._library import registry
from adcompiler._library.registry import Function
from adcompiler._source.origin import is_trusted
from adcompiler._tape import caches
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.dispatch import (
    CONTAINERS,
    by_rule,
    call,
    handles,
    python_method,
    update_copies,
)
from adcompiler._tape.calls.elementwise import REALS
from adcompiler._tape.calls.items import store_result
from adcompiler._tape.calls.masked_arrays import data_of
from adcompiler._tape.calls.reach import ATOMS, SCALARS, reaches_active
from adcompiler._tape.calls.watching import watch_members
from adcompiler._tape.language.access import get_item
from adcompiler._tape.language.iteration import iterate, pairs
from adcompiler._tape.recording import state
from adcompiler._tape.rewriting.transform import OPERATOR_NAMES
from adcompiler._tape.steps import announce_write, check_plain, record_conversion
from adcompiler._tape.switches import watched_sides

Binary = Callable[[Any, Any], Any]

_NUMBERS = SCALARS | {np.ndarray, int, bool} | {k for k in ATOMS if issubclass(k, np.generic)}
_COMPARED_AS_IS = _NUMBERS | ATOMS
_BUILT_IN: tuple[type, ...] = (*CONTAINERS, *ATOMS, float, complex)

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_UFUNCS |= {"truediv": np.divide, "pow": np.power, "mod": np.remainder, "matmul": np.matmul}

OPERATORS: dict[str, Function] = {}


def _numeric(plain: Function, *operands: Any) -> Any:
    rule = registry.lookup(plain)
    return plain(*operands) if rule is None else by_rule(rule, plain)(*operands)


def _defers_to_reflected(array: Any, other: Any) -> bool:
    """Whether NumPy's operator ends in the other operand's reflected method."""
    kind = type(other)
    if hasattr(kind, "__array_ufunc__"):
        return kind.__array_ufunc__ is None
    if _has_priority(other, array):
        return True
    is_array_like = hasattr(kind, "__array__") or hasattr(kind, "__len__")
    return isinstance(array, np.generic) and not is_array_like


def _has_priority(other: Any, array: Any) -> bool:
    return bool(getattr(other, "__array_priority__", -1e9) > array.__array_priority__)


def _takes_over_ufuncs(other: Any) -> bool:
    return not isinstance(other, np.ndarray) and bool(python_method(type(other), "__array_ufunc__"))


def _overloaded(plain: Binary, name: str, a: Any, b: Any) -> Any:
    left = python_method(type(a), f"__{name}__")
    right = None if type(a) is type(b) else python_method(type(b), f"__r{name}__")
    is_numpy = isinstance(a, np.ndarray | np.generic)
    attempts = [(left, a, b), (right, b, a)]
    if isinstance(b, type(a)) and right is not getattr(type(a), f"__r{name}__", None):
        attempts.reverse()
    elif not left and is_numpy and name in _UFUNCS and _takes_over_ufuncs(b):
        return call(_UFUNCS[name], a, b)
    elif right and not left and is_numpy and not _defers_to_reflected(a, b):
        attempts.pop()
    for method, first, second in attempts:
        if method and (result := call(method, first, second)) is not NotImplemented:
            return result
    if isinstance(a, str | bytes):
        if name == "mod" and isinstance(a, str) and type(b) is not dict and hasattr(b, "keys"):
            b = {key: get_item(b, key) for key in re.findall(r"%\(([^)]*)\)", a)} or b
        return opaque.call_formatter(plain, a, b) if name == "mod" else plain(a, b)
    if isinstance(a, KeysView | ItemsView) and isinstance(b, np.ndarray):
        return plain(a, iterate(b))
    if is_numpy or isinstance(b, np.ndarray | np.generic):
        is_repeat = any(isinstance(x, np.integer) for x in (a, b)) and name == "mul"
        return plain(a, b) if is_repeat and isinstance(a, list | tuple) else _numeric(plain, a, b)
    if isinstance(a, float | complex | int) and isinstance(b, float | complex | int):
        return _numeric(plain, a, b)
    if left or right or (isinstance(a, _BUILT_IN) and isinstance(b, _BUILT_IN)):
        return plain(a, b)
    return opaque.call_compiled(plain, a, b)


def _binary(plain: Binary, name: str) -> Binary:
    rule = registry.lookup(plain)
    numeric = plain if rule is None else by_rule(rule, plain)

    def apply(a: Any, b: Any) -> Any:
        if type(a) in _NUMBERS and type(b) in _NUMBERS:
            return plain(a, b) if type(a) is int is type(b) else numeric(a, b)
        return _overloaded(plain, name, a, b)

    return apply


def _with_fast_path(
    plain: Binary, general: Binary, partials: Callable[[float, float], tuple[float, float]]
) -> Binary:
    """Arithmetic on doubles records its partials at once, where only one tape needs them."""

    def apply(a: Any, b: Any) -> Any:
        if type(a) in REALS and type(b) in REALS and (tape := state.only):
            slots = tape.slots
            i, j = slots.get(id(a)), slots.get(id(b))
            if i is None and j is None:
                return plain(a, b)
            if b or plain is not operator.truediv:
                result = plain(a, b)
                slot = slots[id(result)] = len(tape.values)
                tape.values.append(result)
                da, db = partials(a, b)
                tape.steps.append((slot, i, da, j, db))
                return result
        return general(a, b)

    return apply


def _with_squares(power: Binary) -> Binary:
    """NumPy takes `a**2` as a square, whose partial is much cheaper than a power's."""
    square = by_rule(registry.lookup(np.square), np.square)  # type: ignore[arg-type]

    def apply(a: Any, b: Any) -> Any:
        if type(b) is int and b == 2 and type(a) is np.ndarray and a.dtype.kind == "f":
            return square(a)
        return power(a, b)

    return apply


def _in_place(plain: Binary, name: str, binary: Binary) -> Binary:
    def apply(a: Any, b: Any) -> Any:
        if type(a) in SCALARS or type(a) in ATOMS:
            return binary(a, b)
        if method := python_method(type(a), f"__i{name}__"):
            result = call(method, a, b)
            return binary(a, b) if result is NotImplemented else result
        if isinstance(a, np.ndarray):
            if not hasattr(type(b), "__array_ufunc__") and _has_priority(b, a):
                return binary(a, b)  # NumPy leaves the array as it is
            return _update_array(plain, binary, a, b)
        if not hasattr(type(a), f"__i{name}__"):
            return binary(a, b)
        if not isinstance(a, _BUILT_IN):
            return opaque.call_compiled(plain, a, b)
        if name == "or" and isinstance(a, dict):
            b = pairs(b)
        result = plain(a, iterate(b) if name == "add" else b)
        update_copies(a)
        return result

    return apply


def _update_array(plain: Binary, binary: Binary, array: np.ndarray, other: Any) -> Any:
    if not reaches_active(array, other) or not array.flags.writeable:
        announce_write(array)
        return plain(array, other)
    result = binary(_for_a_ufunc(array), _for_a_ufunc(data_of(other)))
    if not isinstance(result, np.ndarray | np.generic):
        return result
    store_result(array, result)
    return array


def _for_a_ufunc(x: Any) -> Any:
    """An update in place calls the ufunc, and none of the operators that a subclass overrides."""
    is_subclass = isinstance(x, np.ndarray) and type(x) is not np.ndarray
    return _base(x) if is_subclass and not python_method(type(x), "__array_ufunc__") else x


def _unary(plain: Function, name: str) -> Function:
    rule = registry.lookup(plain)
    numeric = plain if rule is None else by_rule(rule, plain)

    def apply(a: Any) -> Any:
        if type(a) not in _NUMBERS and (method := python_method(type(a), f"__{name}__")):
            return call(method, a)
        return numeric(a)

    return apply


_FAST_PARTIALS: dict[str, Callable[[float, float], tuple[float, float]]] = {
    "add": lambda a, b: (1.0, 1.0),
    "sub": lambda a, b: (1.0, -1.0),
    "mul": lambda a, b: (float(b), float(a)),
    "truediv": lambda a, b: (1 / float(b), -float(a) / float(b) / float(b)),
}


def _define(spelling: str) -> None:
    plain, name = getattr(operator, spelling), spelling.rstrip("_")
    if name in ("neg", "pos", "invert", "abs"):
        unary = OPERATORS[spelling] = _unary(plain, name)
        handles(plain, getattr(np.ndarray, f"__{name}__"))(unary)
        return
    binary = _binary(plain, name)
    if name == "pow":
        binary = _with_squares(binary)
    if name in _FAST_PARTIALS:
        binary = _with_fast_path(plain, binary, _FAST_PARTIALS[name])
    in_place = _in_place(getattr(operator, f"i{name}"), name, binary)
    OPERATORS[spelling], OPERATORS[f"i{name}"] = binary, in_place
    handles(plain)(binary)
    handles(getattr(operator, f"i{name}"))(in_place)
    # These are reached through `super()`, so they must not look for an overload again.
    handles(getattr(np.ndarray, f"__{name}__"))(lambda a, b: binary(_base(a), _base(b)))
    handles(getattr(np.ndarray, f"__r{name}__"))(lambda a, b: binary(_base(b), _base(a)))
    handles(getattr(np.ndarray, f"__i{name}__"))(lambda a, b: (in_place(_base(a), b), a)[1])


def _base(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        check_plain(value)
        return np.asarray(value)
    is_subclass = isinstance(value, float) and type(value) not in SCALARS
    return float.__float__(value) if is_subclass else value


for _spelling in (*OPERATOR_NAMES.values(), "abs"):
    _define(_spelling)


def _comparison(name: str, mirrored: str) -> Binary:
    """A user's class may answer a comparison with more than a truth value."""
    plain = getattr(operator, name)

    def apply(a: Any, b: Any) -> Any:
        if type(a) not in _COMPARED_AS_IS or type(b) not in _COMPARED_AS_IS:
            watch_members(a, b)
            attempts = [(name, a, b), (mirrored, b, a)]
            if type(a) is not type(b) and isinstance(b, type(a)):
                attempts.reverse()
            for spelling, first, second in attempts:
                method = python_method(type(first), f"__{spelling}__")
                if method and not is_trusted(filename := method.__code__.co_filename):
                    if filename == "<string>" or isinstance(a, np.ndarray):
                        break
                    if (result := call(method, first, second)) is not NotImplemented:
                        return result
                elif type(first) not in _NUMBERS:
                    break
        elif not state.only and (sides := watched_sides()):
            sides.note((a, b), plain(a, b))
        return plain(a, b)

    return apply


for _name, _mirrored in (("lt", "gt"), ("le", "ge"), ("eq", "eq"), ("ne", "ne")):
    OPERATORS[_name] = _comparison(_name, _mirrored)
    OPERATORS[_mirrored] = _comparison(_mirrored, _name)
    handles(getattr(operator, _name))(OPERATORS[_name])
    handles(getattr(operator, _mirrored))(OPERATORS[_mirrored])

handles(abs)(OPERATORS["abs"])


@handles(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return OPERATORS["pow"](base, exp) if mod is None else pow(base, exp, mod)


@handles(divmod)
def _divmod(a: Any, b: Any) -> Any:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return a // b, OPERATORS["mod"](a, b)
    return _overloaded(divmod, "divmod", a, b)


@handles(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if method := python_method(type(number), "__round__"):
        return call(method, number) if ndigits is None else call(method, number, ndigits)
    rounded = round(number, ndigits)
    if sides := watched_sides():
        sides.note(number, rounded)
    caches.note_rounding(number, ndigits, rounded)
    return rounded


def _conversion(kind: type, name: str) -> Function:
    def apply(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and (method := python_method(type(args[0]), name)):
            args = (call(method, args[0]),)
        rule = registry.lookup(kind)
        assert rule is not None
        return by_rule(rule, kind)(*args, **kwargs)

    return apply


@handles(float.__new__)
def _new_float(kind: type[float], value: Any = 0.0, /) -> float:
    plain = call(float, value)
    if kind is float:
        return plain
    made = float.__new__(kind, plain)
    record_conversion(plain, made)
    return made


handles(float)(_conversion(float, "__float__"))
handles(complex)(_conversion(complex, "__complex__"))
