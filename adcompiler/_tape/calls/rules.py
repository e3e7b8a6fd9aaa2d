"""Applies a rule from the registry to one call, with the keywords that all of NumPy shares."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library import registry
from adcompiler._library.registry import Function, Rule
from adcompiler._library.signatures import Parameters, out_position, parameters, positional_names
from adcompiler._source.origin import is_trusted
from adcompiler._tape.calls import array_subclasses, fast_paths, masked_arrays, opaque, primitives
from adcompiler._tape.calls.elementwise import REALS, apply_elementwise
from adcompiler._tape.calls.items import store_result, write_elements
from adcompiler._tape.calls.layouts import Layouts
from adcompiler._tape.calls.reach import ATOMS, SCALARS, reachable, reaches_active
from adcompiler._tape.calls.watching import watched
from adcompiler._tape.recording import is_active, state
from adcompiler._tape.refusals import name_of, refuse
from adcompiler._tape.steps import announce_write
from adcompiler._tape.switches import Sides, watched_sides

_UFUNC_OPTIONS = frozenset({"dtype", "casting", "order", "subok", "signature"})
_NO_VALUE = np._NoValue  # type: ignore[attr-defined]
_OVERRIDES = ("__array_function__", "__array_wrap__")
_DEFERRING = "sum prod mean std var max min cumsum cumprod clip take repeat squeeze transpose"
_METHOD_BEHIND = {name: name for name in _DEFERRING.split()} | {"amax": "max", "amin": "min"}
_FLAT = ATOMS | SCALARS | {np.ndarray}


def _parameter_names(rule: Rule) -> Iterable[str]:
    try:
        return inspect.signature(rule.target).parameters
    except (TypeError, ValueError):
        return ()


class RuleCall:
    """What runs in place of a function that has a rule."""

    def __init__(
        self, rule: Rule, function: Function, transformed: Callable[[Any], Function]
    ) -> None:
        self.rule, self.function, self.transformed = rule, function, transformed
        self.special_cases = rule.special_cases
        self.written = rule.writes
        self.out_position = out_position(rule.target)
        if self.written and self.written[0] == self.out_position:
            self.out_position = None  # the rule does the storing itself
        self.is_ufunc = isinstance(rule.target, np.ufunc)
        self.overwrites = any(n.startswith("overwrite") for n in _parameter_names(rule))
        home = getattr(rule.target, "__module__", None) or "numpy"
        self.is_numpy = home.startswith("numpy")
        self.arity = len(rule.partials) if isinstance(rule, registry.Elementwise) else None
        is_repeatable = home.startswith(("numpy", "scipy")) and not rule.writes
        self.layouts = Layouts(function, transformed) if is_repeatable else None
        self.fast_path = fast_paths.fast_path(rule, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.fast_path and (tape := state.only):
            if not tape.journal or (self.arity and REALS.issuperset(map(type, args))):
                if (result := self.fast_path(tape, args, kwargs)) is not None:
                    return result
        elif not state.only and (sides := watched_sides()):
            return self._with_switches(sides, args, kwargs)
        return self._general(args, kwargs)

    def _with_switches(self, sides: Sides, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._general(args, kwargs)
        if isinstance(self.rule, registry.Elementwise):
            sides.note_elementwise(self.rule.name, args[: self.arity])
        elif getattr(self.function, "__name__", "") in ("max", "min", "amax", "amin"):
            sides.note_choice(args[0], result)
        elif type(self.rule) in (registry.Inert, registry.Converts) and not is_active(result):
            if not str(getattr(self.function, "__module__", "")).startswith("adcompiler"):
                sides.note((args, kwargs), result)
        return result

    def _general(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        position = self.out_position
        if position is not None and len(args) > position:
            args, kwargs = self._with_keyword_out(position, args, kwargs)
        if kwargs.get("out") is not None and (position is not None or self._out_is_array(kwargs)):
            return self._into(args, kwargs)
        if kwargs:
            kwargs = {name: value for name, value in kwargs.items() if value is not _NO_VALUE}
            if position is not None:
                kwargs.pop("out", None)
        return self._value(args, kwargs)

    def _may_overwrite(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        """Whether an option such as SciPy's `overwrite_a` lets the call spoil its arguments."""
        given = {**dict(zip(positional_names(self.rule.target), args, strict=False)), **kwargs}
        return any(value for name, value in given.items() if name.startswith("overwrite"))

    def _out_is_array(self, kwargs: dict[str, Any]) -> bool:
        if self.written and self.written[1] == "out":
            return False
        module = getattr(self.rule.target, "__module__", None) or "numpy"
        return isinstance(kwargs["out"], np.ndarray) and module.startswith(("numpy", "scipy"))

    def _with_keyword_out(
        self, position: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self.is_ufunc:
            return args[:position], {**kwargs, "out": args[position:]}
        later = zip(positional_names(self.rule.target)[position:], args[position:], strict=False)
        return args[:position], {**kwargs, **dict(later)}

    def _into(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        given = kwargs["out"]
        outs = given if isinstance(given, tuple) else (given,)
        arrays = [out for out in outs if isinstance(out, np.ndarray)]
        for out in arrays:
            announce_write(out)
        if not arrays and any(out not in (None, ...) for out in outs):
            return self.function(*args, **kwargs)  # which raises
        if not reaches_active(*args, *kwargs.values()):
            return self.function(*args, **kwargs)
        kwargs = {name: x for name, x in kwargs.items() if x is not _NO_VALUE and name != "out"}
        mask = kwargs.pop("where", True) if self.is_ufunc else True
        with np.errstate(**({} if mask is True else {"all": "ignore"})):  # type: ignore[arg-type]
            operands = list(map(masked_arrays.data_of, args)) if self.is_ufunc else args
            computed = self._value(operands, kwargs)
        results = list(computed) if len(outs) > 1 else [computed]
        casting = kwargs.get("casting", "same_kind") if self.is_ufunc else "unsafe"
        for position, (out, result) in enumerate(zip(outs, results, strict=True)):
            if out is ...:  # asks for an array where there would be a scalar
                results[position] = self.transformed(np.asanyarray)(result)
            if not isinstance(out, np.ndarray):
                continue
            if not self.is_ufunc and np.shape(result) != out.shape:
                raise ValueError(f"an output of shape {out.shape} cannot hold {np.shape(result)}")
            if mask is True:
                store_result(out, result, casting)
            else:
                chosen = np.broadcast_to(mask, out.shape)
                write_elements(out, chosen, self.transformed(_selected)(result, chosen))
            if self.is_ufunc and masked_arrays.is_masked(out):  # this is how NumPy sets its mask
                self.transformed(out.__array_wrap__)(out, (self.function, (*args, out), position))
            results[position] = out
        return tuple(results) if len(outs) > 1 else results[0]

    def _value(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        rule, function = self.rule, self.function
        values = (*args, *kwargs.values()) if kwargs else args
        if not _FLAT.issuperset(map(type, values)):
            for value in values:
                watched(value)
        if self.written is not None:
            position, name = self.written
            target = args[position] if position < len(args) else kwargs.get(name)
            for array in reachable([target]):
                if isinstance(array, np.ndarray):
                    announce_write(array)
        elif type(rule) is registry.Inert and not self.special_cases:
            return function(*args, **kwargs)
        if not reaches_active(*values):
            is_plain = _FLAT.issuperset(map(type, values)) or not any(map(_is_callback, values))
            if is_plain and not (self.overwrites and self._may_overwrite(args, kwargs)):
                return opaque.check_parsed(function(*args, **kwargs), args)
            return opaque.run_unrecorded(function, args, kwargs, reachable(values))
        if not _FLAT.issuperset(map(type, values)) and masked_arrays.needs_masks(rule, values):
            return masked_arrays.call_with_masks(
                rule, self._value, self.transformed, function, args, kwargs
            )
        if self.is_numpy and not _FLAT.issuperset(map(type, args)):
            if self.is_ufunc and (found := self._overridden(args, kwargs)) is not NotImplemented:
                return found
            if self._defers_to(args[0]):
                return self.transformed(function.__wrapped__)(*args, **kwargs)  # type: ignore[attr-defined]
            if self.written is None and type(rule) in (registry.Composite, registry.Primitive):
                if any(map(array_subclasses.is_instance, args)):
                    return self._with_subclasses(args, kwargs)
            args = [self._as_array(arg) for arg in args]
        elif getattr(function, "__module__", None) == "math":
            args = [self._as_float(arg) for arg in args]
        try:
            for applies, definition in self.special_cases:
                if applies(*args, **kwargs):
                    return self._defined_by(definition, args, kwargs)
            result = self._active_value(args, kwargs)
        except Refusal as refusal:
            raise refuse(refusal.reason, refusal.advice) from None
        if (tape := state.only) and tape.journal and type(rule) is not registry.Composite:
            tape.journal.note(function, args, kwargs, result)
        return result

    def _overridden(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What an operand's own `__array_ufunc__` answers."""
        for arg in args:
            method = getattr(type(arg), "__array_ufunc__", None)
            if type(method) is FunctionType and not isinstance(arg, np.ndarray):
                found = self.transformed(method)(arg, self.function, "__call__", *args, **kwargs)
                if found is not NotImplemented:
                    return found
        return NotImplemented

    def _defers_to(self, value: Any) -> bool:
        """Whether NumPy's source ends in a method of the operand's, as `np.sum` does."""
        name = _METHOD_BEHIND.get(getattr(self.function, "__name__", ""))
        if not name or not hasattr(self.function, "__wrapped__"):
            return False
        if type(method := getattr(type(value), name, None)) is not FunctionType:
            return False
        if isinstance(value, np.ndarray):
            return not is_trusted(method.__code__.co_filename)
        return not hasattr(value, "__array_function__")

    def _as_float(self, value: Any) -> Any:
        method = getattr(type(value), "__float__", None)
        return self.transformed(method)(value) if type(method) is FunctionType else value

    def _as_array(self, value: Any) -> Any:
        """What NumPy makes of an object that offers `__array__` or is a sequence, and no more."""
        method = getattr(type(value), "__array__", None)
        if method is None and isinstance(value, Sequence) and not isinstance(value, list | tuple):
            method = None if hasattr(value, getattr(self.function, "__name__", "")) else _members
        if type(method) is not FunctionType or any(hasattr(value, name) for name in _OVERRIDES):
            return value
        if self.is_ufunc and hasattr(value, "__array_ufunc__"):
            return value
        return self.transformed(method)(value) if reaches_active(value) else value

    def _with_subclasses(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Rules are written for plain arrays, so the plain call gives the result's class."""
        like = self.function(*args, **kwargs)
        plain = [np.asarray(x) if array_subclasses.is_instance(x) else x for x in args]
        result = self._value(plain, kwargs)
        if not array_subclasses.is_alike(result, like):
            raise refuse(
                f"a subclass of ndarray changes what {name_of(self.rule.target)} computes",
                "Convert it with np.asarray first.",
            )
        return array_subclasses.in_place_of(like, result, args, self.transformed(np.reshape))

    def _active_value(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        function = self.function
        if self.is_ufunc and "where" in kwargs:
            # With no `out`, the elements that are left out may hold anything.
            kwargs = {name: value for name, value in kwargs.items() if name != "where"}
        match rule := self.rule:
            case registry.Elementwise():
                known = Parameters(("x",) * len(rule.partials), _UFUNC_OPTIONS, False)
                if len(args) != self.arity:
                    function(*args, **kwargs)  # which raises, if the call is simply wrong
                    raise refuse(f"cannot differentiate {name_of(rule.target)} called like this")
                primitives.check_arguments(rule.target, known, args, kwargs)
                return apply_elementwise(rule, function, args, kwargs)
            case registry.Primitive():
                return primitives.apply_primitive(rule, function, args, kwargs)
            case registry.Composite():
                return self._defined_by(rule.definition, args, kwargs)
            case registry.Rearranges():
                return primitives.apply_rearrangement(rule, function, args, kwargs)
            case registry.Converts():
                return primitives.apply_conversion(function, args, kwargs)
            case registry.View():
                return primitives.apply_view(function, args, kwargs)
        assert isinstance(rule, registry.Inert)
        if self.written is not None and is_active(args[self.written[0]]):
            raise refuse(f"cannot differentiate the write that {name_of(rule.target)} makes")
        return function(*args, **kwargs)

    def _defined_by(self, definition: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        primitives.check_arguments(self.rule.target, parameters(definition), args, kwargs)
        result = self.transformed(definition)(*args, **kwargs)
        if self.layouts is None or (self.overwrites and self._may_overwrite(args, kwargs)):
            return result
        return self.layouts.applied(result, args, kwargs)


def _members(sequence: Any) -> list[Any]:
    return [member for member in sequence]


def _selected(values: Any, mask: np.ndarray) -> Any:
    return np.broadcast_to(values, mask.shape)[mask]


def _is_callback(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)
