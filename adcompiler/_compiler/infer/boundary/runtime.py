"""The functions that guards and generated wrappers call by name."""

import collections
import functools
import importlib
import itertools
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from adcompiler import _containers
from adcompiler._compiler.infer.boundary import columns
from adcompiler._compiler.infer.boundary.evaluation import compiled, evaluated, imported
from adcompiler._compiler.infer.boundary.parameters import Parameters
from adcompiler._compiler.infer.boundary.rebuilding import Rebuilder
from adcompiler._errors import pass_on_interruption
from adcompiler._library import registry
from adcompiler._source.frames import called_at

module = importlib.import_module
rule_of = registry.lookup
ABSENT = NotImplemented
_MOST_KEPT = 512
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def layout(array: Any) -> tuple[Any, ...] | None:
    """An array's dtype, whether it is dense, and its shape."""
    if type(array) is not np.ndarray or not array.flags.aligned:
        return None
    return array.dtype.str, array.flags.c_contiguous, array.shape


def fits(array: Any, expected: tuple[Any, ...]) -> bool:
    """Whether code for the layout `expected`, where None is any length from 2 up, can take it."""
    found = layout(array)
    if found is None or found[0] != expected[0] or found[1] < expected[1]:
        return False
    return len(found[2]) == len(expected[2]) and all(
        length > 1 if wanted is None else length == wanted
        for length, wanted in zip(found[2], expected[2], strict=True)
    )


def member(cls: type, name: str, after: type | None = None) -> Any:
    """What a class or its bases define under a name, before any descriptor is applied."""
    bases = cls.__mro__
    for base in bases[bases.index(after) + 1 :] if after else bases:
        if name in base.__dict__:
            return base.__dict__[name]
    return ABSENT


@functools.lru_cache(256)
def slots_of(cls: type) -> tuple[str, ...]:
    members = (item for base in cls.__mro__[::-1] for item in base.__dict__.items())
    slots = (name for name, value in members if type(value).__name__ == "member_descriptor")
    return tuple(name for name in slots if name != "__dict__")  # which a SimpleNamespace has


def fields(instance: Any) -> dict[str, Any]:
    """An object's own attributes, in its dictionary or its slots."""
    own = getattr(instance, "__dict__", {})
    slots = slots_of(type(instance))  # type: ignore[arg-type]
    if not slots:
        return own
    return {**own, **{name: getattr(instance, name) for name in slots if hasattr(instance, name)}}


def build(cls: type, attributes: dict[str, Any]) -> Any:
    """An instance, made without running `__init__`."""
    instance: Any = cls.__new__(cls) if cls is SimpleNamespace else object.__new__(cls)  # type: ignore[call-overload]
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


def with_data(matrix: Any, data: np.ndarray) -> Any:
    """A sparse matrix of the same class, with a copy of the pattern."""
    return _containers.map_values(lambda _: data, matrix)


def item_type(items: Sequence[Any]) -> type | None:
    """The type of the items, if they all have the same."""
    kinds = set(map(type, items))
    return kinds.pop() if len(kinds) == 1 else None


def distinct(*objects: Any) -> bool:
    return len(set(map(id, objects))) == len(objects)


def separate(written: Sequence[np.ndarray], read: Sequence[np.ndarray]) -> bool:
    """Whether each written array can be written, and shares memory with no other."""
    pairs = itertools.chain(itertools.combinations(written, 2), itertools.product(written, read))
    return all(map(_takes_writes, written)) and not any(itertools.starmap(_overlap, pairs))


def _takes_writes(array: np.ndarray) -> bool:
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return False
        reach += stride * (length - 1)
    return array.flags.writeable


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return np.may_share_memory(first, second, 1000)  # type: ignore[call-arg,arg-type]


def differs(old: Any, new: Any) -> bool:
    """Whether storing `new` over `old` would show."""
    if type(old) is not type(new):
        return True
    if isinstance(old, tuple):
        return len(old) != len(new) or any(map(differs, old, new))
    if isinstance(old, complex | np.complexfloating):
        return differs(old.real, new.real) or differs(old.imag, new.imag)
    if isinstance(old, int | float | str | np.generic):
        return bool(old != new and (old == old or new == new)) or (not old and str(old) != str(new))
    return old is not new


def write_changes(target: np.ndarray, new: np.ndarray, old: np.ndarray) -> None:
    """Stores the elements of `new` whose bits are not those of `old`."""
    if old.dtype.kind == "c":
        write_changes(target.real, new.real, old.real)
        return write_changes(target.imag, new.imag, old.imag)
    bits = _UNSIGNED[old.itemsize]
    np.copyto(target, new, where=new.view(bits) != old.view(bits))


def library_name(obj: Any) -> str | None:
    """The name of an object that a library has one of, such as a distribution or `np.r_`."""
    home = type(obj).__module__
    if home.startswith("scipy.stats"):
        name = str(getattr(obj, "name", type(obj).__name__.removesuffix("_gen")))
        return f"stats.{name}" if getattr(sys.modules["scipy.stats"], name, None) is obj else None
    return next(
        (name for name in ("r_", "c_", "s_", "mgrid", "ogrid") if getattr(np, name) is obj), None
    )


def shared_distribution(obj: Any) -> Any:
    """The one of `scipy.stats` that a frozen distribution holds a copy of, or None."""
    if not type(obj).__module__.startswith("scipy.stats") or not hasattr(obj, "badvalue"):
        return None
    shared: Any = getattr(sys.modules["scipy.stats"], obj.name, None)
    is_copy = type(shared) is type(obj) and (obj.a, obj.b, obj.shapes) == (
        shared.a,
        shared.b,
        shared.shapes,
    )
    return shared if is_copy and obj.badvalue != obj.badvalue else None


def rule_kind(target: Any) -> str:
    return type(registry.lookup(target)).__name__


def address(generator: np.random.Generator) -> int:
    return generator.bit_generator.ctypes.bit_generator.value  # type: ignore[no-any-return]


def output(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Prints or logs. An Invocation has its own, which waits until the run has succeeded."""
    function(*args, **kwargs)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    is_numpys = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_numpys else generator.getstate()


class Draws:
    """The random generators of one run, and the states that they can be put back to.

    It also keeps the objects, such as factorisations, for which typed code holds tickets.
    """

    def __init__(self, given: Sequence[Any] = ()) -> None:
        self.given = given
        self.made: dict[int, Any] = {}
        self.marks: list[list[tuple[Any, Any]]] = []
        self.kept: collections.deque[Any] = collections.deque(maxlen=_MOST_KEPT)
        self.passed: set[int] = set()
        self.final: list[tuple[Any, Any]] | None = None

    def hold(self, number: int, generator: Any) -> int:
        self.made[number] = generator
        return address(generator) if isinstance(generator, np.random.Generator) else 0

    def keep(self, make: Callable[..., Any], /, *args: Any) -> int:
        self.kept.append(made := make(*args))
        return made.ticket  # type: ignore[no-any-return]

    def states(self) -> list[tuple[Any, Any]]:
        return [(g, _state(g)) for g in (*self.given, *self.made.values())]

    @staticmethod
    def restore(states: Sequence[tuple[Any, Any]]) -> None:
        for generator, state in states:
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            elif isinstance(generator, np.random.RandomState):
                generator.set_state(state)
            else:
                generator.setstate(state)

    def mark(self) -> int:
        self.marks.append(self.states())
        return len(self.marks) - 1

    def rewind(self, mark: int) -> None:
        """The first time for a mark is the forward pass, which is there already."""
        if mark in self.passed:
            self.final = self.final or self.states()
            self.restore(self.marks[mark])
        self.passed.add(mark)

    def finish(self) -> None:
        self.restore(self.final or ())


def from_pairs(pairs: np.ndarray) -> Any:
    """The complex numbers whose parts lie along the last axis of a dense array."""
    return pairs.view(np.promote_types(pairs.dtype, np.complex64))[..., 0].copy()[()]


def as_pairs(results: Any, positions: tuple[int, ...]) -> Any:
    """The opposite, for some of a callback's results."""
    items = list(results) if type(results) is tuple else [results]
    for position in positions:
        z = np.asarray(items[position])
        z = z.astype(np.promote_types(z.dtype, np.complex64), copy=False)
        items[position] = z[..., None].view(z.real.dtype)
    return tuple(items)


class Operand(NamedTuple):
    """Stands for one of a callback's operands, among the arguments of a library's function."""

    position: int
    convert: Any = None


def applied(function: Any, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """A function of the operands, which gives the result's one leaf or a tuple of them."""
    return functools.partial(_apply, function, args, kwargs)


def _apply(function: Any, args: Any, kwargs: dict[str, Any], *operands: Any) -> Any:
    named = {name: _substituted(value, operands) for name, value in kwargs.items()}
    result = function(*_substituted(args, operands), **named)
    if isinstance(result, tuple | list):
        return tuple(result) if len(result) > 1 else result[0]
    return result


def _substituted(x: Any, operands: Sequence[Any]) -> Any:
    if isinstance(x, Operand):
        return operands[x.position] if x.convert is None else x.convert(operands[x.position])
    return type(x)([_substituted(item, operands) for item in x]) if type(x) in (tuple, list) else x


NAMESPACE = {
    name: x
    for name, x in list(globals().items())
    if getattr(x, "__module__", 0) == __name__ and not name.startswith("_")
} | {
    "np": np,
    "module": module,
    "rule_of": rule_of,
    "pass_on_interruption": pass_on_interruption,
    "called_at": called_at,
}
NAMESPACE |= {
    "is_graph": _containers.is_graph,
    "evaluated": evaluated,
    "imported": imported,
    "compiled": compiled,
    "columns": columns,
    "Parameters": Parameters,
    "Rebuilder": Rebuilder,
}
