"""One derivative of one typed program, as machine code or as generated Python."""

import traceback
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._cache import disk_cache
from adcompiler._compiler.ir.failures import ERRORS, CheckFailed, StackFull
from adcompiler._compiler.ir.nodes import saving_loops
from adcompiler._compiler.ir.templates import Slot, tuple_of
from adcompiler._compiler.modes import VALUE, Mode
from adcompiler._errors import Location, LoopOutOfMemory
from adcompiler._jit import budget, serialisation

Scope = dict[str, Any]  # what callbacks can name
Executable = Callable[[Sequence[Any], Scope], tuple[Any, ...]]


class Native:
    def __init__(self, program: bytes, identity: str, mode: Mode) -> None:
        from adcompiler._compiler.backends.llvm import loading

        self.has_budget = mode.kind != VALUE and not mode.checkpoints
        key = f"code {identity} {mode} {loading.identity()}"
        if data := disk_cache.load(key):
            compiled = loading.Compiled.from_bytes(data)
        else:
            loading.begin_libraries(block := serialisation.load(program))
            from adcompiler._compiler.backends.llvm.compiler import compile_program
            from adcompiler._compiler.pipeline import derive

            block = derive(block, mode, native=True)
            options = not mode.care, mode.marks_lines, self.has_budget
            compiled = compile_program(block, *options, seconds_left=budget.for_machine_code)
            disk_cache.store(key, compiled.to_bytes())
        self.checks, self.is_draft = compiled.checks, compiled.draft_of is not None
        if self.is_draft:
            from adcompiler._jit.drafts import Draft

            entries = Draft(compiled, key).entries()
        else:
            entries = loading.load(compiled)
        self.entry, self.resumption = entries[0], entries[-1]  # two only in a mode that pauses
        self.callbacks = [eval(source).__code__ for source in compiled.callbacks]

    def __call__(self, inputs: Sequence[Any], scope: Scope) -> tuple[Any, ...]:
        return self._run(self.entry, inputs, scope)

    def resume(self, inputs: Sequence[Any], scope: Scope) -> tuple[Any, ...]:
        """Takes the last result of a call, and then the cotangents."""
        return self._run(self.resumption, inputs, scope)

    def _run(
        self, entry: Callable[..., Any], inputs: Sequence[Any], scope: Scope
    ) -> tuple[Any, ...]:
        if self.callbacks:
            functions = [types.FunctionType(code, scope) for code in self.callbacks]

            def callback(number: int, *operands: Any) -> tuple[Any, ...]:
                result = functions[number](*operands)
                return result if type(result) is tuple else () if result is None else (result,)

            with np.errstate(all="ignore"):
                results = entry(*inputs, callback)
        else:
            results = entry(*inputs)
        if type(results) is int:
            if results < 0:
                raise CheckFailed("an argument differs")
            reason, error, filename, line, *spots = self.checks[results]
            failure = ERRORS[error](reason)
            failure.spots = tuple(spots)
            failure.where = Location(filename, line, "") if filename else None
            if isinstance(failure, StackFull) and not self.has_budget:
                raise LoopOutOfMemory.at([failure.where] if failure.where else [])
            raise failure
        return results  # type: ignore[no-any-return]


class Generated:
    def __init__(self, program: bytes, identity: str, mode: Mode) -> None:
        from adcompiler._compiler.backends.python.emit import Boundary, emit_function
        from adcompiler._compiler.pipeline import derive

        block = derive(serialisation.load(program), mode, native=False)
        lengths = {dim for param in block.params for dim in param.shape}
        inputs = {p: f"_p{k}_" for k, p in enumerate(block.params) if p not in lengths}
        parameters = ", ".join(inputs.values())
        for param, name in list(inputs.items()):
            for axis, dim in enumerate(param.shape):
                inputs.setdefault(dim, f"{name}.shape[{axis}]")
        result = tuple_of(map(Slot, range(len(block.results))))
        boundary = Boundary("program", parameters, [], set(), inputs, [], result)
        self.module: Scope = {}
        self.saving_loops = [op.where for op in saving_loops(block) if op.where]
        exec(
            compile(emit_function(boundary, block), f"<adcompiler {identity}>", "exec"), self.module
        )

    def __call__(self, inputs: Sequence[Any], scope: Scope) -> tuple[Any, ...]:
        function = types.FunctionType(self.module["program"].__code__, {**scope, **self.module})
        try:
            with np.errstate(all="ignore"):
                return function(*inputs)  # type: ignore[no-any-return]
        except MemoryError as error:
            if not self.saving_loops:
                raise
            traceback.clear_frames(error.__traceback__)  # which hold the stacks
            raise LoopOutOfMemory.at(self.saving_loops) from error
