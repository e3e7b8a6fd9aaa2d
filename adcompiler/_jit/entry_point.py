"""Generates the function that serves the usual call of one kind: guards, machine code, answer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy._core import umath

from adcompiler._compiler.infer.boundary.interface import copy_of
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.ir.templates import Template
from adcompiler._compiler.modes import Care, Mode
from adcompiler._jit.attempts import trapped_errors
from adcompiler._jit.executables import Native, Scope
from adcompiler._jit.invocation import Invocation
from adcompiler._library import registry
from adcompiler._sampling import profiling
from adcompiler._tape import state

Function = Callable[..., Any]


class Recipe(NamedTuple):
    """What the usual call does around the machine code. Templates may name `helpers`."""

    answer: Template  # over the program's results, which are also all in `_r_`
    seeds: Sequence[Template] = ()  # the tangents or cotangents; they may raise CheckFailed
    helpers: Scope | None = None
    # What the generated function takes, and the statements that make `args` and `kwargs` of it.
    parameters: str = "*args, **kwargs"
    prologue: str = "pass"
    conditions: Sequence[Template] = ()  # which must hold besides the guards
    gathers: bool = False  # as in a `Mode`
    pauses: bool = False  # likewise; the program then takes copies, which are in `_inputs_`


def usual_executable(
    call: Invocation, mode: Mode, gathers: bool = False, pauses: bool = False
) -> Native | None:
    """The machine code that the last run ended with, if it needs nothing of Python."""
    variant, interface = call.variant, call.interface
    care = Care.WATCHFUL if mode in variant.needs_care else Care.NONE
    executable = variant.executable(mode._replace(care=care, gathers=gathers, pauses=pauses))
    if not isinstance(executable, Native) or executable.callbacks:
        return None
    return None if interface.generators or interface.boxed else executable


_errstates: dict[Any, Any] = {}


def share_errstate() -> None:
    """Swaps NumPy's error state for the first equal one, which a fast path knows at sight."""
    if (errors := getattr(umath, "_extobj_contextvar", None)) and np.geterrcall() is None:
        errors.set(_errstates.setdefault((*np.geterr().values(), np.getbufsize()), errors.get()))


def fast_path(call: Invocation, mode: Mode, recipe: Recipe, general: Function) -> Function:
    """Takes calls like this one, and hands any other to `general`."""
    variant, interface = call.variant, call.interface
    # It holds what `np.errstate` set, and is far quicker to read than `np.geterr()`.
    errors = getattr(umath, "_extobj_contextvar", None)
    executable = usual_executable(call, mode, recipe.gathers, recipe.pauses)
    if executable is None or errors is None:
        return general
    guards, scope = variant.guard_script("break", checks_layouts=False)
    scope.update(
        recipe.helpers or {},
        _general_=general,
        _entry_=executable.entry,
        _trapped_=trapped_errors,
        _expected_=trapped_errors(),
        _state_=state,
        _Unusual_=CheckFailed,
    )
    if "f" not in recipe.parameters.split(", "):
        scope["f"] = call.scope["f"]
    scope.update(_errors_=errors.get, _usual_=errors.get(), _generation_=registry.generation)
    unchanged = f"_generation_['rules'] == {registry.generation['rules']}"
    same_errors = "(_errors_() is _usual_ or _trapped_() == _expected_)"
    copies = {name: copy_of(name).name for name in interface.patched}
    inputs = [copies.get(interface.inputs[k], interface.inputs[k]) for k in interface.passed]
    copying = [f"{copy} = {name}.copy()" for name, copy in copies.items()]
    if recipe.pauses:
        pairs = zip(inputs, call.inputs(), strict=True)
        kept = (f"{name}.copy('K')" if type(x) is np.ndarray else name for name, x in pairs)
        copying, inputs = [*copying, f"_inputs_ = [{', '.join(kept)}]"], ["*_inputs_"]
    body = [
        *recipe.prologue.splitlines(),
        *guards,
        *(f"if not {condition}: break" for condition in recipe.conditions),
        *copying,
        f"try: _r_ = _entry_({', '.join([*inputs, *map(str, recipe.seeds)])})",
        "except _Unusual_: break",
        "if type(_r_) is int: break",
        *(line.over("_r_") for line in interface.after),
        f"return {recipe.answer.over('_r_')}",
    ]
    lines = [
        f"def call({recipe.parameters}):",
        f"    while {same_errors} and not _state_.tapes and {unchanged}:",
        *(f"        {line}" for line in body),
        f"    return _general_({recipe.parameters})",
    ]
    exec(compile("\n".join(lines), "<adcompiler>", "exec"), scope)
    function: Function = scope["call"]
    if recipe.helpers or executable.is_draft:
        return function

    from adcompiler._jit.native_entry import native_fast_path

    context = errors, errors.get()
    native = native_fast_path(
        variant, call.scope, executable.entry, context, function, recipe.answer
    )
    return native or function


class FastPaths:
    """Makes each from the second call of its kind, so that what is called once pays nothing."""

    def __init__(self, general: Function) -> None:
        self._general = general
        self._made: dict[Any, Function | None] = {}

    def after(
        self, call: Invocation, mode: Mode, recipe: Callable[[], Recipe | None], kind: Any = None
    ) -> Function:
        """What should take the call that follows this one."""
        if mode in call.variant.at_poles or call.variant.over_budget or profiling.files is not None:
            return self._general
        key = call.variant, mode, mode in call.variant.needs_care, kind
        if key not in self._made:
            self._made[key] = None
        elif self._made[key] is None:
            found = recipe()
            self._made[key] = (
                fast_path(call, mode, found, self._general) if found else self._general
            )
        return self._made[key] or self._general
