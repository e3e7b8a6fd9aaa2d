"""What both engines know about library functions: one record for each, found by the function.

Writing a record
----------------
A module under `scipy/<sub>` is imported once the user has imported `scipy.<sub>`. No module here
imports an engine: what a rule needs from one is in `engine.py`. A second record for a function is
an error.

A function with Python source needs no record: it is differentiated through that source, NumPy's own
included. Compiled code with no record is refused. Otherwise take the first form that fits.

**A definition**, `@composite(f, ...)`, is plain NumPy, loops and writes included, which gives the
value too and which both engines differentiate. It takes `f`'s parameters under `f`'s names, and
must not call `f` on an active value.

**An element-wise function**, `elementwise(f, partial, ...)`, gives its partials: see `Elementwise`.
A complex partial is the holomorphic one.

**A kernel** runs as it is, and its record says how a gradient passes through it:

- `primitive(f, vjp, ...)`: one `vjp(g, y, *args, **kwargs)` for each leading argument, or None
  where the gradient is zero. `joint(f, vjp)` has one `vjp` that returns a tuple for them all.
  `f` may be a helper of your own, for a definition to call.
- `inert(f, ...)`: the result has no gradient (`argsort`, `floor`, `zeros_like`).
- `view(f, ...)`: the result always shares its argument's memory.
- `rearranges(f, ..., data=("a",))`: the result, or each in a tuple or list of them, holds elements
  of the leading arguments named in `data`, and zeros. Each is an array or nested lists of them, and
  `data="*"` means every positional argument. The gradient comes from calling `f` on integer arrays.
- `converts(f, ...)`: the result is the first argument again, as another type, dtype or shape.

Every form takes the fields of `Rule` as keywords, and `also=(...)` for other spellings of `f`, such
as its method. `declare(f, ...)` gives those fields alone, to a function that needs no rule.

Typed code
----------
The compiler takes the first of these that can be typed for the arguments at hand:

1. The IR's own operation, if the compiler has a handler for `f` or a kernel of that name. If the
   record `folds`, and the arguments are constants, `f` is called while the code is typed.
2. The record's `typed` form, such as loops. It is differentiated like a user's code but never run,
   so it may be slow as Python. `raise NotImplementedError` passes on to the next choice, and any
   other exception abandons the native run, so that `f` itself raises. `@typed(f, form=inert)`
   writes a record around one, and with no `form` the tape goes through `f`'s source.
3. For a ufunc whose results are element-wise or inert, or that has no record, its own inner loop.
4. The definition. NumPy's own source serves where there is no rule and no `result`.
5. A call back to `f`, with the tape's pullback, if the record declares a `result`.

Under `numpy`, `python`, `scipy/linalg` and `scipy/sparse`, a `typed` or `machine` form must hold
for complex arguments or pass them on. Elsewhere it gets them only if the record says
`takes_complex`.

Unlike the tape, typed code uses these for constants and integers too. A typed form must give a view
where `f` gives one, and a copy where `f` does.

`result` takes `f`'s arguments and makes something of the result's type, such as
`lambda a, n: (np.empty_like(a), np.empty(n, int))`; `results.py` has the common ones. It is typed
like a `typed` form, and only its dtypes and shapes are kept. They are checked at each call, so
where they depend on the values, declare the usual case. The result must be in new memory unless the
record has `may_alias`. Ufuncs and element-wise functions need no `result`.

A kernel whose record has a `machine` form needs no Python. Its `vjp` is typed and fused like a
user's code, and its transpose serves forward mode.

- `machine(y, *args)` computes the result, given zeros `y` of the declared type. It is typed but
  never differentiated, and may call C routines through `engine.run_gufunc` and `run_fortran`.
  With a keyword `used`, it is told which members of a tuple are needed.
- Where the record has a `typed` form too, that prepares the arguments and calls `f` itself.
- A typed `vjp` gives NaN for what it leaves to the tape's, such as a repeated eigenvalue.
  `declare(helper, typed=...)` gives one of its helpers another form for that.

Derivatives
-----------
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

What the tape does for every form:

- A rule is used only where an argument is active; otherwise `f` itself runs. So if `f` writes to an
  argument, other than `out`, say so with `writes=(0, "a")`.
- A keyword that the definition or the `vjp` does not name is refused by name, and so is an active
  value in an argument that has no `vjp`. `raise Refusal(reason, advice)` refuses anything else; the
  user's line is added. `_doubts.doubt(reason, advice)`, in a definition or a `vjp`, gives a
  `GradientWarning` at that line instead.
- `out=` never reaches a rule: the result is computed and then stored. A ufunc's `where=`, `dtype=`
  and `casting=` are handled too. Values that a `vjp` needs are copied before they are overwritten.
- `@special_case(f, ..., when=predicate)` adds to `f`'s record a definition that takes over where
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

import importlib.util
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from types import BuiltinMethodType, MethodType
from typing import Any, TypeVar, cast

from adcompiler._dataclasses import dataclass
from adcompiler._library.inner_loops import InnerLoop

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
_WRITTEN_FOR_COMPLEX = tuple(
    f"adcompiler._library.{name}" for name in ("numpy", "python", "scipy.linalg", "scipy.sparse")
)


@dataclass(frozen=True)
class Rule:
    """A function's record. Looked up by any of its spellings, it has that one as its `target`."""

    target: Any
    _: KW_ONLY
    spellings: tuple[Any, ...] = ()  # the main one first
    special_cases: tuple[tuple[Function, Function], ...] = ()  # a predicate, and a definition
    writes: tuple[int, str] | None = None  # the position and name of an argument that it changes
    folds: bool = False  # it is pure, and typed code calls it on constants alone
    typed: Function | None = None
    result: Function | None = None
    machine: Function | None = None
    takes_complex: bool = False  # its `typed` and `machine` forms hold for complex arguments
    may_alias: bool = False  # the result may share an argument's memory
    is_heavy: bool = False  # each call does so much that a loop of them loses nothing on the tape

    def holds_for_complex(self, form: Function) -> bool:
        """Of its `typed` or its `machine` form."""
        return self.takes_complex or str(form.__module__).startswith(_WRITTEN_FOR_COMPLEX)


@dataclass(frozen=True)
class Elementwise(Rule):
    """A map over elements, with one partial for each argument, or None where it is zero.

    A partial is a lambda of the arguments and the result. It is run on arrays, and its source is
    inlined into typed code, so it holds only operators, numbers, and calls of ufuncs and helpers.
    A helper may also assign, loop over constants or `series.steps`, call `series.refuse_where`,
    and test `np.iscomplexobj` or `series.is_integer`.

    The partials of a special function compute in double precision, get a real or integer argument
    as such even if the result is complex, and may raise `Refusal` if there are several.
    """

    name: str
    partials: tuple[Function | None, ...]
    is_special: bool = False
    loop: InnerLoop | None = None  # for a function that picks one result of a ufunc
    typed_if_complex: Function | None = None  # a typed form for calls with a complex argument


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
_typed_methods: dict[type, Any] = {}
_waiting: dict[str, str] = {}  # a module of rules, and the library that it waits for
_loading = threading.RLock()
_modules_seen = 0
# Grows whenever a user adds a rule. In a dict, so that guards can watch it.
generation = {"rules": 0}
user_targets: set[str] = set()  # the names of what those rules are for


def _key(target: Any) -> int:
    is_bound = type(target) is BuiltinMethodType or type(target) is MethodType
    return id(_bound.setdefault(target, target) if is_bound else target)


def register(rule: Rule, also: tuple[Any, ...] = ()) -> None:
    spellings = {_key(spelling): spelling for spelling in (rule.target, *also)}
    for key, spelling in spellings.items():
        if key in _rules:
            raise ValueError(f"{spelling!r} already has a record")
        _rules[key] = replace(rule, target=spelling, spellings=tuple(spellings.values()))


def override(rule: Rule) -> None:
    """A user's rule takes the place of any other, and the function still writes what it wrote."""
    known = _rules.get(_key(rule.target))
    _rules[_key(rule.target)] = replace(rule, writes=known.writes if known else None)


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
            except (AttributeError, ImportError, ValueError) as error:  # it has changed since
                message = f"some rules in {ready[0]} do not fit this version: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        _modules_seen = len(sys.modules)


def all_rules() -> list[Rule]:
    """Every rule. This imports the installed libraries that rules are waiting for."""
    for library in list(_waiting.values()):
        if importlib.util.find_spec(library):
            importlib.import_module(library)
    _load_waiting()
    return list(_rules.values())


def elementwise_named(name: str) -> Elementwise | None:
    if name not in _by_name:
        _load_waiting()
    return _by_name.get(name)


def _register_each(kind: type[Rule], targets: Any, *values: Any, **fields: Any) -> None:
    also = fields.pop("also", ())
    for target in {_key(target): target for target in targets}.values():
        register(kind(target, *values, **fields), also)


def _amend(target: Any, **fields: Any) -> None:
    _rules[_key(target)] = replace(_rules[_key(target)], **fields)


def elementwise(target: Any, *partials: Function | None, name: str = "", **fields: Any) -> None:
    name = name or target.__name__
    _register_each(Elementwise, [target], name, partials, **fields)
    _by_name[name] = cast(Elementwise, _rules[_key(target)])


def composite(*targets: Any, **fields: Any) -> Callable[[F], F]:
    def define(definition: F) -> F:
        _register_each(Composite, targets, definition, **fields)
        return definition

    return define


def structural(*targets: Any, **fields: Any) -> Callable[[F], F]:
    def define(definition: F) -> F:
        _register_each(Structural, targets, definition, **fields)
        return definition

    return define


def special_case(*targets: Any, when: Function) -> Callable[[F], F]:
    def define(definition: F) -> F:
        for target in targets:
            _amend(target, special_cases=(*_rules[_key(target)].special_cases, (when, definition)))
        return definition

    return define


def primitive(target: Any, *vjps: Function | None, **fields: Any) -> None:
    _register_each(Primitive, [target], vjps, **fields)


def joint(target: Any, vjp: Function, **fields: Any) -> None:
    primitive(target, vjp, is_joint=True, **fields)


def rearranges(*targets: Any, data: tuple[str, ...] | str = ("a",), **fields: Any) -> None:
    _register_each(Rearranges, targets, data, **fields)


def converts(*targets: Any, **fields: Any) -> None:
    _register_each(Converts, targets, **fields)


def view(*targets: Any, **fields: Any) -> None:
    _register_each(View, targets, **fields)


def inert(*targets: Any, **fields: Any) -> None:
    _register_each(Inert, targets, **fields)


def declare(*targets: Any, **fields: Any) -> None:
    """Adds to a record, or makes one that leaves the tape to go through the function's source."""
    for target in targets:
        if (known := _rules.get(_key(target))) is None:
            _register_each(Rule, [target], **fields)
        elif taken := [
            name for name in fields if getattr(known, name) not in (None, False, fields[name])
        ]:
            raise ValueError(f"the record of {target!r} already has {taken}")
        else:
            _amend(target, **fields)


def typed(*targets: Any, form: Function = declare, **fields: Any) -> Callable[[F], F]:
    def define(function: F) -> F:
        form(*targets, typed=function, **fields)
        return function

    return define


def gives_union(form: F) -> F:
    """Marks a typed form whose result has one of several types, depending on the values."""
    form.gives_union = True  # type: ignore[attr-defined]
    return form


def typed_methods_of(*classes: type) -> Callable[[F], F]:
    """Typed code looks up the methods and properties of these classes in the decorated one.

    The attributes of such an object are then ours too, so Python is never given one.
    """

    def define(methods: F) -> F:
        _typed_methods.update(dict.fromkeys(classes, methods))
        return methods

    return define


def typed_methods(cls: type) -> Any:
    lookup(cls)  # which loads the modules that are waiting
    return _typed_methods.get(cls)


def folded(function: F) -> F:
    """Marks a helper that works on ranks, axes and other options, and so needs no typing."""
    inert(function, folds=True)
    return function


def moves(
    *targets: Any,
    iterables: slice = slice(0),
    callbacks: tuple[int | str, ...] = (),
    takes_pairs: bool = False,
    **fields: Any,
) -> None:
    _register_each(Moves, targets, iterables, callbacks, takes_pairs, **fields)


def mutates(*targets: Any, argument: tuple[int, str] = (0, "a")) -> None:
    """Gives `writes` to records that exist."""
    for target in targets:
        _amend(target, writes=argument)
