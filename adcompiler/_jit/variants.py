"""A function typed for one kind of call, with the guard that recognises such calls."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from adcompiler._compiler.infer.boundary.guards import EQUAL, LAYOUT, RULE, SAME, STEP, Line
from adcompiler._compiler.infer.boundary.interface import Interface, Request
from adcompiler._compiler.infer.boundary.runtime import fits
from adcompiler._compiler.modes import Mode
from adcompiler._errors import Location, Untypable, unexpected
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.executables import Executable, Generated, Native, Scope, filled
from adcompiler._jit.fingerprints import digest, fingerprint
from adcompiler._jit.locks import compiling
from adcompiler._library import registry

VARIABLE = re.compile(r"\b_v[0-9]+_\b")


@dataclass
class Typing:
    """All that is kept on disk. In `lines`, objects are there as their fingerprints."""

    lines: list[Line]
    careful: bool
    program: bytes = b""
    interface: Interface | None = None
    reason: str = ""  # why there is no program
    where: Location | None = None

    def recognise(self, request: Request) -> list[Line] | None:
        """The lines with this process's objects, if they hold for the request."""
        scope = {**NAMESPACE, "f": request.function, "args": request.args, "kwargs": request.kwargs}
        lines = []
        try:
            for line in self.lines:
                found = eval(line.expression, scope)
                if line.kind == STEP:
                    scope[line.expected] = found
                elif not (
                    fits(found, line.expected)
                    if line.kind == LAYOUT
                    else fingerprint(found) == line.expected
                ):
                    return None
                lines.append(line if line.kind in (STEP, LAYOUT) else line._replace(expected=found))
        except Exception:  # the call is of another kind, so a step leads nowhere
            return None
        return lines


def portable(lines: Sequence[Line]) -> list[Line]:
    return [
        line if line.kind in (STEP, LAYOUT) else line._replace(expected=fingerprint(line.expected))
        for line in lines
    ]


class Variant:
    def __init__(self, typing: Typing, lines: list[Line], backend: str) -> None:
        self.typing, self.lines, self.interface = typing, lines, typing.interface
        self.kind = Generated if backend == "numpy" else Native
        self.executables: dict[Mode, Executable | Untypable] = {}
        self.needs_care: set[Mode] = set()
        script, constants = self.guard_script("return None", checks_layouts=True)
        source = "\n    ".join(["def bind(f, args, kwargs):", *script, "return locals()"])
        exec(source, constants)
        self.bind: Callable[[Any, Any, Any], Scope | None] = constants["bind"]

    def guard_script(self, on_miss: str, checks_layouts: bool) -> tuple[list[str], Scope]:
        """Statements over `f`, `args` and `kwargs`, and the globals that they need."""
        constants, body = dict(NAMESPACE), []
        identified = {f"rule_kind({line.expression})" for line in self.lines if line.kind == SAME}
        for kind, expression, expected in self.lines:
            name = f"_k{len(constants)}_"
            if kind == STEP:
                body.append(f"{expected} = {expression}")
                continue
            # A new rule outdates every variant, but a function may be a new one with old code.
            if kind == RULE and (not registry.generation["rules"] or expression in identified):
                continue
            constants[name] = expected
            if kind == LAYOUT:
                fails = f"not fits({expression}, {name})" if checks_layouts else ""
            elif expression == "tuple(kwargs)" and not expected:
                fails = "kwargs"
            else:
                fails = f"({expression}) {'!=' if kind in (EQUAL, RULE) else 'is not'} {name}"
            body += [f"if {fails}: {on_miss}"] * bool(fails)
        guarded = ["try:", *(f"    {line}" for line in body), "except Exception:", f"    {on_miss}"]
        return guarded, constants

    @functools.cached_property
    def identity(self) -> str:
        return digest(self.typing.program)

    def executable(self, mode: Mode) -> Executable:
        """Raises Untypable if this derivative has no typed form."""
        if mode not in self.executables:
            with compiling():
                if mode not in self.executables:
                    try:
                        self.executables[mode] = self.kind(self.typing.program, self.identity, mode)
                    except Untypable as error:
                        self.executables[mode] = error.with_traceback(None)
                    except Exception as error:
                        self.executables[mode] = unexpected(error)
        found = self.executables[mode]
        if isinstance(found, Untypable):
            raise Untypable(found.reason, found.where)
        return found

    @functools.cached_property
    def finishing(self) -> CodeType:
        """Makes the writes and leaves the value in `_value_`, from the results in `_r_`."""
        assert self.interface is not None
        lines = [*self.interface.after, f"_value_ = {self.interface.result}"]
        return compile(filled("\n".join(lines), "_r_"), "<adcompiler>", "exec")

    @functools.cached_property
    def mirroring(self) -> CodeType:
        assert self.interface is not None
        mirrors = filled(", ".join(self.interface.mirrors), "_g_")
        return compile(f"[{mirrors}]", "<adcompiler>", "eval")
