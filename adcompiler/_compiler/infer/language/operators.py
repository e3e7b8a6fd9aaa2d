"""Python's operators, sent to numbers, arrays, containers or a class's methods."""

import enum
import operator
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.boundary.kinds import is_plain_class
from adcompiler._compiler.infer.context import (
    MOST_UNROLLED,
    Context,
    Dead,
)
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    iteration,
    objects,
    strings,
)
from adcompiler._compiler.infer.language.constants import fold
from adcompiler._compiler.infer.language.containers import is_a, known, members
from adcompiler._compiler.infer.language.regions import branch
from adcompiler._compiler.infer.numeric import (
    arithmetic,
    arrays,
    conversion,
    indexing,
    integers,
    scalar_indexing,
)
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Boxed,
    Choice,
    Column,
    Either,
    Handle,
    Keys,
    Maybe,
    Num,
    Range,
    Record,
    Ref,
    Row,
    Span,
    Static,
    Text,
    Tup,
    Unread,
    describe,
    has_typed_methods,
    is_emulated,
    is_foreign,
    literal,
    python_number,
)
from adcompiler._compiler.ir.nodes import BOOL, FALSE, ONE, TRUE, ZERO, Value, const
from adcompiler._compiler.ir.templates import Template, infix, syntax
from adcompiler._library.engine import StandIn

# The stem of each operator's special method, by the name of NumPy's function.
STEMS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "power": "pow",
    "matmul": "matmul",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
UNARY_STEMS = {"negative": "neg", "positive": "pos", "invert": "invert", "absolute": "abs"}
_LARGEST_EXPONENT = 1023  # of a float
_EQUALS = PARENT.attribute("__eq__")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def for_each_option(cx: Context, choice: Choice, test: Callable[[Abstract], Value]) -> Value:
    holds = FALSE
    for k, option in enumerate(choice.options):
        holds = cx.b.map("where", cx.b.map("equal", choice.which, const(k)), test(option), holds)
    return holds


def _no_truth(cx: Context) -> Callable[[Abstract], Abstract]:
    return lambda x: cx.refuse(f"the truth of {describe(cx.force(x))} has no native form")


def _truth_form(x: Template) -> Template:
    return syntax("(not not {})", x)


def truth(cx: Context, x: Abstract) -> Value:
    if isinstance(maybe := cx.loaded(x), Maybe) and maybe.optional:
        site, cx.site = cx.site, (*cx.site, "truth")
        found: Any = branch(
            cx, maybe.present, lambda: Num(truth(cx, maybe.value)), lambda: Num(FALSE)
        )
        cx.site = site
        return found.value  # type: ignore[no-any-return]
    x = cx.admit(x)
    if is_foreign(x) or isinstance(getattr(x, "obj", None), enum.Enum | enum.EnumType):
        return truth(cx, constants.typed_or_evaluated(cx, _no_truth(cx), _truth_form, x))
    if isinstance(x, Choice):
        return for_each_option(cx, x, lambda option: truth(cx, option))
    if isinstance(x, Num | Arr):
        for dim in x.value.shape:
            arithmetic.require_equal(cx, dim, const(1))
        return arithmetic.truth_of(cx, cx.b.row(x.value, [ZERO] * len(x.value.shape)))
    if isinstance(x, Static):
        return const(bool(x.obj), BOOL)
    for name in ("__bool__", "__len__"):
        if method := objects.special(cx, x, name):
            return truth(cx, cx.call(method, (), {}))
    if isinstance(x, Tup | Range | Column | Span) or is_a(x, list) or is_a(x, dict):
        return integers.compare(cx.b, "not_equal", iteration.sequence(cx, x).length, ZERO)
    if isinstance(x, Text) or getattr(x, "sources", None):
        cx.refuse(f"the truth of {describe(x)} has no native form")
    return TRUE


def unary(cx: Context, name: str, x: Abstract) -> Abstract:
    if method := objects.special(cx, x, f"__{UNARY_STEMS[name]}__"):
        return cx.call(method, (), {})
    if not isinstance(x, Num | Arr):
        cx.refuse(f"{name} of {describe(x)} has no native form")
    if name == "positive" and x.value.dtype != BOOL:
        if isinstance(x, Arr):
            return Arr(cx.b.copy(x.value), x.ordered)
        return Num(x.value, x.python, x.loose) if x.zero_d else x
    return arithmetic.elementwise(cx, name, [x], by_operator=True)


def binary(cx: Context, name: str, left: Abstract, right: Abstract) -> Abstract:
    if isinstance(left, Num | Arr) and isinstance(right, Num | Arr):
        return _huge_integer(name, left, right) or _binary(cx, name, left, right)

    def typed(_: Abstract, left: Abstract, right: Abstract) -> Abstract:
        return _binary(cx, name, cx.force(left), cx.force(right))

    left, right = (
        cx.call(Static(set), [x], {}) if isinstance(x, Keys) else x for x in (left, right)
    )
    function = Static(getattr(operator, f"__{STEMS[name]}__"))
    return constants.typed_or_evaluated(cx, typed, constants.call_form(), function, left, right)


def _huge_integer(name: str, *operands: Abstract) -> Static | None:
    """A constant past 64 bits, such as `10**23`, which typed code can only use as a float."""
    numbers = [x.value.const for x in operands if getattr(x, "python", None) is TRUE]  # type: ignore[attr-defined]
    if name in ("power", "multiply", "left_shift") and list(map(type, numbers)) == [int, int]:
        if 0 <= numbers[1] <= _LARGEST_EXPONENT or name == "multiply":
            result = getattr(operator, STEMS[name])(*numbers)
            return Static(result) if abs(result) >= 2**63 else None
    return None


def _as_float(name: str, x: Abstract, other: Abstract) -> Abstract:
    is_huge = (
        isinstance(x, Static) and type(x.obj) is int and x.obj.bit_length() < _LARGEST_EXPONENT
    )
    is_arithmetic = STEMS[name] not in _MIRRORED  # a comparison is exact
    is_float = containers.is_float(other) and not getattr(other, "loose", False)
    return literal(float(x.obj)) if is_huge and is_arithmetic and is_float else x  # type: ignore[attr-defined]


def _binary(cx: Context, name: str, left: Abstract, right: Abstract) -> Abstract:
    left, right = _as_float(name, left, right), _as_float(name, right, left)
    if isinstance(left, Num | Arr) or isinstance(right, Num | Arr):
        left, right = containers.as_number(cx, left), containers.as_number(cx, right)
    numbers = [isinstance(x, Num | Arr) for x in (left, right)]
    if (overloaded := _overloaded(cx, name, left, right)) is not None:
        return overloaded
    if all(numbers) or (any(numbers) and _converts(cx, name, left, right)):
        operands = [conversion.numeric(cx, x) for x in (left, right)]
        if name == "matmul":
            return arithmetic.matmul(cx, *operands)
        return arithmetic.elementwise(cx, name, operands, by_operator=True)
    if (
        isinstance(left, Text)
        or isinstance(right, Text)
        or isinstance(getattr(left, "obj", 0), str)
    ):
        if name in ("add", "remainder") and not isinstance(left, Choice):
            return strings.combine(cx, STEMS[name], left, right)
    sequences = [isinstance(x, Tup | Column) or is_a(x, list) for x in (left, right)]
    if name == "add" and all(sequences):
        return _concatenated(cx, left, right)
    if name == "multiply" and any(sequences):
        return _repeated(cx, *((left, right) if sequences[0] else (right, left)))
    if name == "bitwise_or" and is_a(left, dict) and is_a(right, dict):
        merged = {**cx.contents(left).entries, **cx.contents(right).entries}  # type: ignore[arg-type]
        return containers.new_dict(cx, merged)
    if name in ("equal", "not_equal"):
        same = equal(cx, left, right)
        return python_number(same if name == "equal" else cx.b.negate(same))
    is_alike = (
        all(isinstance(x, Tup) for x in (left, right)) or is_a(left, list) and is_a(right, list)
    )
    if STEMS[name] in _MIRRORED and is_alike:
        return _in_order(cx, name, members(cx, left), members(cx, right))
    return fold(cx, getattr(operator, f"__{STEMS[name]}__"), left, right)


def _in_order(cx: Context, name: str, left: Sequence[Any], right: Sequence[Any]) -> Abstract:
    """Compares two tuples, by the first pair of items that differ."""
    if not (left and right):
        return binary(cx, name, literal(len(left)), literal(len(right)))
    site, first, second = cx.site, cx.loaded(left[0]), cx.loaded(right[0])
    if any(isinstance(x, Arr | Record | Ref | Either) for x in (first, second)):
        if cx.b.block is cx.inputs.top:
            cx.refuse(f"tuples that hold {describe(first)} are compared")
        raise Dead("tuples tie as far as an item whose identity would matter")

    def later() -> Abstract:
        cx.site = (*site, "later")
        return _in_order(cx, name, left[1:], right[1:])

    def decided() -> Abstract:
        return python_number(truth(cx, binary(cx, name, first, second)))

    return branch(cx, _same_items(cx, first, second), later, decided)


def _same_items(cx: Context, first: Abstract, second: Abstract) -> Value:
    """In a container, NaN equals itself if it is the same object, which typed code cannot tell."""
    pair = [cx.force(first), cx.force(second)]
    if all(isinstance(x, Num) and x.value.is_float for x in pair):
        are_numbers = [cx.b.map("equal", x.value, x.value) for x in pair]  # type: ignore[attr-defined]
        cx.check(cx.b.map("bitwise_or", *are_numbers), "NaN is compared inside a container")
    return equal(cx, *pair)


def _converts(cx: Context, name: str, left: Abstract, right: Abstract) -> bool:
    """Whether NumPy takes the other operand, a sequence, as an array too."""
    number, other = (left, right) if isinstance(left, Num | Arr) else (right, left)
    is_numpys = isinstance(number, Arr) or (number.python is FALSE and name != "multiply")  # type: ignore[attr-defined]
    return is_numpys and (isinstance(other, Tup | Column | Range) or is_a(other, list))


def _is_numpys(x: Abstract) -> bool:
    """If so, its operators take any number or sequence, before that one is asked."""
    return isinstance(x, Arr) or (isinstance(x, Num) and x.python is not TRUE)


def _turns_down_ufuncs(cx: Context, x: Any) -> bool:
    member = objects.class_member(cx, x.cls, "__array_ufunc__")
    return member is not None and member.obj is None


def _overloaded(cx: Context, name: str, left: Any, right: Any) -> Abstract | None:
    if not (objects.is_instance(left) or objects.is_instance(right)):
        return None
    stem = STEMS[name]
    tries = [(left, f"__{stem}__", right), (right, f"__{_MIRRORED.get(stem, 'r' + stem)}__", left)]
    if objects.is_instance(left) and objects.is_instance(right):
        if right.cls.obj is not left.cls.obj and issubclass(right.cls.obj, left.cls.obj):
            cx.refuse("an operator joins a class and its subclass")
    elif _is_numpys(left) and not isinstance(right, Tup) and not has_typed_methods(right):
        if _turns_down_ufuncs(cx, right):
            pass
        elif isinstance(left, Arr) and not issubclass(right.cls.obj, np.ndarray):
            return binary(cx, name, left, conversion.numeric(cx, right))
        if isinstance(left, Num) and issubclass(right.cls.obj, float | list):
            return binary(cx, name, left, conversion.numeric(cx, right))
    for owner, method_name, other in tries:
        if method := objects.special(cx, owner, method_name):
            result = cx.force(cx.call(method, [other], {}))
            if getattr(result, "obj", None) is not NotImplemented:
                return result
    if name == "not_equal" and isinstance(left, Ref | Record):
        if not any(objects.special(cx, x, "__ne__") for x in (left, right)):
            return python_number(cx.b.negate(truth(cx, binary(cx, "equal", left, right))))
    if name == "equal" and _is_left_to_identity(left, right):
        are_objects = all(isinstance(x, Ref | Record) for x in (left, right))
        return python_number(identical(cx, left, right) if are_objects else FALSE)
    if not isinstance(left, Tup) and not isinstance(right, Tup):
        cx.refuse(f"{describe(left)} and {describe(right)} have no native {name}")
    return None


def _is_left_to_identity(*pair: Abstract) -> bool:
    """Whether `==` has no compiled method to try, once those with source have declined."""

    def is_plain(x: Abstract) -> bool:
        if isinstance(x, Ref | Record):
            is_ours = is_emulated(x) or has_typed_methods(x) or issubclass(x.cls.obj, StandIn)
            return (
                is_plain_class(x.cls.obj) and x.cls.obj is not types.SimpleNamespace and not is_ours
            )
        if isinstance(x, Num):
            return x.python is TRUE
        return isinstance(x, Static) and (x.obj is None or type(x.obj) is str)

    return all(map(is_plain, pair))


def _concatenated(cx: Context, left: Any, right: Any) -> Abstract:
    are_lists = [x.cls.obj is list for x in (left, right)]
    if are_lists[0] != are_lists[1]:
        raise Dead("a list is added to a tuple")
    if not are_lists[0]:
        return Tup((*members(cx, left), *members(cx, right)))
    result = containers.new_list(cx)
    for part in (left, right):
        containers.extend(cx, result, part)
    return result


def _repeated(cx: Context, items: Any, count: Abstract) -> Abstract:
    times, parts = containers.integer(cx, count), members(cx, items)
    if items.cls.obj is not list:
        return Tup(tuple(parts * cx.known_integer(times, "the length of a tuple")))
    if times.const is not None and times.const <= MOST_UNROLLED:
        return containers.new_list(cx, parts * times.const)
    result = containers.new_list(cx)
    everything = Range((literal(0), count, literal(1)))
    cx.iterate(everything, lambda _: containers.extend(cx, result, Tup(tuple(parts))))
    return result


def equal(cx: Context, left: Abstract, right: Abstract) -> Value:
    left, right = cx.force(left), cx.force(right)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice):
            return for_each_option(cx, one, partial(equal, cx, other))
    if isinstance(left, Num) and isinstance(right, Num):
        return truth(cx, binary(cx, "equal", left, right))
    if isinstance(left, Tup) and isinstance(right, Tup) or is_a(left, list) and is_a(right, list):
        mine, theirs = members(cx, left), members(cx, right)
        same = const(len(mine) == len(theirs), BOOL)
        for pair in zip(mine, theirs, strict=True) if same is TRUE else ():
            same = cx.b.map("bitwise_and", same, _same_items(cx, *pair))
        return same
    if is_a(left, dict) and is_a(right, dict):
        own, others = (cx.contents(x).entries for x in (left, right))  # type: ignore[arg-type]
        same = const(own.keys() == others.keys(), BOOL)
        for key in own if same is TRUE else ():
            same = cx.b.map("bitwise_and", same, _same_items(cx, own[key], others[key]))
        return same
    if _are_unlike(left, right):
        return FALSE
    if all(isinstance(x, Ref | Record) and _is_left_to_identity(x) for x in (left, right)):

        def asked() -> Abstract:
            return python_number(truth(cx, binary(cx, "equal", left, right)))

        is_same = identical(cx, left, right)  # which a container asks before it asks `__eq__`
        return truth(cx, branch(cx, is_same, lambda: literal(True), asked))
    if isinstance(left, Static) and isinstance(right, Static):
        if all(type(x.obj) is str or x.obj is None for x in (left, right)):
            return const(left.obj == right.obj, BOOL)
        if all(_is_compared_by_identity(cx, x) for x in (left, right)):
            return identical(cx, left, right)
    return truth(cx, fold(cx, operator.eq, left, right))


def _are_unlike(*pair: Abstract) -> bool:
    """Whether they are of two of Python's own kinds, which are never equal."""

    def kind(x: Abstract) -> type | None:
        if isinstance(x, Static):
            return type(x.obj) if type(x.obj) in (str, type(None)) else None
        if isinstance(x, Num):
            return float if x.python is TRUE else np.generic
        is_own = isinstance(x, Tup) or is_a(x, list) or is_a(x, dict)
        return (tuple if isinstance(x, Tup) else x.cls.obj) if is_own else None  # type: ignore[attr-defined]

    kinds = set(map(kind, pair))
    is_broadcast = np.generic in kinds and not kinds.isdisjoint({float, tuple, list})
    return len(kinds) == 2 and None not in kinds and not is_broadcast


def _is_compared_by_identity(cx: Context, x: Static) -> bool:
    if isinstance(x.obj, enum.Enum) and x.path is not None:
        cx.guards.same_type(cx.guards.step(cx.inputs.class_of(x.path).path, _EQUALS))  # type: ignore[arg-type]
    return type(x.obj).__eq__ is object.__eq__


def identical(cx: Context, left: Abstract, right: Abstract) -> Value:
    left, right = (cx.inputs.load(x.path) if isinstance(x, Unread) else x for x in (left, right))
    if left is NONE or right is NONE:
        other = right if left is NONE else left
        if isinstance(other, Maybe) and other.optional:
            return cx.b.negate(other.present)
        return const(cx.admit(other) is NONE, BOOL)
    left, right = cx.admit(left), cx.admit(right)
    if is_foreign(left) or is_foreign(right):
        paths = [x.path for x in (left, right) if isinstance(x, Static | Ref | Boxed) and x.path]
        if len(paths) == 2:
            return const(cx.guards.fact(infix("is", paths[0].var, paths[1].var)), BOOL)
    left, right = cx.force(left), cx.force(right)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice):
            return for_each_option(cx, one, partial(identical, cx, other))
    if isinstance(left, Static) and isinstance(right, Static):
        if not (type(left.obj) in (str, bytes) and type(left.obj) is type(right.obj)):
            if left.path and right.path and isinstance(left.obj, type | types.FunctionType):
                cx.guards.fact(infix("is", left.path.var, right.path.var))  # twins share a name
            return const(known(cx, left, "") is known(cx, right, ""), BOOL)
    elif isinstance(left, Row) and isinstance(right, Row) and left.graph is right.graph:
        if left.graph in cx.inputs.differentiated_graphs:
            cx.refuse("`is` is applied to a copy of a differentiated argument")
        return equal(cx, *left.items, *right.items) if left.table is right.table else FALSE
    elif isinstance(left, Handle) and isinstance(right, Handle):
        return equal(cx, *left.items, *right.items) if left.pool == right.pool else FALSE
    elif {type(left), type(right)} == {Handle, Ref}:
        if not any(getattr(x, "frozen", False) for x in (left, right)):
            return FALSE
    elif isinstance(left, Ref) and isinstance(right, Ref):
        if left is not right and (left.frozen or right.frozen):
            cx.refuse("`is` is applied to the argument of a nested derivative")
        if left.path and right.path:
            return const(cx.guards.fact(infix("is", left.path.var, right.path.var)), BOOL)
        return const(left is right, BOOL)
    elif isinstance(left, Static) or isinstance(right, Static):
        return FALSE
    elif any(isinstance(x, Num) for x in (left, right)) and any(
        isinstance(x, Arr | Tup | Ref) for x in (left, right)
    ):
        return FALSE
    elif (
        isinstance(left, Num)
        and isinstance(right, Num)
        and BOOL in (left.value.dtype, right.value.dtype)
    ):
        if left.value.dtype != right.value.dtype:
            return FALSE
        if TRUE in (left.python, right.python) or not (left.zero_d or right.zero_d):
            is_alike = cx.b.map("equal", left.python, right.python)  # NumPy has two bools as well
            return cx.b.map("bitwise_and", is_alike, cx.b.map("equal", left.value, right.value))
    if all(isinstance(x, Ref | Record) for x in (left, right)):
        cx.heap.admit([left, right])
    cx.refuse(f"`is` on {describe(left)} has no native form")


def in_place(cx: Context, name: str, target: Abstract, other: Abstract) -> Abstract:
    """`target op= other`, and what the target's name then refers to."""
    if isinstance(target, Arr):
        other = conversion.plain_array(cx, other)  # whose reflected operator NumPy does not call
        result: Any = binary(cx, name, target, other)
        if _is_deferred_to(other):
            return result  # type: ignore[no-any-return]
        update(cx, indexing.Selection(target.value, [], [], 0), target, result, name, other)
        return target
    if isinstance(target, Num) and target.zero_d:
        memory, changed = scalar_indexing.memory_of(cx, target), binary(cx, name, target, other)
        if not isinstance(changed, Num):
            raise Dead("the shapes do not match")
        whole = indexing.Selection(memory.value, [], [], 0)
        update(cx, whole, memory, arrays.viewed(cx, changed, [ONE]), "", other)
        return target
    if is_a(target, list) and name == "add":
        containers.extend(cx, target, other)
        return target
    if name == "bitwise_or" and is_a(target, dict):
        containers.call_method(cx, target, "update", other)
        return target
    if method := objects.special(cx, target, f"__i{STEMS[name]}__"):
        return cx.call(method, [other], {})
    if is_a(target, list) and name != "multiply":
        return binary(cx, name, target, other)
    if not (isinstance(target, Num | Tup | Text | Choice) or objects.is_instance(target)):
        held = target.path.obj if is_foreign(target) else getattr(target, "obj", None)  # type: ignore[attr-defined]
        if not (isinstance(held, str) or purity.is_value(held)):
            cx.refuse(f"{describe(target)} is changed in place")
    return binary(cx, name, target, other)


def _is_deferred_to(other: Abstract) -> bool:
    """Whether `array op= other` makes a new object, as it does for a sparse matrix."""
    cls = other.cls.obj if isinstance(other, Ref | Record) else None
    return getattr(cls, "__array_priority__", 0) > 0 and not hasattr(cls, "__array_ufunc__")


def update(
    cx: Context, chosen: indexing.Selection, old: Any, result: Any, name: str, other: Any
) -> None:
    """Stores `result`, which is `old op other`, where `old` was just read."""
    dtype = chosen.view.dtype
    if isinstance(old, Arr):
        if not np.can_cast(result.value.dtype, dtype, "same_kind"):
            raise Dead("the result of an in-place operation does not fit its dtype")
        if len(result.value.shape) != len(old.value.shape):
            raise Dead("the shapes do not match")
    adds = name in ("add", "subtract") and result.value.dtype == dtype and dtype.kind in "fc"
    if adds and not chosen.batch:
        # Adding in place leaves the backward pass nothing to clear.
        change = arithmetic.converted(cx, conversion.numeric(cx, other), dtype)
        change = change if name == "add" else cx.b.map("negative", change)
        return indexing.write(cx, chosen, Arr(change) if change.shape else Num(change), add=True)
    indexing.write(cx, chosen, result)
