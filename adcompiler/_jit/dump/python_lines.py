"""Runs the escapes of a dumped module. They share one tape, as they do in a real call."""

import ast
import functools
import itertools
import linecache
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.observed import Array, Items, Number, Observed, Plain
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._jit.escapes import results
from adcompiler._source import fragments
from adcompiler._source.fragments import MISSING, Exit
from adcompiler._tape.calls.dispatch import call, transformed
from adcompiler._tape.recording import Tape, fresh, recording
from adcompiler._tape.steps import tracked_copy
from adcompiler._tape.sweep import Sweep

_numbers = itertools.count(1)
_PLAIN = {None: Plain.NONE, MISSING: Plain.MISSING, object: Plain.OBJECT}


class Python:
    """Runs the lines that have no native form, for one call of a dumped function.

    `namespace` holds their globals. Typed code knows any other object by a number, which is its key
    in `objects`. Those that are given here have the numbers -1, -2 and so on.
    """

    def __init__(
        self, namespace: dict[str, Any], objects: Sequence[Any] = (), records: bool = True
    ) -> None:
        self.namespace, self.tape = namespace, Tape() if records else None
        self.objects = {-number: x for number, x in enumerate(objects, 1)}
        self._sweep: Sweep | None = None
        self._steps_left = 0

    def __getitem__(self, number: int) -> "Shared":
        """One of `objects`, as a variable for `call`."""
        return Shared(self.objects[number])

    def call(
        self,
        text: str,
        variables: dict[str, Any] | None = None,
        *,
        gives: Any = None,
        by: Sequence[str] = (),
        leaves: Sequence[str] | None = None,
        writes: Sequence[str] = (),
    ) -> tuple[Any, ...]:
        """Evaluates `text`, and returns the parts of its value and last a pullback.

        `gives` is the value's type: a class of numbers, an array such as `"f64[:, :]"`, `object`,
        `None`, a tuple of types, or a list of alternatives. An array comes after all the numbers,
        among which are its lengths. The pullback takes a cotangent for each float part, and gives
        one for each variable in `by`. The arrays in `writes` come back after the value's own.

        With `leaves`, the text is a statement, and its value is how it ended, what it returned, and
        what it has assigned to each of those variables.
        """
        given = {name: _private(x) for name, x in (variables or {}).items()}
        names = (*given, *(name for name in leaves or () if name not in given))
        code = _compiled(text, names, None if leaves is None else tuple(leaves))
        function: Any = FunctionType(code, self.namespace)
        inputs, tape = [given.get(name, MISSING) for name in names], self.tape
        with recording((tape,) if tape else ()):
            first = len(tape.steps) if tape else 0
            sources = [(tape.activate(given[x]), given[x]) for x in by] if tape else []
            held = [(transformed(function) if tape else function)(*inputs)]
            if tape and tape.refusal:
                raise tape.refusal
            if leaves is not None:
                held[0] = _ended(held[0], [given.get(name, MISSING) for name in leaves])
            flat = results.Flattened(self.objects)
            if gives is not None:
                results.note_arrays(held, 0, ())
                try:
                    flat.add(_observed(gives), held[0])
                except results.Unexpected:
                    raise CheckFailed(f"`{text}` does not give {gives}, as it did") from None
            arrays: list[Any] = [
                np.zeros((0,) * x.ndim, x.dtype) if type(x) is results.Absent else x
                for x in flat.arrays
            ]
            arrays += [tracked_copy(given[name]) for name in writes]
            floats = [*flat.floats, *(x for x in arrays if x.dtype.kind in "fc")]
            refs = list(map(tape.ref, floats)) if tape else []
        for name, before in (variables or {}).items():
            if _is_typed_array(before) and name not in writes:
                if before.tobytes() != given[name].tobytes():
                    raise CheckFailed(f"`{text}` writes to {name}, as it did not before")
        steps = first, len(tape.steps) if tape else 0
        back = functools.partial(self._back, steps, refs, sources)
        scalars = (np.asarray(x)[()] if isinstance(x, float | complex) else x for x in flat.scalars)
        return (*scalars, *(x.copy() for x in arrays), back)

    def _back(self, steps: tuple[int, int], refs: Any, sources: Any, *cotangents: Any) -> Any:
        assert self.tape is not None
        first, last = steps
        if self._sweep is None or last > self._steps_left:  # a backward pass begins
            self._sweep, self._steps_left = Sweep(self.tape, call, False), len(self.tape.steps)
        self._undo_to(last)
        for ref, cotangent in zip(refs, cotangents, strict=True):
            if ref is not None:
                self._sweep.add(ref, _private(cotangent))
        self._undo_to(first)
        return tuple(self._cotangent(ref, x) for ref, x in sources)

    def _cotangent(self, ref: Any, value: Any) -> Any:
        assert self._sweep is not None
        if isinstance(value, np.ndarray):
            return np.array(self._sweep.read(ref)) if value.size else np.zeros_like(value)
        return np.asarray(value).dtype.type(self._sweep.cotangents[ref] or 0)

    def _undo_to(self, step: int) -> None:
        assert self.tape is not None and self._sweep is not None
        self._sweep.run(self.tape.steps[step : self._steps_left])
        self._steps_left = step

    def rewind(self) -> None:
        """Before each backward pass."""
        self._sweep = None


class Shared:
    """Marks an object of the caller's among the variables, so that it is not copied."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj


def _is_typed_array(x: Any) -> bool:
    return type(x) is np.ndarray


def _private(x: Any) -> Any:
    if isinstance(x, Shared):
        return x.obj
    if isinstance(x, float | complex | np.inexact):
        return fresh(x)
    return x.copy() if _is_typed_array(x) else x


def _ended(result: tuple[Any, ...], before: list[Any]) -> tuple[Any, ...]:
    way, returned, *left = result
    assigned = (MISSING if new is old else new for new, old in zip(left, before, strict=True))
    return way, returned if way == Exit.RETURN else MISSING, *assigned


@functools.lru_cache(256)
def _compiled(text: str, names: tuple[str, ...], leaves: tuple[str, ...] | None) -> CodeType:
    body = ast.parse(text).body
    tree: Any = ast.parse(f"def line({', '.join(names)}): return 0, None")
    (definition,) = tree.body
    if leaves is None:
        definition.body[0].value = body.pop().value  # type: ignore[attr-defined]
        definition.body[:0] = body
    else:
        definition.body[:0] = map(fragments.with_returns, body)
        for node in fragments.own_nodes(ast.Module(definition.body, [])):
            if isinstance(node, ast.Return):
                node.value.elts += [ast.Name(name, ast.Load()) for name in leaves]  # type: ignore[union-attr]
    # The tape finds the source of this function, and of any inside it, as it would in a notebook.
    whole, filename = ast.unparse(ast.fix_missing_locations(tree)), f"<dump line {next(_numbers)}>"
    linecache.cache[filename] = len(whole), None, f"{whole}\n".splitlines(True), filename
    return next(x for x in compile(whole, filename, "exec").co_consts if type(x) is CodeType)


def _observed(gives: Any) -> Observed:
    if isinstance(gives, list):
        return tuple(x for each in gives for x in _observed(each))
    if isinstance(gives, tuple):
        return (Items(tuple(map(_observed, gives))),)
    if isinstance(gives, str):
        name = gives.partition("[")[0]
        dtype = np.dtype(bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")
        return (Array(dtype.str, (None,) * gives.count(":")),)
    return (_PLAIN[gives] if gives in _PLAIN else Number(gives),)
