"""Types a call of a library's function by the first of its record's forms that fits."""

import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adcompiler._compiler.infer.boundary import kinds
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.calls import callbacks, kernels
from adcompiler._compiler.infer.calls.table import HANDLERS
from adcompiler._compiler.infer.context import Conflict, Dead, Kwargs, Restart
from adcompiler._compiler.infer.language import builtins, constants, containers
from adcompiler._compiler.infer.numeric import arithmetic, conversion, ufuncs
from adcompiler._compiler.infer.numeric.complex_numbers import holds_complex
from adcompiler._compiler.infer.values import (
    Abstract,
    Opaque,
    Static,
    describe,
    describe_call,
    is_none,
)
from adcompiler._compiler.ir import templates
from adcompiler._compiler.ir.functions import FUNCTIONS, evaluator
from adcompiler._errors import Untypable
from adcompiler._library import registry, signatures
from adcompiler._library.engine import stop_gradient
from adcompiler._library.inner_loops import home_of
from adcompiler._library.numpy import complex_numbers, keywords

if TYPE_CHECKING:
    from adcompiler._compiler.infer.calls.inlining import Typer

_DEFINITION = templates.call("rule_of", PARENT).attribute("definition")
_NO_VALUE = np._NoValue  # type: ignore[attr-defined]


class Form(NamedTuple):
    """One way to type a call."""

    type_call: Callable[[Sequence[Abstract], Kwargs], Abstract]
    like: Any = None  # a function with the parameters that it takes
    is_once: bool = False  # a call of the same function inside it goes on to the next form
    is_real: bool = False  # it does not hold for complex arguments
    is_complex: bool = False  # it holds only for those
    skipped: int = 0  # the first parameters of `like`, which the call does not give

    def takes(self, args: Sequence[Abstract], kwargs: Kwargs) -> bool:
        count = self.skipped + len(args)
        return self.like is None or signatures.accepts(self.like, count, tuple(kwargs))


def main_spelling(function: Static, rule: registry.Rule | None) -> Static:
    """A method is typed as the function that shares its record."""
    is_method = isinstance(function.obj, types.MethodDescriptorType) or _ufunc_behind(function)
    return Static(rule.spellings[0]) if is_method and rule and rule.spellings else function


def _ufunc_behind(function: Static) -> np.ufunc | None:
    owner = getattr(function.obj, "__self__", None)
    return owner if isinstance(owner, np.ufunc) else None


def forms(cx: "Typer", function: Static, rule: registry.Rule | None) -> list[Form]:
    """In the order of the registry's docstring. There are none for a user's own function."""
    target, name = function.obj, describe(function)
    if rule is None and (ufunc := _ufunc_behind(function)):
        method = Static(getattr(np.ufunc, name))
        return [Form(lambda args, kwargs: cx.call(method, [Static(ufunc), *args], kwargs))]
    if rule and rule.machine:
        return [
            Form(
                partial(kernels.call_kernel, cx, rule),
                is_real=not rule.holds_for_complex(rule.machine),
            ),
            Form(partial(_called_back, cx, function, rule.result)),
        ]
    found: list[Form] = []
    operation = rule.name if isinstance(rule, registry.Elementwise) else name
    is_known = isinstance(rule, registry.Elementwise) or evaluator(name) is target
    is_maths = type(rule) is registry.Inert and getattr(target, "__module__", "") == "math"
    if isinstance(rule, registry.Elementwise) and rule.typed_if_complex:
        found.append(Form(partial(cx.inline_definition, rule.typed_if_complex), is_complex=True))
    if handler := HANDLERS.get(id(target)):
        found.append(Form(partial(cx.handle, handler, describe_call(function)), handler, skipped=1))
    elif is_known and operation in FUNCTIONS and not (rule and rule.typed):
        found.append(Form(partial(_map, cx, target, operation)))
    elif rule and rule.folds:
        found.append(Form(partial(_folded, cx, target)))
    elif rule and is_maths and not rule.typed:
        found.append(Form(lambda args, kwargs: constants.fold(cx, target, *args, **kwargs)))
    if rule and rule.typed:
        typed = partial(cx.inline_definition, rule.typed)
        found.append(Form(typed, rule.typed, bool(handler), not rule.holds_for_complex(rule.typed)))
        if rule.is_heavy:  # its definition is for the tape alone
            return [*found, _refusal(cx, function, rule)]
    if _has_inner_loop(target, rule):
        found.append(Form(partial(_inner_loop, cx, target)))
    elif isinstance(rule, registry.Composite | registry.Structural) and not rule.special_cases:
        found.append(Form(partial(_defined, cx, function, rule.definition), is_once=True))
    is_open = (not found or type(rule) is registry.Rule) and not (rule and rule.result)
    if is_open and (source := _numpy_source(target)):
        found.append(Form(partial(_by_numpys_source, cx, function, source), is_once=True))
    if result := callbacks.declared_result(target, rule):
        found.append(Form(partial(_called_back, cx, function, result)))
    if rule and not found:
        found.append(_refusal(cx, function, rule))
    return found


def _refusal(cx: "Typer", function: Static, rule: registry.Rule) -> Form:
    return Form(
        lambda *_: cx.refuse(
            f"{describe_call(function)} has no native form", is_cheap=rule.is_heavy
        )
    )


def call(
    cx: "Typer", function: Static, forms: list[Form], args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    target, outer = function.obj, cx.open_forms
    args, kwargs = _with_keyword_out(target, args, kwargs)
    if "out" in kwargs or (kwargs and isinstance(target, np.ufunc) and not target.signature):
        return cx.inline_definition(keywords.call, [function, *args], kwargs)
    key = cx.site, id(target)
    choices = [
        choice
        for choice in range(cx.decisions.failed_forms.get(key, 0), len(forms))
        if (id(target), choice) not in cx.open_forms and forms[choice].takes(args, kwargs)
    ]
    if any(forms[choice].is_real or forms[choice].is_complex for choice in choices):
        is_complex = any(holds_complex(cx, x) for x in (*args, *kwargs.values()))
        choices = [
            k for k in choices if not (forms[k].is_real if is_complex else forms[k].is_complex)
        ]
    if not choices:
        cx.refuse(f"{describe_call(function)} has no native form for these arguments")
    choice = choices[0]
    if forms[choice].is_once:
        cx.open_forms = (*cx.open_forms, (id(target), choice))
    try:
        return forms[choice].type_call(args, kwargs)
    except Untypable as error:
        if len(choices) == 1:
            raise
        if isinstance(error, Conflict):  # peeling a loop is tried first
            error.next_form = error.next_form or {key: choice + 1}
            raise
        cx.decisions.failed_forms[key] = choice + 1
        raise Restart from None
    finally:
        cx.open_forms = outer


def _with_keyword_out(
    target: Any, args: Sequence[Abstract], kwargs: Kwargs
) -> tuple[Sequence[Abstract], Kwargs]:
    """Also drops the keywords that only say that nothing was given."""
    is_private = getattr(target, "__name__", "").startswith("_")  # it just passes `out` on
    position = None if is_private else signatures.out_position(target)
    if position is not None and len(args) > position:
        names = ("out",) if isinstance(target, np.ufunc) else signatures.positional_names(target)
        later = names[names.index("out") :]
        if len(args) - position <= len(later):
            args, kwargs = args[:position], dict(zip(later, args[position:], strict=False)) | kwargs
    return args, {
        name: x
        for name, x in kwargs.items()
        if getattr(x, "obj", None) is not _NO_VALUE and not (name == "out" and is_none(x))
    }


def _folded(cx: "Typer", target: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    """The record vouches that the result follows from the arguments, so it needs no guard."""
    given = [containers.known(cx, x, "an option") for x in (*args, *kwargs.values())]
    try:
        result = target(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
    except (LookupError, TypeError, ValueError) as error:
        raise Dead(f"{type(error).__name__} is raised") from None
    return containers.adopt(cx, result)


def _map(
    cx: "Typer", target: Any, operation: str, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if kwargs or len(args) != getattr(target, "nin", len(args)):
        cx.refuse(f"{target.__name__} has no native form for these arguments")
    if getattr(target, "__module__", "") == "math":
        return builtins.math_function(operation, cx, *map(cx.force, args))
    if operation == "sign" and holds_complex(cx, args[0]):
        return cx.inline_definition(complex_numbers.direction, args, {})
    return arithmetic.elementwise(cx, operation, [conversion.numeric(cx, x) for x in args])


def _has_inner_loop(target: Any, rule: registry.Rule | None) -> bool:
    """Whether the IR, which lacks this ufunc, can have all its derivatives from the registry."""
    if not home_of(target) or getattr(rule, "name", target.__name__) in FUNCTIONS:
        return False
    if rule is None or isinstance(rule, registry.Elementwise | registry.Inert):
        return True
    return registry.elementwise_named(f"{target.__name__}[0]") is not None


def _inner_loop(cx: "Typer", ufunc: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    if kwargs or len(args) != ufunc.nin:
        cx.refuse(f"{ufunc.__name__} has no native form for these arguments")
    operands = [conversion.numeric(cx, x) for x in args]
    if isinstance(registry.lookup(ufunc), registry.Inert):
        operands = [
            conversion.numeric(cx, cx.call(Static(stop_gradient), [x], {})) for x in operands
        ]
    return ufuncs.through_inner_loop(cx, ufunc, operands)


def _defined(
    cx: "Typer", function: Static, definition: Any, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if kinds.package_of(definition) == "adcompiler":
        return cx.inline_definition(definition, args, kwargs)
    if function.path is None or kinds.package_of(definition) == "numpy":
        cx.refuse(f"{describe(function)} has a user's definition, and a library calls it")
    return cx.call(cx.inputs.follow(function.path, _DEFINITION), args, kwargs)


def _numpy_source(target: Any) -> types.FunctionType | None:
    source = target.__wrapped__ if type(target) is type(np.sum) else target  # type: ignore[attr-defined]
    is_numpys = type(source) is types.FunctionType and kinds.package_of(source) == "numpy"
    return source if is_numpys else None


def _by_numpys_source(
    cx: "Typer", function: Static, source: Any, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if result := constants.of_pure_call(cx, function, args, kwargs, lengths_only=True):
        return result
    return through_source(cx, source, lambda: cx.inline_definition(source, args, kwargs))


def through_source(cx: "Typer", source: Any, inline: Callable[[], Abstract]) -> Abstract:
    """What stops a library's source means little to a user, and it may catch what it raises."""
    where = cx.b.where
    try:
        return inline()
    except (Untypable, Dead, RecursionError) as error:
        if isinstance(error, Conflict) and error.loop != ():  # peeling a loop may help
            raise
        raise Untypable(f"{describe_call(Static(source))} has no native form", where) from error


def _called_back(
    cx: "Typer", function: Static, result: Any, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if value := constants.of_pure_call(cx, function, args, kwargs, lengths_only=True):
        return value
    name, rule = describe(function), registry.lookup(function.obj)
    like = cx.inline_definition(result, args, kwargs)
    if args and isinstance(generator := cx.force(args[0]), Opaque):
        method = generator.expression.attribute(name)
        return callbacks.call_back(cx, name, method, args[1:], kwargs, like, effect="draw")
    expression = function.path.var if function.path else name_of(function.obj)
    if expression is None:
        cx.refuse(f"{name} has no native form")
    may_alias = bool(rule and rule.may_alias)
    return callbacks.call_back(cx, name, expression, args, kwargs, like, may_alias=may_alias)
