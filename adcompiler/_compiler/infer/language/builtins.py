"""Python's built-in functions, and `math`."""

import dataclasses
import functools
import itertools
import math
import operator
import typing
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer.calls import callbacks
from adcompiler._compiler.infer.calls.table import handles, method, takes_foreign
from adcompiler._compiler.infer.context import Conflict, Context, Restart
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    elements,
    iteration,
    objects,
    operators,
    subscripts,
)
from adcompiler._compiler.infer.language.containers import known, members
from adcompiler._compiler.infer.numeric import (
    arithmetic,
    arrays,
    complex_numbers,
    conversion,
    integers,
)
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Closure,
    Column,
    Intrinsic,
    Lazy,
    Num,
    Range,
    Ref,
    Slice,
    Static,
    Stream,
    Tup,
    bind,
    describe,
    is_emulated,
    is_long_list,
    is_none,
    literal,
    python_number,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import (
    BOOL,
    F64,
    FALSE,
    FOREVER,
    I64,
    ONE,
    TRUE,
    ZERO,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import Name
from adcompiler._errors import Untypable
from adcompiler._library.numpy.iteration import vectorized
from adcompiler._library.python import cursors, iterables, numbers, ordering

_EMPTY = Tup(())
_ORDERED = str, bytes, int, bool, float
# What `math` raises where a finite argument has no finite result.
_MATH_ERRORS = {
    **dict.fromkeys("log log2 log10 log1p sqrt arcsin arccos arccosh arctanh".split(), ValueError),
    **dict.fromkeys("exp expm1 sinh cosh".split(), OverflowError),
}

for _name, _stem in operators.STEMS.items():
    handles(getattr(operator, f"__{_stem}__"))(
        lambda cx, a, b, name=_name: operators.binary(cx, name, a, b)
    )
for _name, _stem in operators.UNARY_STEMS.items():
    handles(getattr(operator, _stem), *[abs] * (_stem == "abs"))(
        lambda cx, a, name=_name: operators.unary(cx, name, a)
    )
handles(operator.getitem)(subscripts.get_item)
handles(operator.contains)(lambda cx, a, b: python_number(subscripts.contains(cx, a, b)))


@handles(operator.setitem)
def _setitem(cx: Context, owner: Abstract, index: Abstract, value: Abstract) -> Abstract:
    subscripts.set_item(cx, owner, index, value)
    return NONE


# Numbers


def _scalar(cx: Context, x: Abstract) -> Num:
    if not isinstance(x, Num) or x.value.is_complex:
        cx.refuse(f"{describe(x)} is used as a real number")
    return x


@handles(complex)
def _complex(cx: Context, real: Abstract = literal(0), imag: Abstract | None = None) -> Abstract:  # noqa: B008
    if imag is None and isinstance(real, Static):
        return operators.fold(cx, complex, real)
    if imag is None and (convert := objects.special(cx, real, "__complex__")):
        return cx.call(convert, (), {})
    if not isinstance(real, Num) or not isinstance(imag, Num | None):
        cx.refuse("complex has no native form for these arguments")
    return complex_numbers.joined(cx, real, imag)


@handles(float)
def _float(cx: Context, x: Abstract = literal(0.0)) -> Abstract:  # noqa: B008
    is_many = isinstance(x, Arr) and any(linear.at_most(const(2), dim) for dim in x.value.shape)
    if is_many or (isinstance(x, Tup | Ref) and not objects.is_instance(x)):
        cx.raise_(TypeError, f"{describe(x)} is used as a number")
    if convert := objects.special(cx, x, "__float__"):
        return cx.call(convert, (), {})
    return python_number(cx.b.cast(_scalar(cx, x).value, F64))


def _whole(rounding: str, cx: Context, x: Abstract = literal(0)) -> Abstract:  # noqa: B008
    value = _scalar(cx, x).value
    if value.is_float:
        return python_number(conversion.cast(cx, Num(cx.b.map(rounding, value)), I64))
    return arrays.as_python(cx, cx.b.cast(value, I64) if value.dtype == BOOL else value)


handles(int, math.trunc)(partial(_whole, "trunc"))
handles(math.floor)(partial(_whole, "floor"))
handles(math.ceil)(partial(_whole, "ceil"))
handles(operator.index)(lambda cx, x: python_number(containers.integer(cx, x)))
handles(bool)(lambda cx, x=NONE: python_number(operators.truth(cx, x)))
handles(pow)(lambda cx, base, exp: operators.binary(cx, "power", base, exp))


@handles(round)
def _round(cx: Context, number: Abstract, ndigits: Abstract = NONE) -> Abstract:
    if is_none(ndigits):
        return _whole("rint", cx, number)
    if _scalar(cx, number).python is FALSE:
        return cx.call(Static(np.round), [number, ndigits], {})
    if value := constants.of_pure_call(cx, Static(round), [number, ndigits], {}, lengths_only=True):
        return value
    flat: Any = dataclasses.replace(number, value=cx.b.map("stop_gradient", number.value))  # type: ignore[type-var,attr-defined]
    if flat.value.dtype == F64 and flat.python is TRUE and not flat.loose:
        digits = containers.integer(cx, ndigits)
        if (count := cx.inputs.present_value(linear.terms(digits))) is not None:
            if 0 <= count <= numbers.MOST_EXACT_DIGITS:
                scale = literal(float(10 ** cx.known_integer(digits, "a number of digits")))
                return cx.call(Static(numbers.rounded), [flat, scale], {})
    return callbacks.call_back(cx, "round", Name("round"), [flat, ndigits], {}, flat)


def math_function(name: str, cx: Context, *args: Abstract) -> Abstract:
    """`math` raises where NumPy gives NaN or inf."""
    operands: list[Any] = [_float(cx, x) for x in args]
    result = arithmetic.elementwise(cx, name, operands).value
    if result.is_float and name not in ("tanh", "arctan", "arctan2", "absolute", "copysign", "erf"):
        reason, is_finite = (
            f"math.{name} is out of its domain or range",
            cx.b.map("isfinite", result),
        )
        if cx.catcher and name in _MATH_ERRORS:
            cx.check(cx.b.map("isfinite", operands[0].value), reason)
            cx.require(is_finite, _MATH_ERRORS[name], reason)
        else:
            cx.check(is_finite, reason)
    return python_number(result)


for _name in ("isnan", "isinf", "isfinite"):
    handles(getattr(math, _name))(partial(math_function, _name))


@handles(math.log)
def _log(cx: Context, x: Abstract, *base: Abstract) -> Abstract:
    result = math_function("log", cx, x)
    return (
        operators.binary(cx, "divide", result, math_function("log", cx, *base)) if base else result
    )


def _extreme(function: Any, cx: Context, *args: Abstract, **options: Abstract) -> Abstract:
    """Two ints keep their bounds."""
    if len(args) == 2 and not options and all(getattr(x, "python", 0) is TRUE for x in args):
        values = [x.value for x in args]  # type: ignore[attr-defined]
        if all(value.dtype == I64 for value in values):
            choose = integers.larger if function is max else integers.smaller
            return python_number(choose(cx.b, *sorted(values, key=lambda v: v.const is not None)))
    return cx.call(Static(iterables.best), [literal(function is max), *args], options)


handles(max)(partial(_extreme, max))
handles(min)(partial(_extreme, min))


@handles(operator.itemgetter)
def _itemgetter(cx: Context, *keys: Abstract) -> Abstract:
    return bind(Static(iterables.picked), Static(operator.getitem), Tup(keys))


@handles(operator.attrgetter)
def _attrgetter(cx: Context, *names: Abstract) -> Abstract:
    return bind(Static(iterables.picked), Static(getattr), Tup(names))


@handles(np.vectorize)
def _vectorize(cx: Context, pyfunc: Abstract, otypes: Abstract = NONE) -> Abstract:
    return bind(Static(vectorized), pyfunc, otypes)


# Functions and records

handles(typing.cast)(takes_foreign(lambda cx, typ, val: val))
handles(partial)(lambda cx, function, /, *args, **kwargs: bind(function, *args, **kwargs))


def _updated_wrapper(cx: Context, wrapper: Abstract) -> Abstract:
    """It has taken the attributes of what it wraps, so its own are no longer known."""
    return replace(wrapper, items=wrapper.items[:1]) if isinstance(wrapper, Closure) else wrapper


handles(functools.wraps)(lambda cx, wrapped: Intrinsic(_updated_wrapper))
method(tuple, "_replace")(lambda cx, x, /, **changes: objects.with_fields(cx, x, changes))
method(tuple, "_asdict")(
    lambda cx, x: containers.new_dict(cx, dict(zip(x.cls.obj._fields, x.items, strict=True)))
)


@handles(dataclasses.fields)
def _fields(cx: Context, x: Any) -> Abstract:
    cls = x.cls if objects.is_instance(x) else x
    found = constants.of_pure_call(cx, Static(dataclasses.fields), [cls], {})
    return found or cx.refuse(f"{describe(x)} is not a dataclass")


@handles(dataclasses.replace)
def _replace(cx: Context, x: Any, /, **changes: Abstract) -> Abstract:
    if not objects.is_instance(x) or not dataclasses.is_dataclass(x.cls.obj):
        cx.refuse(f"{describe(x)} is not a dataclass")
    names = [field.name for field in dataclasses.fields(x.cls.obj) if field.init]
    return cx.call(x.cls, (), {**{name: cx.attribute(x, name) for name in names}, **changes})


handles(functools.cache)(lambda cx, function: _cached(cx, NONE, function))


@handles(functools.lru_cache)
def _lru_cache(cx: Context, maxsize: Abstract) -> Abstract:
    return bind(Intrinsic(_cached), maxsize)


def _cached(cx: Context, maxsize: Abstract, function: Abstract) -> Abstract:
    if not (is_none(maxsize) and isinstance(function, Closure)):
        cx.refuse("a cache of limited size has no native form")
    return cx.call(Static(iterables.memoised), [function], {})


# Sequences and iterators


@handles(len)
def _len(cx: Context, x: Abstract) -> Abstract:
    if measure := objects.special(cx, x, "__len__"):
        return cx.call(measure, (), {})
    if isinstance(x, Num | Stream) or (isinstance(x, Lazy) and x.born is not None):
        cx.raise_(TypeError, f"{describe(x)} has no length")
    if objects.is_instance(x) and not hasattr(x.cls.obj, "__len__"):  # type: ignore[attr-defined]
        cx.raise_(TypeError, f"{describe(x)} has no length")
    return python_number(iteration.sequence(cx, x).length)


@handles(range)
def _range(cx: Context, first: Abstract, *rest: Abstract) -> Abstract:
    given = [containers.integer(cx, x) for x in (first, *rest)]
    start, stop, step = (ZERO, *given, ONE) if not rest else (*given, ONE)[:3]
    cx.check(integers.compare(cx.b, "not_equal", step, ZERO), "a range's step is zero")
    return Range(tuple(map(python_number, (start, stop, step))))


@handles(slice)
def _slice(cx: Context, first: Abstract, *rest: Abstract) -> Abstract:
    return Slice((first, *rest, NONE)[:3] if rest else (NONE, first, NONE))


@handles(enumerate)
@takes_foreign
def _enumerate(cx: Context, iterable: Abstract, start: Abstract = literal(0)) -> Abstract:  # noqa: B008
    iterable, offset = iteration.iterable_of(cx, iterable), containers.integer(cx, start)
    if isinstance(iterable, Stream):
        return cx.call(Static(iterables.numbered), [iterable, start], {})

    def numbered(k: Value, item: Abstract) -> Abstract:
        return Tup((python_number(cx.b.add(offset, k)), item))

    return iteration.combined(cx, [iterable], numbered)


@handles(zip)
@takes_foreign
def _zip(cx: Context, first: Abstract, *rest: Abstract, strict: Abstract = NONE) -> Abstract:
    given = [x if iteration.is_cursor(x) else iteration.iterable_of(cx, x) for x in (first, *rest)]
    if any(map(iteration.is_cursor, given)) and not known(cx, strict, "an option"):
        return cx.call(Static(cursors.zipped), given, {})
    with iteration.or_with_cursors(cx, given):
        parts = [iteration.sequence(cx, iteration.iterable_of(cx, x)) for x in given]
    for part in parts if known(cx, strict, "an option") else ():
        arithmetic.require_equal(cx, parts[0].length, part.length)
    usable: list[Abstract] = [dataclasses.replace(part, born=None) for part in parts]
    return iteration.combined(cx, usable, lambda k, *items: Tup(items))


@handles(map)
def _map(cx: Context, function: Abstract, first: Abstract, *rest: Abstract) -> Abstract:
    site, frame = cx.site, cx.frame

    def apply(k: Value, *items: Abstract) -> Abstract:
        with cx.within(frame):  # type: ignore[attr-defined]
            cx.site = site
            return cx.call(function, items, {})

    return iteration.combined(cx, [first, *rest], apply)


@handles(iter)
def _iter(cx: Context, x: Abstract) -> Abstract:
    if iteration.is_cursor(x):
        return x
    x = iteration.iterable_of(cx, x)
    return x if isinstance(x, Stream) else iteration.combined(cx, [x], lambda k, item: item)


@handles(itertools.repeat)
def _repeat(cx: Context, item: Abstract, times: Abstract = literal(FOREVER)) -> Abstract:  # noqa: B008
    count = integers.at_least_zero(cx.b, containers.integer(cx, times))
    return Lazy(count, lambda k: item, born=cx.b.block)


@handles(next)
def _next(cx: Context, iterator: Abstract, *default: Abstract) -> Abstract:
    """Unless it is sure to have an item, the iterator cannot be used again."""
    if default and iteration.is_cursor(iterator):
        return cx.call(Static(cursors.next_or), [iterator, *default], {})
    if step := objects.special(cx, iterator, "__next__"):
        return (
            cx.refuse("next has no native form for this object")
            if default
            else cx.call(step, (), {})
        )
    if not isinstance(iterator, Lazy | Stream) or iterator.born is None:
        cx.refuse(f"next of {describe(iterator)} has no native form")
    if isinstance(iterator, Stream) or default or iterator.born is not cx.b.block:
        with iteration.or_with_cursors(cx, [iterator]):
            return cx.call(Static(iterables.first), [iterator, *default], {})
    b, items = cx.b, dataclasses.replace(iteration.sequence(cx, iterator))
    if items.length is ZERO:
        cx.raise_(StopIteration)
    cx.check(integers.compare(b, "greater", items.length, ZERO), "an iterator is empty")
    iterator.length, iterator.used = b.subtract(items.length, ONE), False
    iterator.item = lambda k: items.item(b.add(k, ONE))
    cx.writes += 1
    return items.item(ZERO)


@handles(frozenset)
def _frozenset(cx: Context, items: Abstract = _EMPTY) -> Abstract:
    return containers.set_of_constants(cx, frozenset, items)


handles(set)(lambda cx, items=_EMPTY: containers.new_set(cx, items))


@handles(sorted)
def _sorted(cx: Context, items: Abstract, /, **options: Abstract) -> Abstract:
    """A few items, or those with constant keys, stay apart. Others go into buffers."""
    if set(options) - {"key", "reverse"}:
        cx.raise_(TypeError)
    key = cx.site, id(ordering.merge_sorted)
    if key in cx.decisions.failed_forms or _is_long(cx, items):
        return cx.call(Static(ordering.merge_sorted), [items], options)
    try:
        return _few_sorted(cx, items, **options)
    except Untypable as error:
        if isinstance(error, Conflict) or cx.evaluable:
            raise
        cx.decisions.failed_forms[key] = 1
        raise Restart from None


def _is_long(cx: Context, items: Abstract) -> bool:
    is_view = isinstance(items, Lazy) and not items.unrolled and items.length.const is None
    return is_view or is_emulated(items) or is_long_list(items)


@method(list, "sort")
def _sort(cx: Context, items: Abstract, **options: Abstract) -> Abstract:
    try:
        return cx.call(Static(ordering.sort), [items], options)
    except Untypable as error:
        error.advise(Advice.SORTING)
        raise


def _few_sorted(
    cx: Context, items: Abstract, key: Abstract = NONE, reverse: Abstract = NONE
) -> Abstract:
    is_apart = isinstance(items, Tup | Ref | Static) or getattr(items, "unrolled", False)
    if not (is_apart or is_none(key)):
        cx.refuse("sorted has no native form for these arguments")
    listed = Tup(tuple(map(cx.force, members(cx, items))))
    ranks = listed.items
    if not is_none(key):
        ranks = tuple(cx.call(key, [item], {}) for item in listed.items)
    if ranks is not listed.items or any(isinstance(x, Tup) for x in ranks):
        is_reversed = known(cx, python_number(operators.truth(cx, reverse)), "an option")
        order = _order_of(cx, ranks, is_reversed)
        return containers.new_list(cx, [listed.items[k] for k in order])
    if any(isinstance(x, Num) and x.value.const is None for x in listed.items):
        return cx.call(Static(iterables.few_sorted), [listed], {"reverse": reverse})
    return constants.fold(cx, sorted, listed, reverse=python_number(operators.truth(cx, reverse)))


def _order_of(cx: Context, ranks: Sequence[Abstract], is_reversed: bool) -> list[int]:
    """Of constants, or of tuples that begin with different constants, as a dict's items do."""
    keys = []
    if all(isinstance(x, Tup) and x.cls.obj is tuple and x.items for x in ranks):
        keys = [known(cx, x.items[0], "a key") for x in ranks]  # type: ignore[attr-defined]
    if len(keys) < len(ranks) or any(keys.count(key) > 1 for key in keys):
        keys = [known(cx, x, "a key") for x in ranks]
    if not all(map(_is_plainly_ordered, keys)):
        cx.refuse("sorted has no native form for these keys")
    try:
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=is_reversed)
    except TypeError:
        cx.raise_(TypeError, "two keys cannot be compared")


def _is_plainly_ordered(key: Any) -> bool:
    return all(map(_is_plainly_ordered, key)) if type(key) is tuple else type(key) in _ORDERED


handles(reversed)(iteration.backwards)


@handles(tuple)
def _tuple(cx: Context, items: Abstract = _EMPTY) -> Abstract:
    try:
        return Tup(tuple(members(cx, items)))
    except Untypable as error:
        element = elements.element_of(cx, items)
        is_of_numbers = isinstance(element, Num) and element.python.const is not None
        if isinstance(error, Conflict) or not is_of_numbers or element.loose:  # type: ignore[union-attr]
            raise
    return Column(conversion.numeric(cx, items).value, Static(tuple), element.python)  # type: ignore[union-attr]
