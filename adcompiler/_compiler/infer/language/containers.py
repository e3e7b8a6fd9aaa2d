"""Reads and builds tuples, lists and dicts."""

import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.guards import Path
from adcompiler._compiler.infer.boundary.kinds import is_key
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.context import (
    MOST_UNROLLED,
    Conflict,
    Context,
    Dead,
    Grows,
    Recipe,
    Structure,
)
from adcompiler._compiler.infer.language import elements
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.values import (
    DICT,
    LIST,
    PYTHON_TYPES,
    Abstract,
    Arr,
    Bound,
    Choice,
    Column,
    Fields,
    Growth,
    Handle,
    Num,
    Range,
    Record,
    Ref,
    Site,
    Slice,
    Span,
    Static,
    Text,
    Tup,
    describe,
    has_typed_methods,
    is_emulated,
    is_foreign,
    is_heap_list,
    is_long_list,
    literal,
    python_number,
)
from adcompiler._compiler.ir.failures import INT_OVERFLOW
from adcompiler._compiler.ir.nodes import BOOL, FALSE, I64, ONE, TRUE, ZERO, Value, const
from adcompiler._compiler.ir.templates import Literal, Name, Template, evaluate
from adcompiler._errors import Untypable
from adcompiler._library.python import emulated

_OUT_OF_RANGE = "an index is out of range"


def is_a(x: Abstract, cls: type) -> bool:
    return isinstance(x, Ref | Record) and x.cls.obj is cls


def new_dict(cx: Context, entries: dict[Any, Abstract]) -> Ref | Handle:
    if cx.site in cx.decisions.tables:
        table = new_table(cx, emulated.Dict)
        for key, value in entries.items():
            call_method(cx, table, "__setitem__", adopt(cx, key), value)
        return table
    ref = Ref(DICT, cx.b.block, cx.site)
    cx.state[ref] = Fields.of(entries)
    return cx.heap.placed(ref)


def new_table(cx: Context, cls: type) -> Ref | Handle:
    cx.may_use(Structure.EMULATED)
    table = Ref(Static(cls), cx.b.block, cx.site)
    cx.state[table] = Fields(())
    call_method(cx, table, "__init__")
    return cx.heap.placed(table)


def new_set(cx: Context, items: Abstract) -> Abstract:
    """A set of constants, unless it is known to change or to have computed keys."""
    site = cx.site
    if site in cx.decisions.tables:
        table = new_table(cx, emulated.Set)
        call_method(cx, table, "update", items)
        return table
    with computed_keys_at(cx, site):
        constants = set_of_constants(cx, set, items)
    cx.sets[constants] = site
    return constants


def set_of_constants(cx: Context, cls: type, items: Abstract) -> Static:
    """Python sizes the table by a set or a dict that it is given, and otherwise adds one by one."""
    maker, source = Static(cls), cx.loaded(items)
    if isinstance(getattr(source, "obj", None), set | frozenset):
        made, recipe = Static(cls(source.obj)), Recipe(Template.call, (maker, source))  # type: ignore[attr-defined]
    else:
        keys = tuple(key_of(cx, item) for item in members(cx, items))
        made, recipe = Static(cls(keys)), Recipe(Template.call, (maker, adopt(cx, keys)))
        if is_foreign(source) or is_emulated(source):
            return made
        if is_a(source, dict):
            recipe = Recipe(_from_keys, (*recipe.operands, DICT))
    cx.set_recipes[made] = recipe
    return made


def _from_keys(maker: Template, keys: Template, mapping: Template) -> Template:
    return maker.call(mapping.attribute("fromkeys").call(keys))


def call_method(cx: Context, owner: Abstract, name: str, *args: Abstract) -> Abstract:
    return cx.call(cx.attribute(owner, name), args, {})


@contextmanager
def computed_keys_at(cx: Context, site: Site | None) -> Iterator[None]:
    """If the keys inside turn out not to be constants, the container becomes a hash table."""
    try:
        yield
    except Untypable as error:
        if site is not None and not isinstance(error, Conflict):
            cx.make_table(site)
        raise


def key_in(cx: Context, mapping: Abstract, key: Abstract) -> Any:
    """As `key_of`, for a key that is about to be written."""
    is_own = isinstance(mapping, Ref) and mapping.path is None and is_computed_key(cx, key)
    with computed_keys_at(cx, mapping.site if is_own else None):  # type: ignore[attr-defined]
        return key_of(cx, key)


def is_computed_key(cx: Context, key: Abstract) -> bool:
    """Whether it is of a type that a hash table takes."""
    key = cx.loaded(key)
    if isinstance(key, Tup):
        return all(is_computed_key(cx, item) for item in key.items)
    return isinstance(key, Static | Choice) or (isinstance(key, Num) and not key.value.is_float)


def size_of(cx: Context, container: Ref | Handle) -> Any:
    """What has to stay the same while a loop goes over it."""
    if is_heap_list(container):
        return cx.heap.length(container)
    contents = cx.contents(container)
    if is_emulated(container):
        return contents.entries["_changes"].value
    if isinstance(contents, Fields):
        return contents.keys
    return len(contents.items) if isinstance(contents, Tup) else contents.value


def new_list(cx: Context, items: Sequence[Abstract] = ()) -> Ref | Handle:
    if cx.heap.wants(cx.site):
        handle = cx.heap.new_list(cx.site)
        for item in items:
            cx.heap.append(handle, item)
        return handle
    ref = Ref(LIST, cx.b.block, cx.site)
    start_list(cx, ref)
    for item in items:
        _append(cx, ref, item, cx.state[ref])
    return ref


def start_list(cx: Context, ref: Ref) -> None:
    if ref.site in cx.decisions.growing:
        ref.growth = Growth()
        cx.grown.append(ref)
    (cx.inputs.initials if ref.path else cx.state)[ref] = (
        python_number(ZERO) if ref.growth else Tup(())
    )


def move_to_buffers(cx: Context, ref: Ref) -> None:
    """Of a list that is known to grow, while typing is still in the block that made it."""
    items = cx.contents(ref).items
    start_list(cx, ref)
    for item in items:
        append(cx, ref, item)


def adopt(cx: Context, obj: Any) -> Abstract:
    """A value that was just computed from constants."""
    if type(obj) in (list, tuple):
        items = tuple(adopt(cx, item) for item in obj)
        return Tup(items) if type(obj) is tuple else new_list(cx, items)
    if type(obj) is dict:
        return new_dict(cx, {key: adopt(cx, value) for key, value in obj.items()})
    return cx.inputs.named(obj)


def known(cx: Context, x: Abstract, purpose: str) -> Any:
    """The Python object that a value is certain to equal."""
    x = cx.force(x)
    if isinstance(x, Static):
        if x.path is not None and hasattr(x.obj, "__code__"):
            cx.guards.fact(x.path.var)
        return x.obj
    if isinstance(x, Num) and not x.loose and not (x.value.is_float and x.value.const is None):
        number = x.value.const if x.value.is_float else cx.known_integer(x.value, purpose)
        dtype = x.value.dtype
        return (dtype.type if x.python is FALSE else PYTHON_TYPES.get(dtype, dtype.type))(number)
    if isinstance(x, Tup) or is_a(x, list):
        items = [known(cx, item, purpose) for item in members(cx, x)]
        return tuple(items) if isinstance(x, Tup) else items
    if isinstance(x, Text):
        items = [known(cx, item, purpose) for item in x.items]
        if all(type(item) in (str, int) for item in items):
            return evaluate(x.form.filled(lambda k: Literal(items[k])), {})
    if isinstance(x, Slice):
        return slice(*(known(cx, item, purpose) for item in x.items))
    cx.refuse(f"{purpose} is not known before the call")


def _known_or_advised(cx: Context, x: Abstract, purpose: str, advice: Advice) -> Any:
    x = cx.force(x)  # whose own obstacle has its own advice
    try:
        return known(cx, x, purpose)
    except Untypable as error:
        error.advise(error.obstacle.advice or advice)
        raise


def known_axis(cx: Context, x: Abstract) -> Any:
    return _known_or_advised(cx, x, "an axis", Advice.UNKNOWN_AXIS)


def key_of(cx: Context, x: Abstract) -> Any:
    key = _known_or_advised(cx, x, "a key", Advice.ODD_KEY)
    if isinstance(key, list | slice):
        cx.raise_(TypeError, "a key cannot be hashed")
    if not isinstance(key, str | int | float | tuple | bytes | enum.Enum | type | None):
        cx.refuse(f"a key is {describe(x)}", advice=Advice.ODD_KEY)
    return key


def as_number(cx: Context, x: Abstract) -> Abstract:
    """The value of a member of an `IntEnum`. Anything else stays as it is."""
    if isinstance(x, Static) and isinstance(x.obj, enum.IntEnum) and x.path is not None:
        return literal(cx.guards.fact(Name("int").call(x.path.var)))
    return x


def integer(cx: Context, x: Abstract) -> Value:
    """What `operator.index` gives."""
    x = as_number(cx, cx.force(x))
    if isinstance(x, Num) and x.loose:
        cx.conflict("an index or a size may be an int or a float")
    if not isinstance(x, Num) or (x.value.dtype == BOOL and x.python is not TRUE):
        cx.refuse(f"{describe(x)} is used as an integer")
    if x.value.is_float:
        raise Dead("a float is used as an integer")
    value = cx.b.cast(x.value, I64)
    if x.value.dtype == "u8":
        cx.check(cx.b.map("greater_equal", value, ZERO), INT_OVERFLOW)
    return value


def position(cx: Context, index: Value, length: Value) -> Value:
    """An index that may count from the end, as one that is checked and does not."""
    b = cx.b
    if None not in (index.const, length.const) and not -length.const <= index.const < length.const:
        cx.raise_(IndexError, _OUT_OF_RANGE)
    negative = integers.compare(b, "less", index, ZERO)
    if negative is not FALSE:
        index = b.map("where", negative, b.add(index, length), index)
        cx.require(integers.compare(b, "greater_equal", index, ZERO), IndexError, _OUT_OF_RANGE)
    cx.require(integers.compare(b, "less", index, length), IndexError, _OUT_OF_RANGE)
    return index


def members(cx: Context, x: Abstract) -> list[Abstract]:
    """The items of anything iterable whose length can be fixed."""
    x = cx.force(cx.known_items(cx.admit(x)))
    if isinstance(x, Tup):
        return list(x.items)
    if isinstance(x, Ref | Record) and x.cls.obj is list and not isinstance(x, Span | Handle):
        contents = cx.contents(x)
        if isinstance(contents, Tup):
            return list(contents.items)
    if type(x) is Range and None not in (ends := [integer(cx, k).const for k in x.items]):
        if len(numbers := range(*ends)) <= MOST_UNROLLED:
            return [python_number(const(k)) for k in numbers]
    count = _length(cx, x)
    if count is not None:
        if cx.known_integer(count, f"the length of {describe(x)}") > MOST_UNROLLED:
            cx.refuse(f"{describe(x)} is too long to be taken apart")
    gathered: list[Abstract] = []
    block = cx.b.block

    def gather(item: Abstract) -> None:
        if cx.b.block is not block:
            for loop in cx.loops_within(block):
                cx.unroll(loop, f"the length of {describe(x)}")
            cx.refuse(f"the length of {describe(x)} is not known before the call")
        gathered.append(item)

    cx.iterate(x, gather)
    return gathered


def _length(cx: Context, x: Abstract) -> Value | None:
    if isinstance(x, Arr | Column):
        return x.value.shape[0]
    if isinstance(x, Span):
        return integer(cx, x.items[1])
    if is_heap_list(x):
        return cx.heap.length(x)
    if is_emulated(x):
        return integer(cx, call_method(cx, x, "__len__"))
    return cx.contents(x).value if isinstance(x, Ref) and x.growth else None


# Lists of unknown length


def append(cx: Context, target: Abstract, item: Abstract) -> None:
    if is_heap_list(target):
        return cx.heap.append(target, item)
    if isinstance(target, Ref) and target.path is not None and not target.appended_only:
        untouched = target not in cx.inputs.initials
        if untouched and target.path not in cx.decisions.read_lists:
            target.appended_only, target.born = True, cx.inputs.top
            start_list(cx, target)
    if isinstance(target, Ref) and target.appended_only:
        contents = cx.force(cx.state.get(target) or cx.inputs.initial(target))
    else:
        contents = cx.contents(target)  # type: ignore[arg-type]
    cx.update(target, contents)
    _append(cx, target, item, contents)  # type: ignore[arg-type]


def extend(cx: Context, target: Abstract, items: Abstract) -> None:
    cx.site = (*cx.site, "extend")
    cx.iterate(items, lambda item: append(cx, target, item))


def _append(cx: Context, ref: Ref, item: Abstract, contents: Any) -> None:
    if isinstance(contents, Tup):
        cx.state[ref] = Tup((*contents.items, item))
        return
    length = cx.b.add(contents.value, ONE)
    elements.store_element(cx, ref, contents.value, item, length)
    cx.state[ref] = python_number(length)


def make_growing(cx: Context, ref: Abstract) -> None:
    """Starts again with this list held in buffers, if it is one that can be."""
    if isinstance(ref, Ref) and ref.path is None and ref.site not in cx.decisions.growing:
        if all(isinstance(item, Num | Handle) for item in members(cx, ref)):
            cx.decisions.growing[ref.site] = None
            raise Grows(ref)


def is_unread(cx: Context, x: Abstract) -> bool:
    """Whether it is a container of the caller's whose contents have not been needed as a whole."""
    return isinstance(x, Ref) and bool(x.path) and x not in cx.state and x not in cx.inputs.initials


def _key_expression(cx: Context, key: Abstract) -> Template | None:
    obj, key = key_of(cx, key), cx.force(key)
    if is_key(obj) or (type(obj) is float and abs(obj) < float("inf")):
        return Literal(obj)
    if isinstance(key, Static):
        return key.path.var if key.path else name_of(obj)
    return None


def outside_entry(cx: Context, table: Path, key: Abstract) -> Abstract | None:
    """Of a dictionary that typed code cannot change. None if that is not known."""
    expression = _key_expression(cx, key)
    return cx.inputs.entry(table, expression) if expression else None


def entry(cx: Context, mapping: Any, key: Abstract) -> Abstract | None:
    """In a table of the caller's, only the one item is guarded."""
    if is_unread(cx, mapping) and (expression := _key_expression(cx, key)):
        return cx.inputs.entry(mapping.path, expression)
    return cx.contents(mapping).entries.get(key_of(cx, key))  # type: ignore[no-any-return]


def is_float(x: Abstract) -> bool:
    return isinstance(x, Num | Arr) and x.value.is_float


def map_floats(
    cx: Context,
    x: Abstract,
    leaf: Callable[[Any], Abstract],
    others: Abstract | None = None,
    frozen: bool = False,
) -> Abstract:
    """A copy of a container, with `leaf` of each float and, if given, `others` for the rest."""
    x = cx.force(x)
    if is_float(x):
        return leaf(x)
    if isinstance(x, Column | Bound | Handle) or is_long_list(x) or is_emulated(x):
        cx.refuse(f"{describe(x)} cannot be taken apart here")
    if others and has_typed_methods(x):
        cx.refuse(f"{describe(x)} cannot be taken apart here")
    if isinstance(x, Tup | Fields):
        return replace(
            x, items=tuple(map_floats(cx, item, leaf, others, frozen) for item in x.items)
        )
    if not isinstance(x, Ref | Record):
        return others or x
    copy = Ref(x.cls, cx.b.block, cx.site, frozen=frozen)
    cx.state[copy] = map_floats(cx, cx.contents(x), leaf, others, frozen)
    return copy
