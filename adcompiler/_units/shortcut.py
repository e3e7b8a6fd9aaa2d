"""Generates the function that serves a gradient's usual call: guards, machine code, result."""

import re
from collections.abc import Callable
from typing import Any

from numpy._core import umath

from adcompiler._dynamic import state
from adcompiler._rules import registry
from adcompiler._units.executables import Native, filled
from adcompiler._units.modes import Mode
from adcompiler._units.variants import Variant

Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def shortcut(
    variant: Variant, mode: Mode, f: Any, answer: Callable[[str, list[str]], str], general: Shortcut
) -> Shortcut | None:
    """`answer` joins the texts of the value and of the gradients. Other calls go to `general`."""
    interface = variant.interface
    assert interface is not None
    executable = variant.executable(mode._replace(careful=mode in variant.needs_care))
    error_state = getattr(umath, "_extobj_contextvar", None)
    if not isinstance(executable, Native) or executable.callbacks or interface.generators:
        return None
    if error_state is None:
        return None
    miss = "return _general_(args, kwargs)"
    guards, scope = variant.guard_script("break", checks_layouts=False)
    scope.update(f=f, _general_=general, _entry_=executable.entry, _state_=state)
    scope.update(_errors_=error_state.get, _quiet_=error_state.get(), _rules_=registry.generation)
    count = len(interface.wrt)
    mirrors = [
        re.sub(r"_g_\[([0-9]+)\]", lambda k: f"_r_[{int(k[1]) - count}]", filled(mirror, "_g_"))
        for mirror in interface.mirrors
    ]
    inputs = ", ".join(interface.inputs[k] for k in interface.passed)
    usual = (
        f"_errors_() is _quiet_ and not _state_.tapes and _rules_[0] == {registry.generation[0]}"
    )
    body = [
        *guards,
        f"_r_ = _entry_({inputs})",
        "if type(_r_) is int: break",
        *(filled(line, "_r_") for line in interface.after),
        f"return {answer(filled(interface.result, '_r_'), mirrors)}",
    ]
    lines = [
        "def call(args, kwargs):",
        f"    while {usual}:",
        *(f"        {line}" for line in body),
    ]
    # The entry gives Python's floats already.
    source = re.sub(r"\bfloat\((_r_\[-?[0-9]+\])\)", r"\1", "\n".join([*lines, f"    {miss}"]))
    exec(compile(source, "<adcompiler>", "exec"), scope)
    return scope["call"]  # type: ignore[no-any-return]
