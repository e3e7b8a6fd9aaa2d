"""Bookkeeping on constants, which is run while typing and so costs nothing when the program runs.

An operation whose operands are all known is run by `evaluation.evaluated`, which refuses anything
with an effect. If the result follows from literals and pure library code alone, it is a constant.
Otherwise the guards ask for it at each call, and it is treated like an object of the caller's.
"""

import collections
import enum
import inspect
import types
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity, runtime
from adcompiler._compiler.infer.boundary.evaluation import Evaluation, NotConstant
from adcompiler._compiler.infer.boundary.guards import FUNCTION, PARENT, Path
from adcompiler._compiler.infer.boundary.kinds import MOST_MEMBERS, is_key, is_node
from adcompiler._compiler.infer.calls.table import takes_foreign
from adcompiler._compiler.infer.context import Conflict, Context, Kwargs, Recipe, Restart
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.language.known import (
    DirectWriter,
    Form,
    Unknown,
    Writer,
    expression_for,
    may_be_known,
)
from adcompiler._compiler.infer.language.regions import each_option
from adcompiler._compiler.infer.phrases import member_phrase
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Choice,
    Intrinsic,
    Ref,
    Static,
    Text,
    Tup,
    Unread,
    bind,
    describe,
    is_foreign,
    is_supported,
)
from adcompiler._compiler.ir.nodes import WRITES, Block, Kind
from adcompiler._compiler.ir.templates import Call, Name, Template, call, evaluate
from adcompiler._errors import Untypable, pass_on_interruption
from adcompiler._library.python.bound_arguments import BoundArguments

_METHODS = types.BuiltinMethodType, types.MethodWrapperType, types.MethodType
_READ_ONLY = tuple, frozenset, *purity.VIEWS
_RESULT = PARENT.attribute("result")


def call_form(keywords: Collection[str] = ()) -> Form:
    """For a function, its arguments, and then the values of these keywords."""
    return lambda function, *parts: Call(function, parts, tuple(keywords))


def typed_or_evaluated(
    cx: Context,
    typed: Callable[..., Abstract],
    form: Form,
    *operands: Abstract,
    unrolls: bool = True,
) -> Abstract:
    """`typed(*operands)`. If that fails, the operation is tried for each choice, or else is run."""
    choice = next((x for x in operands if isinstance(x, Choice)), None)
    is_known = all(map(may_be_known, operands)) and cx.differentiated.isdisjoint(operands)
    if choice is None and not is_known:
        return typed(*operands)
    state, writes, site, where = dict(cx.state), cx.writes, cx.site, cx.b.where
    if site in cx.decisions.tabulated and (found := cx.looked_up(form, operands)):
        return found
    ops, first = cx.b.block.ops, len(cx.b.block.ops)
    is_first_choice = choice is None and site not in cx.decisions.unevaluable
    try:
        cx.evaluable += is_first_choice
        try:
            return typed(*operands)
        finally:
            cx.evaluable -= is_first_choice
    except Untypable as error:
        if not error.may_escape or (choice and cx.writes != writes):
            raise
        failed, cx.state, cx.site, cx.b.where = cx.state, state, site, where
        if choice is not None:

            def again(option: Abstract) -> Abstract:
                chosen = [option if x is choice else x for x in operands]
                return typed_or_evaluated(cx, typed, form, *chosen, unrolls=unrolls)

            return each_option(cx, choice, again)
        result = evaluated(cx, form, operands, Writer(cx, unrolls))
        if result is None and not isinstance(error, Conflict):
            has_checks = any(op.kind is Kind.CHECK for op in Block(ops=ops[first:]).walk())
            result = cx.looked_up(form, operands)
            if result and has_checks and site not in cx.decisions.tabulated:
                cx.decisions.tabulated.add(site)
                raise Restart from None  # the checks of the failed attempt might fail
        if result is None:
            cx.state = failed
            if is_first_choice and error.within is not None:
                cx.decisions.unevaluable.add(site)  # so its lines may escape, or use containers
                raise Restart from None
            raise
        return result


def fold(cx: Context, function: Any, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    """Calls a pure function on values that have to be constants."""
    purpose = f"an argument of {getattr(function, '__name__', 'a function')}"
    for x in (given := (*args, *kwargs.values())):
        containers.known(cx, x, purpose)
    result = evaluated(cx, call_form(kwargs), [Static(function), *given], Writer(cx, unrolls=True))
    return result or cx.refuse(f"{purpose} has no native form")


def of_pure_call(
    cx: Context,
    function: Static,
    args: Sequence[Abstract],
    kwargs: Kwargs,
    lengths_only: bool = False,
) -> Abstract | None:
    """A pure library function of constants is run, in preference to typing its source."""
    given = [*args, *kwargs.values()]
    if not (purity.is_pure(function.obj) and all(map(may_be_known, given))):
        return None
    return evaluated(cx, call_form(kwargs), [function, *given], Writer(cx, False, lengths_only))


def evaluated(
    cx: Context, form: Form, operands: Sequence[Abstract], writer: Writer
) -> Abstract | None:
    """The operation's result, or None if it is not a constant. What it raises is raised here."""
    result = _evaluated(cx, form, operands, writer)
    if _is_set(result) and writer.keeps_order:
        if all(isinstance(x, Static) or is_foreign(x) for x in operands):
            cx.set_recipes.setdefault(result, Recipe(form, operands))  # type: ignore[arg-type]
    return result


def _is_set(x: Any) -> bool:
    return isinstance(x, Static) and type(x.obj) in (set, frozenset)


def _may_show_order(record: Evaluation, operands: Sequence[Abstract]) -> bool:
    """Of the sets among the operands."""
    is_blind = any(getattr(operands[0], "obj", None) is x for x in (sorted, min, max, sum, len))
    is_plain = is_blind and len(operands) == 2  # with a key, ties are settled by the order
    return not is_plain and type(record.result) not in (bool, set, frozenset, types.NoneType)


def _evaluated(
    cx: Context, form: Form, operands: Sequence[Abstract], writer: Writer
) -> Abstract | None:
    try:
        source = call("evaluated", writer.source(form, operands), *writer.operands)
        record: Evaluation = evaluate(source, cx.guards.scope)
    except (Unknown, Untypable, NotConstant):
        return None
    if isinstance(
        record.error, NotImplementedError
    ):  # a typed form has declined, and Python may not
        return None
    if writer.has_sets and _may_show_order(record, operands):
        if not writer.keeps_order:
            return None
        writer.is_fixed = False
    # A kernel is typed apart from any call, and reads only the library, which does not change.
    is_in_kernel = FUNCTION.name not in cx.guards.scope
    if (record.is_closed or is_in_kernel) and writer.is_fixed:
        cx.inputs.origins[id(record)] = record, source
        if record.error is not None:
            cx.raise_(
                type(record.error), instance=_baked(cx, record.error, source.attribute("error"))
            )
        if _is_fixed(record.result):
            return _baked(cx, record.result, source.attribute("result"))
    path = guarded(cx, source, record)
    return None if path is None else outcome(cx, path)


def guarded(cx: Context, source: Template, record: Evaluation) -> Path | None:
    """Has the guards ask for the record at each call, unless it might not hold all through one."""
    if FUNCTION.name not in cx.guards.scope:
        return None
    if reads_what_changes(cx, record) or not _can_be_renewed(record.result, record, set()):
        return None
    label = cx.guards.label_of(source)
    if str(label) in cx.decisions.lessons.boxed:  # an escape may change what it reads
        return None
    path = cx.guards.root(source, label)
    for owner, *key in cx.changes():
        cx.guards.fact(path.var.attribute("may_read").call(owner.var, *key))
    if record.floats:
        cx.inputs.assumed_constant.append(cx.guards.step(path, PARENT.attribute("floats")))
    return path


def outcome(cx: Context, path: Path) -> Abstract:
    """Of the `Evaluation` that a path leads to."""
    if error := cx.guards.fact(path.var.attribute("raised")):
        cx.raise_(error, instance=Unread(cx.guards.step(path, PARENT.attribute("error"))))
    return _renewed(cx, cx.guards.step(path, _RESULT), path.obj, {})


def reads_what_changes(cx: Context, record: Evaluation) -> bool:
    """The program's writes are not real yet, and what is differentiated is no constant."""
    is_written = any(record.may_read(owner.obj, *key) for owner, *key in cx.changes())
    active = [x.path.obj for x in cx.differentiated if isinstance(x, Ref) and x.path]
    return is_written or any(map(record.may_read, active))


def _is_fixed(x: Any) -> bool:
    """Whether it can be kept in the program, or be made again from its parts."""
    if type(x) in (tuple, list):
        return all(map(_is_fixed, x))
    if type(x) is dict:
        return all(map(is_key, x)) and all(map(_is_fixed, x.values()))
    if type(x) in (set, frozenset):
        return all(map(is_key, x))
    if isinstance(x, np.generic):
        return is_supported(x.dtype)
    is_code = isinstance(x, (type, types.FunctionType, np.ufunc, *_METHODS))
    return is_key(x) or type(x) is float or x is NotImplemented or is_code or purity.is_value(x)


def _baked(cx: Context, x: Any, origin: Template) -> Abstract:
    pending = [(x, origin)]
    while pending:
        part, source = pending.pop()
        if type(part) in (tuple, list, dict):
            keys = part if type(part) is dict else range(len(part))
            pending += [(part[key], source.item(key)) for key in keys]
        elif not is_key(part):
            cx.inputs.origins.setdefault(id(part), (part, source))
    return containers.adopt(cx, x)


def _can_be_renewed(x: Any, record: Evaluation, seen: set[int]) -> bool:
    """The record is used again and again, so nothing may be able to change what is new in it."""
    if id(x) in seen or not record.is_new(x):
        return True
    seen.add(id(x))
    if type(x) in (tuple, list, dict) or (isinstance(x, tuple) and hasattr(x, "_fields")):
        parts = x.values() if type(x) is dict else x
        return all(_can_be_renewed(part, record, seen) for part in parts)
    if isinstance(x, _METHODS):
        return _can_be_renewed(x.__self__, record, seen) or type(x) is not types.MethodType
    if type(x) is types.FunctionType:
        return not x.__closure__
    if type(x) is np.ndarray:
        return is_supported(x.dtype)
    if is_node(x):
        return all(_can_be_renewed(part, record, seen) for part in runtime.fields(x).values())
    return _is_fixed(x) or isinstance(
        x, (*_READ_ONLY, types.ModuleType, enum.Enum, int, float, complex)
    )


def _renewed(cx: Context, path: Path, record: Evaluation, made: dict[int, Abstract]) -> Abstract:
    """What is new in a result is copied, as if the operation had just made it."""
    obj = path.obj
    if type(obj) is set and record.is_new(obj):
        return Static(set(cx.guards.fact(call("frozenset", path.var))))
    is_container = isinstance(obj, tuple | list | dict | np.ndarray) or is_node(obj)
    if not (is_container and record.is_new(obj)):
        return Unread(path)
    if id(obj) not in made:
        x = made[id(obj)] = cx.inputs.load(path)
        if isinstance(x, Ref) and is_node(obj):
            own = made[id(obj)] = Ref(x.cls, cx.b.block, cx.site)
            fields = cx.contents(x)
            parts = tuple(_renewed(cx, item.path, record, made) for item in fields.items)
            cx.state[own] = replace(fields, items=parts)
        elif isinstance(x, Arr):
            made[id(obj)] = Arr(cx.b.copy(x.value), x.ordered)
        elif isinstance(x, Tup | Ref):
            contents: Any = x if isinstance(x, Tup) else cx.contents(x)
            items = tuple(_renewed(cx, item.path, record, made) for item in contents.items)
            made[id(obj)] = contents = replace(contents, items=items)
            if type(obj) is list:
                made[id(obj)] = containers.new_list(cx, items)
            elif type(obj) is dict:
                made[id(obj)] = containers.new_dict(cx, contents.entries)
    return made[id(obj)]


# Attributes, items and calls of objects that have no native form


def attribute(
    cx: Context, typed: Callable[[Abstract], Abstract], owner: Abstract, name: str
) -> Any:
    """A compiled method is looked up when it is called, since it keeps its owner."""
    if is_foreign(owner) or isinstance(owner, Static):
        cls = type(owner.path.obj if is_foreign(owner) else owner.obj)  # type: ignore[attr-defined]
    else:
        cls = (
            str
            if isinstance(owner, Choice | Text)
            else getattr(getattr(owner, "cls", None), "obj", object)
        )

    if is_table(owner) and name in ("get", "keys", "values", "items"):
        cx.inputs.looked_into.add(owner.path)  # type: ignore[attr-defined]
        entries = cx.force(cx.inputs.follow(owner.path, call("dict", PARENT)))  # type: ignore[attr-defined]
        if len(entries.path.obj) <= MOST_MEMBERS and all(map(is_key, entries.path.obj)):  # type: ignore[attr-defined]
            return cx.attribute(entries, name)

    def found(owner: Abstract) -> Abstract:
        try:
            return typed(owner)
        except Untypable:
            if isinstance(owner, Choice) or not _is_library_method(cls, name):
                raise
            return bind(Intrinsic(_method), owner, Static(name))

    if isinstance(owner, Choice) and all(type(x.obj) is str for x in owner.options):
        if _is_library_method(str, name):  # the call is typed for each option, and not the look-up
            return bind(Intrinsic(_chosen_method), owner, Static(name))
    return typed_or_evaluated(cx, found, lambda x: x.attribute(name), owner)


def is_table(x: Any) -> bool:
    """Whether it is a foreign object that is read just as a dict is, whatever it holds."""
    return is_foreign(x) and type(x.path.obj) in (collections.OrderedDict, collections.defaultdict)


def _is_library_method(cls: type, name: str) -> bool:
    member = runtime.member(cls, name) if not issubclass(cls, type) else None
    if type(member) in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return True
    return type(member) is types.FunctionType and purity.is_pure(member)


@takes_foreign
def _chosen_method(cx: Context, owner: Any, name: Any, /, *args: Any, **kwargs: Any) -> Abstract:
    return each_option(cx, owner, lambda x: cx.call(cx.attribute(x, name.obj), args, kwargs))  # type: ignore[no-any-return]


@takes_foreign
def _method(cx: Context, owner: Abstract, name: Any, /, *args: Any, **kwargs: Any) -> Abstract:
    def form(owner: Template, *parts: Template) -> Template:
        return call_form(kwargs)(owner.attribute(name.obj), *parts)

    def refuse(owner: Abstract, *_: Abstract) -> Abstract:
        cx.refuse(f"{member_phrase(describe(cx.force(owner)), name.obj)} has no native form")

    is_signature = is_foreign(owner) and type(owner.path.obj) is inspect.Signature  # type: ignore[attr-defined]
    if is_signature and name.obj in ("bind", "bind_partial") and cx.in_users_code:
        given = Tup(args), containers.new_dict(cx, kwargs)
        return cx.call(Static(BoundArguments), [owner, name, *given], {})
    return typed_or_evaluated(cx, refuse, form, owner, *args, *kwargs.values())


def memoised(cx: Context, function: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    """The guards call a function with `lru_cache`, and what it gives is the caller's object.

    So its body may run early, or for a branch that is not taken. Where that could show, it has to
    be pure.
    """
    writer, form, given = DirectWriter(cx), call_form(kwargs), [*args, *kwargs.values()]
    try:
        source = form(function.path.var, *map(writer.write, given))
    except Unknown:
        cx.refuse(f"an argument of `{function.path.text}` is not known before the call")
    if cx.b.block is not cx.inputs.top or _has_had_effects(cx):
        body = form(function.path.var.attribute("__wrapped__"), *map(writer.write, given))
        _expect_pure(cx, body, function.path)
    cx.inputs.assumed_constant += function.path, *writer.given
    cx.inputs.looked_into.add(function.path)
    try:
        return Unread(cx.guards.root(source, cx.guards.label_of(source)))
    except Exception as error:
        pass_on_interruption(error)
        cx.refuse(f"`{function.path.text}` raises {type(error).__name__}")


def _has_had_effects(cx: Context) -> bool:
    """On the caller's objects or arrays, so far."""
    written = (op.args[0].root for op in cx.inputs.top.walk() if op.kind in WRITES)
    has_escapes = any(not escape.is_output for _, escape in cx.escapes.values())
    return bool(cx.changes()) or has_escapes or any(x in cx.inputs.parameters for x in written)


def _expect_pure(cx: Context, body: Any, path: Path) -> None:
    names = [Name(f"a{k}") for k in range(1 + len(body.args))]
    source = (
        f"lambda {', '.join(map(str, names))}: {Call(names[0], tuple(names[1:]), body.keywords)}"
    )
    try:
        record = evaluate(call("evaluated", source, body.function, *body.args), cx.guards.scope)
    except NotConstant:
        record = None
    if record is None or reads_what_changes(cx, record):
        cx.refuse(f"`{path.text}` may have effects the first time that it is called")


def dispatched(cx: Context, function: Static, cls: Static) -> Abstract:
    """What a function made by `singledispatch` calls for a class."""
    if function.path is None or (expression := expression_for(cx, cls)) is None:
        cx.refuse(f"{describe(function)} has no native form")
    return cx.inputs.follow(function.path, PARENT.attribute("dispatch").call(expression))


def items_of(cx: Context, x: Abstract) -> Abstract:
    """A tuple of what going over it gives, if it is known. Otherwise `x` itself."""
    is_simple = isinstance(getattr(x, "obj", None), str | bytes) or (_is_set(x) and len(x.obj) < 2)  # type: ignore[attr-defined]
    if is_foreign(x) or (isinstance(x, Static) and not is_simple):
        return evaluated(cx, call_form(), [Static(tuple), x], Writer(cx, unrolls=False)) or x
    return x
