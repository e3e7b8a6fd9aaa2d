"""What the compiler knows about library functions: one rule for each, found by the function.

Writing a rule
--------------
Every module in this folder is imported, and none may import SciPy. In `_libraries`, a module named
`scipy_<sub>.py` or `scipy_<sub>_<more>.py` waits until the user has imported `scipy.<sub>`, and
`python_<name>.py` waits for the module of that name.

A function with Python source needs no rule: it is differentiated through that source, NumPy's own
included. Compiled code with no rule is refused. Otherwise take the first kind that fits:

- `inert(f, ...)`: the result has no gradient (`argsort`, `floor`, `zeros_like`).
- `view(f, ...)`: the result always shares its argument's memory, which is all the compiler needs.
- `rearranges(f, ..., data=("a",))`: the result, or each in a tuple or list of them, holds elements
  of the leading arguments named in `data`, and zeros. Each is an array or nested lists of them, and
  `data="*"` means every positional argument. The gradient comes from calling `f` on integer arrays.
- `converts(f, ...)`: the result is the first argument again, as another type, dtype or shape.
- `elementwise(f, partial, ...)`: see `Elementwise`. A complex partial is the holomorphic one.
- `@composite(f, ...)`: a definition in plain NumPy, loops and writes included, that gives the value
  too. It takes `f`'s parameters under `f`'s names, and must not call `f` on an active value.
- `primitive(f, vjp, ...)`: one `vjp(g, y, *args, **kwargs)` for each leading argument, or None
  where the gradient is zero. `joint(f, vjp)` has one `vjp` that returns a tuple for them all.
  `f` may be a helper of your own, for a composite to call.

A `vjp` is plain NumPy over functions that have rules, so it can be differentiated again.

- Its parameters after `g, y` carry `f`'s names and defaults. A list given for an argument that has
  a `vjp` arrives as an array, and a Python number as it is.
- It must not write to `g`, `y` or an argument, but may return one or a view of one. The driver sums
  its result over broadcast axes, broadcasts it, casts it, and drops an unwanted imaginary part.
- Where `y` is a tuple so is `g`, with zeros for unused members and None for those that are not
  floats. With `marks_unused=True`, unused members are None too.
- `g` is dL/dRe + 1j*dL/dIm, so a linear map's `vjp` is its conjugate transpose.
- Multiply by `kernels.mulz(g, factor)` and `products.matmulz(g, matrix)`, so that a zero cotangent
  gives zero against inf and NaN. It must be linear in `g`, with no branch on `g`'s values: `jvp`
  differentiates it at `g = 0`. Floating-point warnings are off.
- With `needs_values=False`, `y` and the arguments that have a `vjp` arrive as zeros of the right
  shape and dtype, and nothing is kept alive or copied for them.

What the driver does for every kind:

- A rule is used only where an argument is active; otherwise `f` itself runs. So if `f` writes to an
  argument, other than `out`, say so with `mutates(f, ..., argument=(0, "a"))`.
- A keyword that the definition or the `vjp` does not name is refused by name, and so is an active
  value in an argument that has no `vjp`. `raise Refusal(reason, advice)` refuses anything else; the
  user's line is added. `_doubts.doubt(reason, advice)`, in a definition or a `vjp`, gives a
  `GradientWarning` at that line instead.
- `out=` never reaches a rule: the result is computed and then stored. A ufunc's `where=`, `dtype=`
  and `casting=` are handled too. Values that a `vjp` needs are copied before they are overwritten.
- `@special_case(f, ..., when=predicate)` gives a definition that takes over from `f`'s rule where
  `predicate(*args, **kwargs)` holds.

Targets. `np.ndarray.sum` is the method, with the array first, and serves NumPy's scalars too.
`np.add.reduce` and `scipy.stats.norm.logpdf` are those bound methods, with no `self`;
`np.ufunc.outer` is the method of any ufunc, which comes first. An operator on an object looks up
the function that its class holds, such as `csr_array.__matmul__`, and a property looks up its
`fget`; these get `self`. A sparse matrix is an object whose `.data` is active, so its rules are
composites that take it apart and call primitives on plain arrays. A class is a target like any
other, and so is its `__init__`.

`structural` and `moves` are for Python's own functions, which handle values without reading them.
`all_rules()` lists every rule.
"""

import importlib
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Rule:
    target: Any


@dataclass(frozen=True)
class Elementwise(Rule):
    """A map over elements, with one partial for each argument, or None where it is zero.

    A partial is a lambda of the arguments and the result. It is run on arrays, and its source is
    inlined into typed code, so it holds only operators, numbers and element-wise calls.
    """

    name: str
    partials: tuple[Function | None, ...]


@dataclass(frozen=True)
class Composite(Rule):
    """A function defined in plain Python over others, which the compiler differentiates."""

    definition: Function


@dataclass(frozen=True)
class Inert(Rule):
    """A function that writes no argument, keeps none, and whose result carries no gradient."""


@dataclass(frozen=True)
class Custom(Rule):
    """A user's pullback, and its forward half if it has one."""

    pullback: Function
    forward: Function | None = None


@dataclass(frozen=True)
class Primitive(Rule):
    """A function with a hand-written vjp for each leading argument, or a joint one for all."""

    vjps: tuple[Function | None, ...]
    is_joint: bool = False
    needs_values: bool = True
    marks_unused: bool = False


@dataclass(frozen=True)
class Rearranges(Rule):
    """A function that moves the elements of its `data` arguments and computes nothing."""

    data: tuple[str, ...] | str


@dataclass(frozen=True)
class Converts(Rule):
    """A function that gives its first argument's elements, in order, in another form."""


@dataclass(frozen=True)
class View(Rule):
    """A function whose result shares its argument's memory."""


@dataclass(frozen=True)
class Structural(Rule):
    """A definition that is always used, since a lazy iterator may yield active values later."""

    definition: Function


@dataclass(frozen=True)
class Moves(Rule):
    """A function that passes objects along. It loops over `iterables` and calls `callbacks`."""

    iterables: slice
    callbacks: tuple[int | str, ...]
    takes_pairs: bool  # its iterables are what `dict` takes


_rules: dict[int, Rule] = {}  # by id, since targets need not hash; a rule keeps its target alive
_by_name: dict[str, Elementwise] = {}
# Each access makes a new bound method, so one of them stands for all that equal it.
_bound: dict[Any, Any] = {}
_written: dict[int, tuple[int, str]] = {}
_special_cases: dict[int, list[tuple[Function, Function]]] = {}
_waiting: dict[str, str] = {}  # a module of rules, and the library that it waits for
_loading = threading.RLock()
_modules_seen = 0
# Grows whenever a user adds a rule. In a dict, so that guards can watch it.
generation = {"rules": 0}
user_targets: set[str] = set()  # the names of what those rules are for


def _key(target: Any) -> int:
    is_bound = type(target) is BuiltinMethodType or type(target) is MethodType
    return id(_bound.setdefault(target, target) if is_bound else target)


def register(rule: Rule) -> None:
    _rules[_key(rule.target)] = rule


def lookup(target: Any) -> Rule | None:
    if rule := _rules.get(id(target)):
        return rule
    if len(sys.modules) != _modules_seen:
        _load_waiting()
    if type(target) is BuiltinMethodType or type(target) is MethodType:
        try:
            target = _bound.get(target)
        except TypeError:  # a method made from a callable that does not hash
            return None
    return _rules.get(id(target))


def load_after(library: str, module: str) -> None:
    _waiting[module] = library


def _load_waiting() -> None:
    global _modules_seen
    if not hasattr(sys.modules["adcompiler"], "__version__"):
        return  # the package is still being imported, and the waiting modules need all of it
    with _loading:
        while ready := [module for module, library in _waiting.items() if library in sys.modules]:
            del _waiting[ready[0]]
            try:
                importlib.import_module(ready[0])
            except (AttributeError, ImportError) as error:  # a newer version has moved something
                message = f"some rules in {ready[0]} do not fit this version: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        _modules_seen = len(sys.modules)


def all_rules() -> list[Rule]:
    """Every rule. This imports the libraries that rules are waiting for."""
    for library in list(_waiting.values()):
        importlib.import_module(library)
    _load_waiting()
    return list(_rules.values())


def elementwise_named(name: str) -> Elementwise | None:
    return _by_name.get(name)


def written_argument(rule: Rule) -> tuple[int, str] | None:
    return _written.get(_key(rule.target))


def special_cases(rule: Rule) -> list[tuple[Function, Function]]:
    return _special_cases.get(_key(rule.target), [])


def elementwise(
    target: Any, *partials: Function | None, name: str = "", also: tuple[Any, ...] = ()
) -> None:
    """`also` lists other spellings of the same function, such as `math`'s and `operator`'s."""
    name = name or target.__name__
    _by_name[name] = Elementwise(target, name, partials)
    for spelling in (target, *also):
        register(Elementwise(spelling, name, partials))


def composite(*targets: Any) -> Callable[[F], F]:
    def define(definition: F) -> F:
        for target in targets:
            register(Composite(target, definition))
        return definition

    return define


def structural(*targets: Any) -> Callable[[F], F]:
    def define(definition: F) -> F:
        for target in targets:
            register(Structural(target, definition))
        return definition

    return define


def special_case(*targets: Any, when: Function) -> Callable[[F], F]:
    def define(definition: F) -> F:
        for target in targets:
            _special_cases.setdefault(_key(target), []).append((when, definition))
        return definition

    return define


def primitive(
    target: Any, *vjps: Function | None, also: tuple[Any, ...] = (), needs_values: bool = True
) -> None:
    for spelling in (target, *also):
        register(Primitive(spelling, vjps, False, needs_values))


def joint(
    target: Any, vjp: Function, also: tuple[Any, ...] = (), marks_unused: bool = False
) -> None:
    for spelling in (target, *also):
        register(Primitive(spelling, (vjp,), is_joint=True, marks_unused=marks_unused))


def rearranges(*targets: Any, data: tuple[str, ...] | str = ("a",)) -> None:
    for target in targets:
        register(Rearranges(target, data))


def converts(*targets: Any) -> None:
    for target in targets:
        register(Converts(target))


def view(*targets: Any) -> None:
    for target in targets:
        register(View(target))


def inert(*targets: Any) -> None:
    for target in targets:
        register(Inert(target))


def moves(
    *targets: Any,
    iterables: slice = slice(0),
    callbacks: tuple[int | str, ...] = (),
    takes_pairs: bool = False,
) -> None:
    for target in targets:
        register(Moves(target, iterables, callbacks, takes_pairs))


def mutates(*targets: Any, argument: tuple[int, str] = (0, "a")) -> None:
    """The functions, which need a rule as well, write to the argument at this position or name."""
    for target in targets:
        _written[_key(target)] = argument
