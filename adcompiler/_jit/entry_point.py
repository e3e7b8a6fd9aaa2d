"""Generates the function that serves a gradient's usual call: guards, machine code, result."""

from collections.abc import Callable
from typing import Any

from numpy._core import umath

from adcompiler._compiler.infer.boundary.interface import Interface, copy_of
from adcompiler._compiler.ir.templates import tuple_of
from adcompiler._compiler.modes import Care, Form, Mode
from adcompiler._jit.attempts import traps_float_errors
from adcompiler._jit.executables import Native
from adcompiler._jit.invocation import Invocation
from adcompiler._library import registry
from adcompiler._tape import state

Function = Callable[..., Any]


def fast_path(call: Invocation, mode: Mode, form: Form, general: Function) -> Function:
    """Takes calls like this one, and hands any other to `general`."""
    variant, interface = call.variant, call.interface
    care = Care.WATCHFUL if mode in variant.needs_care else Care.NONE
    executable = variant.executable(mode._replace(care=care))
    # It holds what `np.errstate` set, and is far quicker to read than `np.geterr()`.
    errors = getattr(umath, "_extobj_contextvar", None)
    is_plain = isinstance(executable, Native) and not (
        executable.callbacks or interface.generators or interface.boxed
    )
    if not isinstance(executable, Native) or not is_plain or errors is None:
        return general
    guards, scope = variant.guard_script("break", checks_layouts=False)
    scope.update(
        f=call.scope["f"],
        _general_=general,
        _entry_=executable.entry,
        _traps_=traps_float_errors,
        _state_=state,
    )
    scope.update(_errors_=errors.get, _quiet_=errors.get(), _generation_=registry.generation)
    unchanged = f"_generation_['rules'] == {registry.generation['rules']}"
    quiet = "(_errors_() is _quiet_ or not _traps_())"
    copies = {name: copy_of(name).name for name in interface.patched}
    inputs = [interface.inputs[k] for k in interface.passed]
    body = [
        *guards,
        *(f"{copy} = {name}.copy()" for name, copy in copies.items()),
        f"_r_ = _entry_({', '.join(copies.get(name, name) for name in inputs)})",
        "if type(_r_) is int: break",
        *(line.over("_r_") for line in interface.after),
        f"return {_answer(interface, form)}",
    ]
    lines = [
        "def call(*args, **kwargs):",
        f"    while {quiet} and not _state_.tapes and {unchanged}:",
        *(f"        {line}" for line in body),
        "    return _general_(*args, **kwargs)",
    ]
    exec(compile("\n".join(lines), "<adcompiler>", "exec"), scope)

    from adcompiler._jit.native_entry import native_fast_path

    context, function = (errors, errors.get()), scope["call"]
    native = native_fast_path(variant, call.scope, executable.entry, context, function, form)
    return native or function  # type: ignore[no-any-return]


def _answer(interface: Interface, form: Form) -> str:
    mirrors = [interface.mirrors[position] for position in form.order]
    gradient = (tuple_of(mirrors) if form.is_many else mirrors[0]).over("_r_", interface.results)
    result = interface.result.over("_r_")
    if form.with_value:
        return f"{result}, {gradient}"
    return f"{gradient}, {result}[1]" if form.has_aux else gradient
