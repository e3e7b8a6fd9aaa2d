"""Types a call of a library's function by the first of its record's forms that fits."""

import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler._compiler.infer.boundary import inputs
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.boundary.outputs import name_of
from adcompiler._compiler.infer.calls import callbacks
from adcompiler._compiler.infer.calls.table import DEFINITIONS, HANDLERS
from adcompiler._compiler.infer.context import Conflict, Dead, Kwargs, Restart
from adcompiler._compiler.infer.language import builtins, containers, operators
from adcompiler._compiler.infer.numeric import arithmetic, conversion, indexing
from adcompiler._compiler.infer.values import Abstract, Arr, Static, describe
from adcompiler._compiler.ir import templates
from adcompiler._compiler.ir.functions import FUNCTIONS, evaluator
from adcompiler._errors import Untypable
from adcompiler._library import registry

if TYPE_CHECKING:
    from adcompiler._compiler.infer.calls.inlining import Interpreter

_DEFINITION = templates.call("rule_of", PARENT).attribute("definition")
Form = Callable[[Sequence[Abstract], Kwargs], Abstract]


def forms(cx: "Interpreter", function: Static, rule: registry.Rule | None) -> list[Form]:
    """In the order of the registry's docstring. There are none for a user's own function."""
    target, name = function.obj, describe(function)
    found: list[Form] = []
    operation = rule.name if isinstance(rule, registry.Elementwise) else name
    is_known = isinstance(rule, registry.Elementwise) or evaluator(name) is target
    if handler := HANDLERS.get(id(rule.spellings[0] if rule and rule.is_operation else target)):
        found.append(partial(cx.handle, handler, name))
    elif is_known and operation in FUNCTIONS and not (rule and rule.typed):
        found.append(partial(_map, cx, target, operation))
    elif type(rule) is registry.Inert and getattr(target, "__module__", "") == "math":
        found.append(lambda args, kwargs: operators.fold(cx, target, *args, **kwargs))
    if typed := (rule and rule.typed) or DEFINITIONS.get(id(target)):
        found.append(partial(cx.inline_definition, typed))
    if isinstance(rule, registry.Composite) and not rule.special_cases:
        found.append(partial(_defined, cx, function, rule.definition))
    if not (found or (rule and rule.result)) and (source := _numpy_source(target)):
        found.append(partial(_through_source, cx, source))
    if callbacks.is_possible(target, rule):
        found.append(partial(_called_back, cx, function))
    if rule and not found:
        found.append(lambda args, kwargs: cx.refuse(f"{name} has no native form"))
    return found


def call(
    cx: "Interpreter", function: Static, forms: list[Form], args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    target, outer = function.obj, cx.open_forms
    if "out" in kwargs and containers.is_none(cx.force(kwargs["out"])):
        kwargs = {keyword: x for keyword, x in kwargs.items() if keyword != "out"}
    if "out" in kwargs or (isinstance(target, np.ufunc) and len(args) > target.nin):
        return _into(cx, function, args, kwargs)
    key = cx.site, id(target)
    choice = cx.decisions.failed_forms.get(key, 0)
    # A definition may call its own function on constants, which must not inline it again.
    while choice < len(forms) and (id(target), choice) in outer:
        choice += 1
    if choice >= len(forms):
        cx.refuse(f"{describe(function)} has no native form")
    if getattr(forms[choice], "func", None) in (_defined, _through_source):
        cx.open_forms = (*outer, (id(target), choice))
    try:
        return forms[choice](args, kwargs)
    except Untypable as error:
        if choice + 1 == len(forms):
            raise
        if isinstance(error, Conflict):  # peeling a loop is tried first
            error.next_form = error.next_form or {key: choice + 1}
            raise
        cx.decisions.failed_forms[key] = choice + 1
        raise Restart from None
    finally:
        cx.open_forms = outer


def _map(
    cx: "Interpreter", target: Any, operation: str, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if kwargs or target is np.float_power or len(args) != getattr(target, "nin", len(args)):
        cx.refuse(f"{target.__name__} has no native form for these arguments")
    if getattr(target, "__module__", "") == "math":
        return builtins.math_function(operation, cx, *map(cx.force, args))
    return arithmetic.elementwise(cx, operation, [conversion.numeric(cx, x) for x in args])


def _defined(
    cx: "Interpreter", function: Static, definition: Any, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if inputs.package_of(definition) == "adcompiler":
        return cx.inline_definition(definition, args, kwargs)
    if function.path is None or inputs.package_of(definition) == "numpy":
        cx.refuse(f"{describe(function)} has a user's definition, and a library calls it")
    return cx.call(cx.inputs.follow(function.path, _DEFINITION), args, kwargs)


def _numpy_source(target: Any) -> types.FunctionType | None:
    source = target.__wrapped__ if type(target) is type(np.sum) else target
    is_numpys = type(source) is types.FunctionType and inputs.package_of(source) == "numpy"
    return source if is_numpys else None


def _through_source(
    cx: "Interpreter", source: Any, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    """What stops NumPy's source means little to a user, and NumPy may catch what it raises."""
    where = cx.b.where
    try:
        return cx.inline_definition(source, args, kwargs)
    except (Untypable, Dead) as error:
        if isinstance(error, Conflict) and error.loop != ():  # peeling a loop may help
            raise
        raise Untypable(f"{source.__name__} has no native form", where) from error


def _called_back(
    cx: "Interpreter", function: Static, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    expression = function.path.var if function.path else name_of(function.obj)
    if expression is None:
        cx.refuse(f"{describe(function)} has no native form")
    return callbacks.call_back(cx, function.obj, expression, args, kwargs)


def _into(
    cx: "Interpreter", function: Static, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    """A call with `out`."""
    is_ufunc = isinstance(function.obj, np.ufunc)
    count = function.obj.nin if is_ufunc else len(args)
    others = {keyword: x for keyword, x in kwargs.items() if keyword != "out"}
    outs = [*args[count:], *([kwargs["out"]] if "out" in kwargs else [])]
    if len(outs) != 1 or (is_ufunc and others) or not isinstance(out := cx.force(outs[0]), Arr):
        cx.refuse(f"{describe(function)} has no native form for these arguments")
    value = conversion.numeric(cx, result := cx.call(function, args[:count], others)).value
    if not is_ufunc:
        if (value.dtype, len(value.shape)) != (out.value.dtype, len(out.value.shape)):
            cx.refuse(f"{describe(function)} has no native form for this `out`")
        arithmetic.conformed(cx, value, out.value.shape, stretches=False)
    if not np.can_cast(value.dtype, out.value.dtype, "same_kind"):
        raise Dead("a result does not fit the dtype of `out`")
    if len(value.shape) > len(out.value.shape):
        raise Dead("the shapes do not match")
    indexing.write(cx, indexing.Selection(out.value, [], [], 0), result)
    return out
