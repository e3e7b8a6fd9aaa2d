"""NumPy's functions and operators, given an instance of a subclass of ndarray.

A compiled one works on the arrays that the instances hold, and the tables here say what class its
result has. One with Python source is typed through that, so it calls what the subclass overrides.
"""

import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import kinds, purity
from adcompiler._compiler.infer.context import Context, Kwargs, Structure
from adcompiler._compiler.infer.language import containers, objects, operators, subscripts
from adcompiler._compiler.infer.numeric.conversion import is_array_subclass, plain_array
from adcompiler._compiler.infer.phrases import member_phrase
from adcompiler._compiler.infer.values import (
    HELD,
    NONE,
    Abstract,
    Arr,
    Fields,
    Mixed,
    Num,
    Ref,
    Static,
    Tup,
    describe,
    describe_call,
    describe_one,
    is_none,
    literal,
)
from adcompiler._library import registry
from adcompiler._library.python import emulated


def _ids(module: Any, names: str) -> set[int]:
    return {id(getattr(module, name)) for name in names.split()}


# Functions whose result is plain, whatever they are given.
_PLAIN = _ids(np, "array asarray ascontiguousarray copy shape ndim size array_equal result_type")
_PLAIN |= _ids(np, "cross outer where einsum interp") | _ids(np.linalg, "norm det slogdet eigvalsh")
# These go by `__array_priority__`, and with the default the result is plain.
_JOINING = _ids(np, "concatenate stack hstack vstack column_stack")
_LIKE_THE_FIRST = _ids(np, "zeros_like ones_like empty_like full_like")
# So are these, unless the class overrides one of the methods that they call.
_REARRANGING = _ids(np, "sort tile roll repeat")
_USED_TO_REARRANGE = "__getitem__ __setitem__ copy flatten ravel repeat reshape sort".split()
_WRAPPING = _ids(np.linalg, "inv pinv cholesky")

_PLAIN_MEMBERS = frozenset(
    "shape ndim size dtype item tolist fill __len__ __float__ __int__ __bool__".split()
)
_ALIKE_MEMBERS = frozenset(
    "T copy reshape ravel flatten squeeze transpose swapaxes diagonal".split()
)
_REDUCTIONS = frozenset("sum prod min max all any".split())
_OPERATORS = {stem: name for name, stem in operators.STEMS.items()}
_UNARY = {stem: name for name, stem in operators.UNARY_STEMS.items()}
_USED_BY_ISCLOSE = [
    f"__{x}__" for x in "array_wrap sub rsub rmul radd abs eq and or getitem".split()
]
_NEVER_OVERRIDDEN = "__array_ufunc__", "__array_function__"
_CONTEXT = Mixed("the context of `__array_wrap__` has no native form")
# It depends on NumPy's version.
_ROUNDS_TO_PLAIN = type(np.zeros(1).view(type("Sample", (np.ndarray,), {})).round(1)) is np.ndarray


def _overrides(cx: Context, cls: Static, name: str) -> bool:
    member = objects.class_member(cx, cls, name)
    return member is None or member.obj is not vars(np.ndarray)[name]


def holding(cx: Context, cls: Abstract, part: Abstract) -> Ref:
    """A new instance of a subclass of any built-in class."""
    is_known = isinstance(cls, Static) and isinstance(cls.obj, type) and kinds.builtin_base(cls.obj)
    is_possible = is_known and not getattr(cls.obj, "__abstractmethods__", None)  # type: ignore[attr-defined]
    if not (isinstance(cls, Static) and is_possible and cx.may_use(Structure.SUBCLASSES)):
        cx.refuse(f"{describe(cls)} has no native form")
    cx.inputs.expect_plain(cls, "__getattribute__")
    instance = Ref(cls, cx.b.block, cx.site)
    cx.state[instance] = Fields.of({HELD: part})
    return instance


def instance_of(cx: Context, cls: Any, array: Abstract, parent: Abstract) -> Abstract:
    is_known = isinstance(array, Arr | Num) and not issubclass(cls.obj, np.ma.MaskedArray)
    if not is_known or any(_overrides(cx, cls, hook) for hook in _NEVER_OVERRIDDEN):
        cx.refuse(f"{describe(cls)} has no native form")
    instance = holding(cx, cls, _as_array(cx, array))
    if _overrides(cx, cls, "__array_finalize__"):
        containers.call_method(cx, instance, "__array_finalize__", parent)
    return instance


def _as_array(cx: Context, x: Abstract) -> Abstract:
    return cx.call(Static(np.asarray), [x], {}) if isinstance(x, Num) else x


def _wrapped(cx: Context, owner: Any, result: Abstract, context: Abstract) -> Abstract:
    """What becomes of the result of a ufunc."""
    if not _overrides(cx, owner.cls, "__array_wrap__"):
        return instance_of(cx, owner.cls, result, owner)
    if getattr(getattr(owner.cls.obj.__array_wrap__, "__code__", None), "co_argcount", 0) != 4:
        cx.refuse(f"the `__array_wrap__` of {describe(owner)} has no native form")
    is_scalar = literal(isinstance(result, Num))
    array = _as_array(cx, result)
    return containers.call_method(cx, owner, "__array_wrap__", array, context, is_scalar)


def _leader(cx: Context, operands: Sequence[Abstract]) -> Any:
    """The operand whose class the result of a ufunc takes: of equal priorities, the first."""
    first, *others = [x for x in map(cx.force, operands) if objects.is_instance(x)]
    cls: Static = first.cls  # type: ignore[attr-defined]
    strangers = [x for x in others if x.cls.obj is not cls.obj]  # type: ignore[attr-defined]
    everyone = [first, *strangers]
    is_contested = strangers and any(_has_priority(cx, x) for x in everyone if is_array_subclass(x))
    if is_contested or not all(map(is_array_subclass, everyone)):
        cx.refuse(f"{describe(first)} meets an object of another class")
    if _has_priority(cx, first) and not issubclass(cls.obj, np.matrix):
        cx.refuse(f"the `__array_priority__` of {describe(first)} has no native form")
    return first


def _has_priority(cx: Context, x: Any) -> bool:
    return _overrides(cx, x.cls, "__array_priority__")


def _instances_among(cx: Context, args: Sequence[Abstract]) -> list[Abstract]:
    found: list[Abstract] = []
    for x in args:
        items = x if isinstance(x, Tup) else cx.state.get(x)
        found += items.items if isinstance(items, Tup) else [x]
    return [x for x in found if is_array_subclass(x)]


def call(cx: Any, target: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract | None:
    """The result of one of NumPy's functions, or None if it is given no such instance."""
    if not (instances := _instances_among(cx, [*args, *kwargs.values()])):
        return None
    if purity.home_of(target).partition(".")[0] != "numpy" or isinstance(target, type):
        return None
    if type(target) is types.FunctionType and registry.lookup(target) is None:
        return None  # it has only its source, as the methods of `np.matrix` have
    key, first, name = id(target), args[0] if args else NONE, describe_call(Static(target))
    has_priority = any(_has_priority(cx, x) for x in instances)
    if has_priority and kinds.package_of(cx.frame.function.obj) == "adcompiler":
        cx.refuse(f"{describe(instances[0])} is used as an array")  # a library may keep its class

    def plainly() -> Abstract:
        if not is_none(kwargs.get("out", NONE)) or "subok" in kwargs:
            cx.refuse(f"{name} has no native form for these arguments")
        given = [_without_classes(cx, x) for x in args]
        named = {keyword: _without_classes(cx, x) for keyword, x in kwargs.items()}
        return cx.force(cx.call(Static(target), given, named))  # type: ignore[no-any-return]

    def inherits(*names: str) -> bool:
        return not any(_overrides(cx, x.cls, name) for x in instances for name in names)  # type: ignore[attr-defined]

    if key in _PLAIN or (key in _JOINING and not has_priority):
        return plainly()
    if isinstance(target, np.ufunc) and len(args) == target.nin and target.nout == 1 and not kwargs:
        if not any(map(is_array_subclass, args)):
            return plainly()
        return _wrapped(cx, _leader(cx, args), plainly(), _CONTEXT)
    if target is np.allclose and inherits(*_USED_BY_ISCLOSE):
        return plainly()
    if target is np.isclose and inherits(*_USED_BY_ISCLOSE):
        return _wrapped(cx, _leader(cx, args), plainly(), NONE)
    if target is np.asanyarray and len(args) == 1 and not kwargs:
        return first if is_array_subclass(first) else plainly()
    if target is np.dot and len(args) == 2 and any(map(is_array_subclass, args)):
        return _dot(cx, args, plainly())
    if target is np.concatenate and instances == containers.members(cx, first):
        return instance_of(cx, _leader(cx, instances).cls, plainly(), NONE)
    if target is np.unique and not is_none(kwargs.get("axis", NONE)):
        if inherits(*_USED_TO_REARRANGE):
            return plainly()
    is_rearranged = key in _REARRANGING and inherits("__array_finalize__", *_USED_TO_REARRANGE)
    if instances == [first] and (key in _LIKE_THE_FIRST or is_rearranged):
        return instance_of(cx, first.cls, plainly(), first)  # type: ignore[attr-defined]
    if instances == [first] and key in _WRAPPING:
        return containers.call_method(cx, first, "__array_wrap__", plainly())
    source = getattr(target, "__wrapped__", target)
    if type(source) is not types.FunctionType:
        cx.refuse(f"{name} of {describe(instances[0])} has no native form")
    return cx.through_numpys_source(source, args, kwargs)  # type: ignore[no-any-return]


def _without_classes(cx: Context, x: Abstract) -> Abstract:
    if is_array_subclass(x) or not _instances_among(cx, [x]):
        return plain_array(cx, x)
    return Tup(tuple(plain_array(cx, item) for item in containers.members(cx, x)))


def _dot(cx: Context, args: Sequence[Abstract], result: Abstract) -> Abstract:
    leader = _leader(cx, args)
    allowed = Arr | Num if _has_priority(cx, leader) else Arr
    if not all(isinstance(cx.force(plain_array(cx, x)), allowed) for x in args):
        cx.refuse(f"dot of {describe(leader)} has no native form for these arguments")
    if isinstance(result, Num) or not (leader is args[0] or _has_priority(cx, leader)):
        return result
    return instance_of(cx, leader.cls, result, leader)


def method(
    cx: Context, owner: Any, name: str, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    """One that the instance inherits from ndarray."""
    part, stem = plain_array(cx, owner), name.strip("_")
    has_wrap = _overrides(cx, owner.cls, "__array_wrap__")
    if name == "__array_finalize__":
        return NONE
    if name == "__array_wrap__" and args and isinstance(array := cx.force(args[0]), Arr):
        return instance_of(cx, owner.cls, array, owner)
    if name == "__array__" and not (args or kwargs):
        return part
    if name == "__iter__" and isinstance(part, Arr):
        return cx.call(Static(emulated.rows), [owner], {})
    given = [cx.force(plain_array(cx, x)) for x in args]
    if name != stem and stem in _UNARY:
        return _wrapped(cx, owner, operators.unary(cx, _UNARY[stem], part), _CONTEXT)
    if name != stem and len(given) == 1:
        for spelling, pair in (stem, (part, *given)), (stem.removeprefix("r"), (*given, part)):
            if spelling in _OPERATORS:
                leader = _leader(cx, [owner, *args] if spelling == stem else [*args, owner])
                return _wrapped(
                    cx, leader, operators.binary(cx, _OPERATORS[spelling], *pair), _CONTEXT
                )
        if stem.removeprefix("i") in _OPERATORS and not has_wrap and isinstance(part, Arr):
            _leader(cx, [owner, *args])
            operators.in_place(cx, _OPERATORS[stem[1:]], part, *given)
            return owner  # type: ignore[no-any-return]
    if name == "__setitem__" and len(given) == 2:
        subscripts.set_item(cx, part, *given)
        return NONE
    if name == "__getitem__" and len(given) == 1:
        item = cx.force(subscripts.get_item(cx, part, *given))
        is_number = isinstance(item, Num) and not item.zero_d
        return item if is_number else instance_of(cx, owner.cls, item, owner)
    if name == "dot" and len(given) == 1:
        return cx.call(Static(np.dot), [owner, *args], kwargs)

    def plainly() -> Abstract:
        if name != stem:
            return cx.call(
                Static({"len": len, "float": float, "int": int}.get(stem, bool)), [part], {}
            )
        return cx.force(cx.call(cx.attribute(part, name), given, kwargs))

    if all(is_none(x) for x in (*args[2:3], kwargs.get("out", NONE))) or (name in _ALIKE_MEMBERS):
        if name in _PLAIN_MEMBERS:
            return plainly()
        if name in _ALIKE_MEMBERS and name != "squeeze" or (name == "astype" and not kwargs):
            return instance_of(cx, owner.cls, plainly(), owner)
        if name == "squeeze":
            result: Any = plainly()
            is_same = result.value.shape == part.value.shape  # type: ignore[attr-defined]
            return owner if is_same else instance_of(cx, owner.cls, result, owner)  # type: ignore[no-any-return]
        if len(args) < 2 and (name in _REDUCTIONS or (name == "mean" and not has_wrap)):
            return _wrapped(cx, owner, plainly(), NONE)
        if name == "mean" and len(args) < 2 and containers.is_float(part):
            if is_none(kwargs.get("dtype", NONE)) and "where" not in kwargs:
                return _mean(cx, owner, cx.force(cx.call(cx.attribute(part, "sum"), given, kwargs)))
        if name in _REDUCTIONS and all(map(is_none, args[1:3])):
            return _wrapped(cx, owner, plainly(), NONE)
        if name == "round" and _ROUNDS_TO_PLAIN and containers.is_float(part) and len(args) < 2:
            if containers.known(cx, (*given, kwargs.get("decimals", literal(0)))[0], "decimals"):
                return plainly()
    cx.refuse(f"{member_phrase(describe(owner), name)} has no native form")


def _mean(cx: Context, owner: Any, sums: Abstract) -> Abstract:
    """NumPy wraps the sums, and then divides them in place."""
    sizes = (cx.attribute(x, "size") for x in (plain_array(cx, owner), sums))
    count = operators.binary(cx, "floor_divide", *sizes)
    result = cx.force(_wrapped(cx, owner, sums, NONE))
    divided = operators.in_place(cx, "divide", plain_array(cx, result), count)
    return result if is_array_subclass(result) else divided


def attribute(cx: Context, instance: Any, name: str) -> Abstract | None:
    if name in _PLAIN_MEMBERS:
        return cx.attribute(plain_array(cx, instance), name)
    if name in _ALIKE_MEMBERS:
        array = cx.attribute(plain_array(cx, instance), name)
        return instance_of(cx, instance.cls, array, instance)
    return None


def matrix(cx: Context, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    data, *rest = args
    if isinstance(cx.force(data), Static):  # it parses a string
        cx.refuse(f"making a matrix of {describe_one(cx.force(data))} has no native form")
    return cx.call(Static(emulated.new_matrix), [_without_classes(cx, data), *rest], kwargs)
