"""Abstract values: what is known about a Python object while the function is being typed."""

import itertools
from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeGuard

import numpy as np

from adcompiler._compiler.infer.boundary.guards import Path
from adcompiler._compiler.infer.phrases import is_special, member_phrase, with_article
from adcompiler._compiler.ir.nodes import BOOL, C128, F64, FALSE, I64, TRUE, Block, Value, const
from adcompiler._compiler.ir.templates import Template
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Obstacle
from adcompiler._library import registry
from adcompiler._library.python.emulated import Emulated

Site = tuple[Any, ...]  # a node of the source, after the calls that led to it
HELD = "%held"  # among the attributes of a subclass of a built-in class, that part of it
serials = itertools.count()


class Hole(Value):
    """In a template, a place for what a region passes on or a buffer holds."""

    __slots__ = ()


class Abstract:
    pass


@dataclass(frozen=True, eq=False)
class Static(Abstract):
    """An object that is known in full. With no path, it is ours or NumPy's and needs no guard."""

    obj: Any
    path: Path | None = None


@dataclass(frozen=True, eq=False)
class Num(Abstract):
    value: Value
    python: Value = FALSE  # whether it is Python's scalar and not NumPy's
    loose: bool = False  # held as a float, but may be an int
    zero_d: bool = False  # may be an array of no dimensions


@dataclass(frozen=True, eq=False)
class Arr(Abstract):
    value: Value
    ordered: bool = True  # NumPy is certain to keep its axes in C order


@dataclass(frozen=True, eq=False)
class Padded(Abstract):
    """An array whose lengths vary from trip to trip, in the corner of one that keeps its shape."""

    padded: Value
    lengths: tuple[Value, ...]
    spots: tuple[str, ...]  # for each axis, what is learnt if it turns out to need more room


@dataclass(frozen=True, eq=False)
class Compound(Abstract):
    """Immutable, and made of other values. Two can be merged if their tags are equal."""

    items: tuple[Abstract, ...]

    @property
    def tag(self) -> Any:
        return None


@dataclass(frozen=True, eq=False)
class Tup(Compound):
    cls: Static = Static(tuple)

    @property
    def tag(self) -> Any:
        return self.cls.obj


@dataclass(frozen=True, eq=False)
class Fields(Compound):
    """The contents of a dict or of an object."""

    keys: tuple[Any, ...] = ()

    @property
    def tag(self) -> Any:
        return self.keys

    @classmethod
    def of(cls, entries: dict[Any, Abstract]) -> "Fields":
        return cls(tuple(entries.values()), tuple(entries))

    @property
    def entries(self) -> dict[Any, Abstract]:
        return dict(zip(self.keys, self.items, strict=True))


class Variables(Fields):
    """Those that an outlined loop leaves, some of which may be unbound."""


@dataclass(frozen=True, eq=False)
class Record(Compound):
    """One of several lists, dicts or objects, none of which is changed again."""

    cls: Static
    origins: tuple[Abstract, ...] = field(default=(), kw_only=True)  # which it may be

    @property
    def tag(self) -> Any:
        return self.cls.obj


@dataclass(frozen=True, eq=False)
class Handle(Record):
    """A container in the heap, which can be changed. Its one item is its number in its pool."""

    pool: Any

    @property
    def tag(self) -> Any:
        return self.pool

    @property
    def number(self) -> Value:
        return self.items[0].value  # type: ignore[attr-defined,no-any-return]


@dataclass(frozen=True, eq=False)
class Gathered(Record):
    """A part of the caller's data that is read from columns. Its items say which part."""

    graph: Path


@dataclass(frozen=True, eq=False)
class Row(Gathered):
    """An object, by its position among those of its class."""

    table: Path

    @property
    def tag(self) -> Any:
        return self.table

    @property
    def number(self) -> Value:
        return self.items[0].value  # type: ignore[attr-defined,no-any-return]


@dataclass(frozen=True, eq=False)
class Span(Gathered):
    """A list or a tuple, by its start and its length among the items of all that are like it."""

    population: Path

    @property
    def tag(self) -> Any:
        return self.population


@dataclass(frozen=True, eq=False)
class Ragged(Compound):
    """Stands in a list's element for an array of any shape. It has its start, and its lengths."""

    dtype: np.dtype

    @property
    def tag(self) -> Any:
        return self.dtype


class Slice(Compound):
    pass


class Range(Compound):
    pass


class CheckpointedRange(Range):
    pass


class Thrown(Compound):
    """An exception that can only be shown or raised again: its class, and its arguments."""


class Bound(Compound):
    """A function, a Tup of its first arguments, and Fields of keyword arguments."""


class Method(Bound):
    """A function that was bound by looking it up on an instance."""


@dataclass(frozen=True, eq=False)
class Text(Compound):
    """A string that is made only if it is printed or leaves the program."""

    form: Template  # with a slot for each item

    @property
    def tag(self) -> Any:
        return self.form


@dataclass(eq=False)
class Scope:
    """Holds variables: a call's frame, a module's globals or a closure's cell."""

    born: Block | None
    path: Path | None = None


@dataclass(eq=False)
class Frame(Scope):
    function: Any = None  # the Static of the outermost function whose source this is in
    name: str = ""
    names: frozenset[str] = frozenset()
    global_names: frozenset[str] = frozenset()
    parent: "Frame | None" = None
    site: Site = ()
    node: Any = None  # of the function, if all of it is typed
    is_bookkeeping: bool = False  # typing may yet run the call, which is all of constants
    captured: bool = False  # its variables may be read after it returns
    loops: int = 0
    first_op: int = 0  # how many operations its block had when it was made
    class_name: str | None = None
    first_argument: Abstract | None = None
    on_yield: Callable[[Abstract], None] | None = None
    halted: Callable[[], Value] = lambda: FALSE  # whether a generator's consumer has stopped


@dataclass(frozen=True, eq=False)
class Closure(Compound):
    """A function defined while running.

    Its items are the Fields of its defaults, and then those of its attributes if they are known.
    """

    node: Any
    frame: Frame

    @property
    def tag(self) -> Any:
        return self.node, self.frame


@dataclass(eq=False)
class Growth:
    """The storage of a list whose length is not known: a buffer for each hole of the element."""

    element: Abstract | None = None
    buffers: list[Value] = field(default_factory=list)
    was_missed: bool = False  # an item was read before typing knew what it holds


@dataclass(eq=False)
class Ref(Abstract):
    """A list, dict or object. Its contents are in the state: a Tup, Fields, or a length."""

    cls: Static
    born: Block | None
    site: Site = ()
    path: Path | None = None
    frozen: bool = False
    has_moved: bool = False  # to the heap, so this is no longer it
    growth: Growth | None = None
    appended_only: bool = False  # its contents are what comes after the items that it had
    serial: int = field(default_factory=lambda: next(serials))  # tells which was made first


@dataclass(frozen=True, eq=False)
class Column(Abstract):
    """A long list or tuple of the caller's numbers, which is only read."""

    value: Value
    cls: Static
    python: Value


@dataclass(frozen=True, eq=False)
class Unread(Abstract):
    """A member of one of the caller's objects, about which nothing is assumed until it is used."""

    path: Path


@dataclass(eq=False)
class Lazy(Abstract):
    """Items by position. An iterator has the block that made it, and can be used once."""

    length: Value
    item: Callable[[Value], Abstract]
    unrolled: bool = False  # its positions must be constants
    born: Block | None = None
    used: bool = False
    origin: Site = ()  # of an iterator, the expression that made it
    sources: tuple[
        tuple[Ref | Handle, Any], ...
    ] = ()  # containers, each with the size that it must keep


@dataclass(eq=False)
class Flat(Lazy):
    """An array's `flat`."""

    array: Any = None


class Keys(Lazy):
    """Of a dict. They can be combined like a set."""


@dataclass(eq=False)
class Stream(Abstract):
    """A generator, which runs when it is given what to do with each item, and when to stop."""

    run: Callable[[Callable[[Abstract], None], Callable[[], Value]], None]
    born: Block
    used: bool = False
    catches: bool = False  # it has `try` or `with`, which must not be around its consumer's code
    origin: Site = ()
    definition: Any = None  # the node of its function, unless it is an expression
    in_steps: Callable[[], Abstract] | None = None  # makes a cursor of it


@dataclass(frozen=True, eq=False)
class Opaque(Abstract):
    """A random generator or a logger, which only callbacks touch."""

    cls: type
    expression: Template
    born: Block | None = None
    path: Path | None = None
    address: Value | None = None


@dataclass(frozen=True, eq=False)
class Intrinsic(Abstract):
    """A function of the context and of abstract values."""

    function: Callable[..., Abstract]


@dataclass(frozen=True, eq=False)
class Mark(Abstract):
    """Names the typed form of one of this package's own callables."""

    name: str


@dataclass(frozen=True, eq=False)
class Choice(Abstract):
    """One of several strings or members of an enum. An operation is typed for each."""

    options: tuple[Static, ...]
    which: Value


@dataclass(frozen=True, eq=False)
class Maybe(Abstract):
    """Where `present` is false, it is None if `optional`, and otherwise an unbound variable."""

    value: Abstract
    present: Value
    optional: bool


@dataclass(frozen=True, eq=False)
class Either(Abstract):
    """A tagged union of values of different types. An operation on it is typed for each."""

    options: tuple[Abstract, ...]
    which: Value


@dataclass(frozen=True, eq=False)
class Boxed(Abstract):
    """An object that stays in Python. Typed code passes it on, and only an escape can use it."""

    handle: Value  # finds it again while the program runs
    obstacle: Obstacle  # why it is not typed
    path: Path | None = None
    is_foreign: bool = False  # see the function of that name


@dataclass(frozen=True, eq=False)
class Mixed(Abstract):
    """Has no single type. That matters only if it is used."""

    reason: str
    loop: Site | None = None  # the loop whose first trip differs from the others
    is_cheap: bool = False  # as in an `Obstacle`
    merge: Site | None = None  # the branch or loop of the user's at which two types met
    advice: str = ""
    origins: tuple[Abstract, ...] = ()  # the containers that met, which the heap could hold


class Address(Abstract):
    """The `id` of an object that only typed code has. It can be passed on and formatted, unread."""


NONE, UNBOUND = Static(None), Static("unbound")
LIST, DICT = Static(list), Static(dict)
PYTHON_TYPES: dict[np.dtype, type] = {BOOL: bool, I64: int, F64: float, C128: complex}


def python_number(value: Value) -> Num:
    return Num(value, TRUE)


def literal(number: bool | int | float | complex) -> Num:
    return python_number(const(number, np.dtype(type(number))))


def wrap(value: Value, ordered: bool = True) -> Num | Arr:
    """What NumPy returns for a result of this shape."""
    return Arr(value, ordered or len(value.shape) < 2) if value.shape else Num(value)


def bind(function: Abstract, *args: Abstract, **kwargs: Abstract) -> Bound:
    return Bound((function, Tup(args), Fields.of(kwargs)))


def method_of(function: Abstract, instance: Abstract) -> Method:
    return Method(bind(function, instance).items)


def is_none(x: Abstract) -> bool:
    return x is NONE or (isinstance(x, Static) and x.obj is None)


def is_foreign(x: Abstract) -> bool:
    """Whether it is an object of the caller's that has no native form, but whose type is guarded.

    It can be an operand of bookkeeping, as a pattern or a set can.
    """
    return isinstance(x, Boxed) and x.is_foreign


def is_emulated(x: Abstract) -> bool:
    """Whether it is an object of ours that takes the place of a deque, a dict or a set."""
    return isinstance(x, Ref | Record) and issubclass(x.cls.obj, Emulated)


def is_heap_list(x: Abstract) -> TypeGuard[Handle]:
    return isinstance(x, Handle) and x.cls.obj is list


def is_long_list(x: Abstract) -> bool:
    """Whether it is a list that typed code has made, whose length is not known while typing."""
    return is_heap_list(x) or getattr(x, "growth", None) is not None


def class_of(x: Any) -> Static:
    """Of a container, as the program sees it."""
    return Static(x.cls.obj.emulates) if is_emulated(x) else x.cls  # type: ignore[no-any-return]


def has_typed_methods(x: Abstract) -> bool:
    """Whether it is an object, such as a sparse matrix, whose attributes are not Python's."""
    return isinstance(x, Ref | Record) and registry.typed_methods(x.cls.obj) is not None


def may_hold(x: Abstract, root: Value) -> bool:
    """Whether it may have an array in that memory, other than through the state."""
    match x:
        case Arr():
            return x.value.root is root
        case Compound():
            return any(may_hold(item, root) for item in x.items)
        case Maybe():
            return may_hold(x.value, root)
    return isinstance(x, Lazy | Stream | Either | Padded)


def is_supported(dtype: np.dtype) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fdFD")


def describe(x: Abstract) -> str:
    match x:
        case Num() | Arr():
            return x.value.type_name
        case Static():
            name = getattr(x.obj, "__name__", None) or type(x.obj).__name__
            return getattr(x.obj, "__qualname__", name) if name.startswith("__") else name
        case Tup() | Ref() | Record() | Column():
            return str(class_of(x).obj.__name__)
        case Opaque():
            return x.cls.__name__
    names = {
        Choice: "a string that a branch chooses",
        Boxed: "a Python object",
        Fields: "a dict or an object",
        Either: "a value whose type depends on the path",
        Lazy: "an iterator",
        Stream: "a generator",
        Text: "a formatted string",
        Thrown: "an exception that was caught",
        Variables: "the result of locals()",
        Padded: "an array whose length changes in a loop",
        Row: "an object in a long list",
        Gathered: "an object in a long list",
        Span: "a long list",
        Address: "the `id` of an object",
        Keys: "the keys of a dict",
        Bound: "a method",
        Closure: "a nested function",
        Intrinsic: "a method",
        Mark: "a derivative",
        Unread: "an object from outside the function",
        Maybe: "a value that may be None or unbound",
        Mixed: "a value whose type depends on the path",
        CheckpointedRange: "a range",
    }
    return names.get(type(x), with_article(type(x).__name__.lower()))


def describe_one(x: Abstract) -> str:
    """With an article, which `describe` leaves out where it gives the name of a type."""
    is_named = isinstance(x, Num | Arr | Static | Tup | Ref | Record | Column | Opaque)
    return with_article(describe(x)) if is_named else describe(x)


def describe_call(function: Abstract) -> str:
    """What the user wrote to call it: an operation, or a name without our underscore."""
    owner, _, name = describe(function).rpartition(".")
    if is_special(name):
        return member_phrase(owner.rpartition(".")[2], name)
    return describe(function).lstrip("_")
