"""Questions about an object's type and attributes, answered while typing as Python would."""

import abc
import collections.abc
import dis
import sys
import types
import typing
from functools import partial
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity, runtime
from adcompiler._compiler.infer.boundary.links import can_change
from adcompiler._compiler.infer.calls.table import handles, takes_foreign
from adcompiler._compiler.infer.context import Context, Raised
from adcompiler._compiler.infer.language import containers, gathered, objects, operators
from adcompiler._compiler.infer.language.containers import known
from adcompiler._compiler.infer.language.known import expression_for
from adcompiler._compiler.infer.language.regions import branch
from adcompiler._compiler.infer.values import (
    NONE,
    PYTHON_TYPES,
    UNBOUND,
    Abstract,
    Address,
    Arr,
    Bound,
    Choice,
    Closure,
    Intrinsic,
    Mark,
    Maybe,
    Method,
    Mixed,
    Num,
    Opaque,
    Range,
    Record,
    Ref,
    Row,
    Slice,
    Static,
    Text,
    Tup,
    class_of,
    describe,
    is_foreign,
    is_none,
    literal,
    python_number,
)
from adcompiler._compiler.ir.nodes import FALSE, I64, TRUE, Value
from adcompiler._compiler.ir.templates import call
from adcompiler._library.engine import StandIn

_CLASSES = {
    Arr: np.ndarray,
    Slice: slice,
    Range: range,
    Closure: types.FunctionType,
    Method: types.MethodType,
    Text: str,
}
_FUNCTIONS = Closure, Bound, Intrinsic, Mark
_CHECK = "__instancecheck__"


def classes_of(cx: Context, x: Any) -> list[Static]:
    """Those that it may have."""
    if isinstance(x, Num):
        dtypes = [x.value.dtype] + [I64] * x.loose
        python = [PYTHON_TYPES.get(dtype, float) for dtype in dtypes] * (x.python is not FALSE)
        numpy = [d.type for d in dtypes] * (x.python is not TRUE) + [np.ndarray] * x.zero_d
        is_certain = x.zero_d and (x in cx.cells.of or x in cx.inputs.loaded.values())
        return list(map(Static, [np.ndarray] if is_certain else python + numpy))
    if isinstance(x, Choice):
        return [cls for option in x.options for cls in classes_of(cx, option)]
    if is_foreign(x) or (isinstance(x, Static | Opaque) and x.path is not None):
        cls = type(x.path.obj)
        return [cx.inputs.class_of(x.path) if can_change(cls) or is_foreign(x) else Static(cls)]
    if isinstance(x, Static | Opaque):
        return [Static(x.cls if isinstance(x, Opaque) else type(x.obj))]
    if hasattr(x, "cls") and not issubclass(x.cls.obj, StandIn):
        return [class_of(x)]
    fixed = _CLASSES.get(Range if isinstance(x, Range) else type(x))
    return [Static(fixed or cx.refuse(f"the type of {describe(x)} is asked for"))]


def _only(cx: Context, answers: set[Any]) -> Any:
    if len(answers) > 1:
        cx.conflict("the type of a value depends on the path that was taken")
    return answers.pop()


def alternatives(cx: Context, classes: Abstract) -> list[Static]:
    """The classes in a tuple or a union."""
    classes = cx.admit(classes)
    obj = classes.path.obj if is_foreign(classes) else getattr(classes, "obj", None)  # type: ignore[attr-defined]
    if typing.get_origin(obj) in (types.UnionType, typing.Union):
        return alternatives(cx, cx.attribute(classes, "__args__"))
    if isinstance(classes, Tup):
        return [cls for item in classes.items for cls in alternatives(cx, item)]
    if isinstance(obj, typing._SpecialGenericAlias):  # type: ignore[attr-defined]
        return alternatives(cx, cx.attribute(classes, "__origin__"))
    if not (isinstance(classes, Static) and isinstance(obj, type)):
        cx.refuse(f"{describe(cx.force(classes))} is used as a class")
    return [classes]


@handles(isinstance)
@takes_foreign
def is_instance(cx: Context, x: Abstract, classes: Abstract, /) -> Abstract:
    found = FALSE
    for cls in alternatives(cx, classes):
        if found is not TRUE:
            found = cx.b.map("bitwise_or", found, _is_instance(cx, x, cls))
    return python_number(found)


def optional_is_instance(cx: Context, x: Maybe, classes: Abstract) -> Abstract:
    value, none = (
        operators.truth(cx, is_instance(cx, cx.admit(y), classes)) for y in (x.value, NONE)
    )
    return python_number(cx.b.map("where", x.present, value, none))


def _is_instance(cx: Context, x: Abstract, cls: Static) -> Value:
    (metaclass,) = classes_of(cx, cls)
    check: Any = runtime.member(metaclass.obj, _CHECK)
    if can_change(metaclass.obj) and purity.home_of(metaclass.obj) not in ("abc", "enum", "typing"):
        member: Any = objects.class_member(cx, metaclass, _CHECK)
        function = check.__func__ if type(check) is classmethod else check
        if type(function) is types.FunctionType and not purity.is_pure(function):
            is_exact = [own.obj for own in classes_of(cx, x)] == [cls.obj]  # Python does not ask
            ask = objects.applied(cx, member, cls, metaclass)
            return TRUE if is_exact else operators.truth(cx, cx.call(ask, [x], {}))
    if cls.obj is collections.abc.Callable and isinstance(x, _FUNCTIONS):
        return TRUE
    own = classes_of(cx, x)
    if any(runtime.member(c.obj, "__class__") is not vars(object)["__class__"] for c in own):
        cx.refuse(f"{describe(x)} has a `__class__` of its own")
    if getattr(cls.obj, "_is_protocol", False):
        return literal(_fits_protocol(cx, x, cls.obj, own)).value
    if check is vars(type)[_CHECK]:
        return literal(_only(cx, {cls.obj in c.obj.__mro__ for c in own})).value
    if not isinstance(cls.obj, abc.ABCMeta):
        cx.refuse(f"isinstance of {describe(cls)} depends on more than the class")
    return literal(_only(cx, {_is_subclass(cx, c, cls) for c in own})).value


def _is_subclass(cx: Context, own: Static, cls: Static) -> bool:
    """A class can be registered with an abstract one at any time, but never the other way."""
    if cls.obj in own.obj.__mro__:
        return True
    pair = [expression_for(cx, x) for x in (own, cls)]
    if None in pair:
        cx.refuse(f"isinstance of {describe(cls)} has no native form")
    return cx.guards.fact(call("issubclass", *pair))  # type: ignore[no-any-return]


def _fits_protocol(cx: Context, x: Abstract, protocol: Any, own: list[Static]) -> bool:
    if not protocol._is_runtime_protocol:
        cx.raise_(TypeError)
    if _only(cx, {protocol in cls.obj.__mro__ for cls in own}):
        return True
    if sys.version_info >= (3, 12):
        names = protocol.__protocol_attrs__
    else:
        names = typing._get_protocol_attrs(protocol)  # type: ignore[attr-defined]
    for name in sorted(names):
        members = [runtime.member(cls.obj, hook) for cls in own for hook in (name, "__getattr__")]
        if type(members[0]) is property or members[1] is not runtime.ABSENT:
            cx.refuse("a protocol asks for an attribute that is computed")  # as versions differ
        if not has_attribute(cx, x, name):
            return _is_registered(cx, own, protocol)
        if objects.is_instance(x) and callable(getattr(protocol, name, None)):
            if is_none(cx.admit(cx.attribute(x, name))):
                return _is_registered(cx, own, protocol)
    return True


def _is_registered(cx: Context, own: list[Static], protocol: Any) -> bool:
    """Guards cannot ask, since `issubclass` raises for a protocol that has data."""
    if abc._get_dump(protocol)[0]:  # type: ignore[attr-defined]
        cx.refuse("classes are registered with a protocol")
    return False


@handles(np.isscalar)
def _isscalar(cx: Context, x: Abstract) -> Abstract:
    return is_instance(
        cx, x, Tup(tuple(map(Static, (np.generic, int, float, complex, str, bytes))))
    )


@handles(type)
@takes_foreign
def _type(cx: Context, x: Abstract) -> Abstract:
    classes = classes_of(cx, x)
    _only(cx, {cls.obj for cls in classes})
    return classes[0]


@handles(callable)
@takes_foreign
def _callable(cx: Context, x: Abstract) -> Abstract:
    return literal(isinstance(x, _FUNCTIONS) or _has_member(cx, x, "__call__"))


def _has_member(cx: Context, x: Abstract, name: str) -> bool:
    def has(cls: Static) -> bool:
        if can_change(cls.obj):
            return objects.class_member(cx, cls, name) is not None
        return runtime.member(cls.obj, name) is not runtime.ABSENT

    return _only(cx, set(map(has, classes_of(cx, x))))  # type: ignore[no-any-return]


def _attribute_or_none(cx: Context, x: Abstract, name: str) -> Abstract | None:
    block = cx.b.block
    try:
        return cx.attribute(x, name)
    except Raised as raised:
        if not (issubclass(raised.error, AttributeError) and raised.block is block):
            raise
        return None


def _name(cx: Context, name: Abstract) -> str:
    text = known(cx, name, "an attribute's name")
    if type(text) is not str or not text.isidentifier():
        cx.refuse("an attribute's name is not an identifier")
    return text


@handles(getattr)
@takes_foreign
def _getattr(cx: Context, x: Abstract, name: Abstract, *default: Abstract) -> Abstract:
    if not default:
        return cx.attribute(x, _name(cx, name))
    if own := _set_on_some_paths(cx, x, _name(cx, name)):
        return branch(cx, own.present, lambda: own.value, lambda: default[0])
    return _attribute_or_none(cx, x, _name(cx, name)) or default[0]


def has_attribute(cx: Context, x: Abstract, name: str) -> bool:
    if not isinstance(x, _FUNCTIONS):
        classes = [cls.obj for cls in classes_of(cx, x)]
        if not any(can_change(cls) or cls.__dictoffset__ for cls in classes) and not is_foreign(x):
            if not (isinstance(x, Static) and isinstance(x.obj, types.GenericAlias)):
                return _has_member(cx, x, name)
        if callable(runtime.member(classes[0], name)) and _has_member(cx, x, name):
            return True
    return _attribute_or_none(cx, x, name) is not None


@handles(hasattr)
@takes_foreign
def _hasattr(cx: Context, x: Abstract, name: Abstract) -> Abstract:
    text = _name(cx, name)
    if own := _set_on_some_paths(cx, x, text):
        return python_number(own.present)
    return literal(has_attribute(cx, x, text))


def _set_on_some_paths(cx: Context, x: Any, name: str) -> Maybe | None:
    if not isinstance(x, Ref | Record) or not objects.is_instance(x) or containers.is_unread(cx, x):
        return None
    is_row = isinstance(x, Row)
    own = gathered.own_attribute(cx, x, name) if is_row else cx.contents(x).entries.get(name)  # type: ignore[arg-type]
    if not isinstance(own, Maybe) or own.optional:
        return None
    member = objects.class_member(cx, x.cls, name) or objects.class_member(cx, x.cls, "__getattr__")
    return None if member else own


def _setattr(plainly: bool, cx: Context, x: Abstract, name: Abstract, value: Abstract) -> Abstract:
    objects.store(cx, x, known(cx, name, "an attribute's name"), value, plainly)
    return NONE


handles(setattr)(partial(_setattr, False))
handles(object.__setattr__)(partial(_setattr, True))


@handles(delattr)
def _delattr(cx: Context, x: Abstract, name: Abstract) -> Abstract:
    objects.delete(cx, x, _name(cx, name))
    return NONE


@handles(locals)
def _locals(cx: Any) -> Abstract:
    """Before Python 3.13, a second call in the frame would change what the first has given."""
    frame = cx.frame
    if frame.parent is not None or frame.function.path is None or frame.loops:
        cx.refuse("locals has no native form in a loop or a nested function")
    code = frame.function.obj.__code__
    reads = [
        x for x in dis.get_instructions(code) if x.argval in ("locals", "vars", "eval", "exec")
    ]
    if [x.argval for x in reads] != ["locals"]:
        cx.refuse("locals has no native form in a function that asks twice")
    entries = {}
    for name in dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars)):
        value = cx.read(name) if name in code.co_freevars else cx.state.get((frame, name))
        is_mangled = frame.class_name and name.startswith(f"_{frame.class_name.lstrip('_')}__")
        if is_mangled or isinstance(value, Mixed) or not getattr(value, "optional", True):
            cx.refuse(f"locals has no native form, since `{name}` may be unbound")
        if value is not None and value is not UNBOUND:
            entries[name] = value
    return containers.new_dict(cx, entries)


@handles(id)
def _id(cx: Context, x: Abstract) -> Abstract:
    """It often goes into a name that nothing reads."""
    if not isinstance(x, Ref) or x.path is not None:
        cx.refuse("id has no native form")
    return Address()
