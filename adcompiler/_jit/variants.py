"""A function typed for one kind of call, with the guard that recognises such calls."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from adcompiler._cache.locks import compiling
from adcompiler._compiler.infer.boundary.guards import KEYWORDS, Guard, Test, call_scope
from adcompiler._compiler.infer.boundary.interface import Interface, Request
from adcompiler._compiler.infer.boundary.runtime import fits
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.ir.templates import call, evaluate, list_of
from adcompiler._compiler.modes import Mode
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location, Obstacle, Untypable, pass_on_interruption, unexpected
from adcompiler._jit import budget, serialisation
from adcompiler._jit.callbacks import NAMESPACE
from adcompiler._jit.class_lookups import ClassLookups
from adcompiler._jit.executables import Executable, Generated, Native, Scope
from adcompiler._jit.fingerprints import digest, fingerprint
from adcompiler._library import registry
from adcompiler._sampling import file_number, profiling

_PORTABLE = Test.BIND, Test.LAYOUT  # what these expect means the same in any process


@dataclass
class Typing:
    """All that is kept on disk. The guards expect fingerprints, in place of objects."""

    guards: list[Guard]
    lessons: Lessons
    program: bytes = b""
    interface: Interface | None = None
    obstacle: Obstacle | None = None  # why there is no program

    def recognise(self, request: Request) -> list[Guard] | None:
        """The guards with this process's objects, if they hold for the request."""
        scope, guards = call_scope(request.function, request.args, request.kwargs), []
        try:
            for test, subject, expected in self.guards:
                found = evaluate(subject, scope)
                if test is Test.BIND:
                    scope[expected.name] = found
                elif not (
                    fits(found, expected) if test is Test.LAYOUT else fingerprint(found) == expected
                ):
                    return None
                guards.append(Guard(test, subject, expected if test in _PORTABLE else found))
        except Exception as error:  # the call is of another kind, so a path leads nowhere
            pass_on_interruption(error)
            return None
        return guards


def portable(guards: Sequence[Guard]) -> list[Guard]:
    return [
        guard if guard.test in _PORTABLE else guard._replace(expected=fingerprint(guard.expected))
        for guard in guards
    ]


class Variant:
    def __init__(self, typing: Typing, guards: list[Guard], backend: str) -> None:
        self.typing, self.guards, self.interface = typing, guards, typing.interface
        # What runs once, and has no loop, is not worth machine code.
        is_brief = self.interface and self.interface.is_partial and not self.interface.has_loops
        self.kind = Generated if backend == "numpy" or is_brief else Native
        self.executables: dict[Mode, Executable | Untypable] = {}
        self.needs_care: set[Mode] = set()  # those that have met zero times inf or NaN
        self.over_budget: set[Mode] = set()  # those that run with checkpoints from now on
        self.at_poles: set[Mode] = set()  # those whose last run had to be traced
        self.sites: dict[int, Any] = {}  # of its escapes
        self.restarts: Counter[Obstacle] = Counter()  # failed runs that the tape then completed
        self.has_completed = False  # a call with escapes has, so its lessons are known to hold
        self.shortfall: budget.Shortfall | None = None  # if its typing ran out of time
        script, constants = self.guard_script("return None", checks_layouts=True)
        source = "\n    ".join(["def bind(f, args, kwargs):", *script, "return locals()"])
        exec(source, constants)
        self.bind: Callable[[Any, Any, Any], Scope | None] = constants["bind"]

    def guard_script(self, on_miss: str, checks_layouts: bool) -> tuple[list[str], Scope]:
        """Statements over `f`, `args` and `kwargs`, and the globals that they need."""
        constants, body = dict(NAMESPACE), []
        lookups = ClassLookups(constants)
        identified = {call("rule_kind", x) for test, x, _ in self.guards if test is Test.SAME}
        for test, subject, expected in self.guards:
            name = f"_k{len(constants)}_"
            if test is Test.BIND:
                body += lookups.statements(expected, subject, on_miss)
                continue
            # A new rule outdates every variant, but a function may be a new one with old code.
            if test is Test.RULE and (not registry.generation["rules"] or subject in identified):
                continue
            constants[name] = expected
            if test is Test.SAME:
                lookups.fixed[subject] = expected
            if test is Test.LAYOUT:
                fails = f"not fits({subject}, {name})" if checks_layouts else ""
            elif subject == KEYWORDS and not expected:
                fails = "kwargs"
            else:
                fails = f"{subject} {'is not' if test is Test.SAME else '!='} {name}"
            body += [f"if {fails}: {on_miss}"] * bool(fails)
        handler = ["except Exception as _e_:", "    pass_on_interruption(_e_)", f"    {on_miss}"]
        return ["try:", *(f"    {line}" for line in body), *handler], constants

    @functools.cached_property
    def identity(self) -> str:
        return digest(self.typing.program)

    def executable(self, mode: Mode) -> Executable:
        """Raises Untypable if this derivative has no typed form."""
        if (files := profiling.files) is not None:
            mode = mode._replace(marks_lines=True)
            files.update(self._files)
        if mode not in self.executables:
            with compiling, budget.counted():
                if mode not in self.executables:
                    try:
                        self.executables[mode] = self.kind(self.typing.program, self.identity, mode)
                    except Untypable as error:
                        self.executables[mode] = error.with_traceback(None)
                    except Exception as error:
                        self.executables[mode] = unexpected(error)
        found = self.executables[mode]
        if isinstance(found, Untypable):
            raise Untypable(*found.obstacle)
        return found

    @functools.cached_property
    def lines(self) -> set[Location]:
        program = serialisation.load(self.typing.program)
        return {Location(*op.where) for op in program.walk() if op.where}

    @functools.cached_property
    def has_fixed_pattern(self) -> bool:
        from adcompiler._compiler.autodiff.patterns import has_fixed_pattern

        return has_fixed_pattern(serialisation.load(self.typing.program))

    @functools.cached_property
    def _files(self) -> dict[int, str]:
        return {file_number(line.filename): line.filename for line in self.lines}

    @functools.cached_property
    def finishing(self) -> CodeType:
        """Makes the writes and leaves the value in `_value_`, from the results in `_r_`."""
        assert self.interface is not None
        lines = [line.over("_r_") for line in self.interface.after]
        lines.append(f"_value_ = {self.interface.result.over('_r_')}")
        return compile("\n".join(lines), "<adcompiler>", "exec")

    @functools.cached_property
    def mirroring(self) -> CodeType:
        assert self.interface is not None
        return compile(list_of(self.interface.mirrors).over("_g_"), "<adcompiler>", "eval")
