"""Compiled programs as bytes, and as functions that Python can call. Imports no generator."""

import ctypes
import dataclasses
import functools
import importlib
import io
import json
from collections.abc import Callable
from typing import Any

from adcompiler import _sampling
from adcompiler._compiler.backends.llvm import foreign, machine, settings, support, threads
from adcompiler._compiler.backends.llvm.jobs import Job
from adcompiler._compiler.ir.nodes import F32, F64, Block, Kind, Op, real_dtype
from adcompiler._dataclasses import dataclass

ENTRY, RESUMPTION = "ad_entry", "ad_resume"
_RUNTIME_EXPORTS = (
    "open close pooled_bytes take_gil poll count_work launch share allocate extend swap".split()
) + ["array_new", "keep"]
# Positions in NumPy's table of C functions.
_NUMPY_TABLE = {"ad_array_type": 2, "ad_array_from": 69, "ad_array_copy": 50, "ad_array_new": 93}
_NUMPY_TABLE |= {"ad_set_handler": 304, "ad_get_handler": 305, "ad_default_handler": 306}
_METH_FASTCALL = 0x80


@dataclass
class Compiled:
    code: list[bytes]  # object files
    checks: list[tuple[Any, ...]]  # the reason, error class, file, line and spots of each
    callbacks: list[str]
    routines: list[str]  # those of `support` that it calls
    draws: list[str]
    foreign: list[str]
    needs_runtime: bool
    pauses: bool = False
    draft_of: list[tuple[str, str]] | None = None  # if the code is not optimised, its LLVM text
    seconds: float = 0.0  # that optimising it would take

    def optimised(self) -> "Compiled":
        assert self.draft_of is not None
        code = machine.compile_together(self.draft_of)
        return dataclasses.replace(self, code=code, draft_of=None, seconds=0.0)

    def to_bytes(self) -> bytes:
        description = vars(self) | {"code": list(map(len, self.code))}
        return json.dumps(description).encode() + b"\n" + b"".join(self.code)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Compiled":
        """Raises ValueError if the data is not what `to_bytes` gives."""
        line, _, code = data.partition(b"\n")
        try:
            description, file = json.loads(line), io.BytesIO(code)
            compiled = cls(**description | {"code": list(map(file.read, description["code"]))})
            compiled.checks = list(map(tuple, compiled.checks))
        except (TypeError, KeyError) as error:
            raise ValueError("not a compiled program") from error
        return compiled


def identity() -> str:
    """What compiled code depends on, besides the program and the versions of the software."""
    return f"{machine.host_identity()} {settings.GUARD_BYTES} {settings.memory_budget.value}"


class _MethodDefinition(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


def begin_libraries(program: Block) -> None:
    """Has other threads compile the routines that a program looks likely to call."""
    if threads.get_num_threads() == 1:
        return
    ops = list(program.walk())
    on_arrays = [op for op in ops if not all(x.is_small for x in op.args + op.outs)]
    for bits in {8 * real_dtype(op.outs[0].dtype).itemsize for op in on_arrays if _is_product(op)}:
        support.begin(f"ad_gemm_f{bits}")
    if on_arrays or any(op.kind is Kind.LOOP for op in ops):
        machine.begin_library(_runtime_name(), _runtime_job)
    if on_arrays:
        support.begin("ad_parallel")


def _is_product(op: Op) -> bool:
    return op.kind is Kind.MATMUL and real_dtype(op.outs[0].dtype) in (F32, F64)


def load(compiled: Compiled) -> list[Callable[..., Any]]:
    """The entry, and for a program that pauses, the function that resumes it."""
    imports = {**_numpy_imports(), **support.symbols(compiled.routines)}
    draws = {name: _distribution(name) for name in compiled.draws}
    imports.update({name: foreign.address(name) for name in compiled.foreign})
    imports.update({name: ctypes.addressof(pointer) for name, pointer in draws.items()})
    imports[_sampling.SYMBOL] = ctypes.addressof(_sampling.line)
    if compiled.needs_runtime:
        imports.update(_runtime_imports())
    names = [ENTRY, RESUMPTION] if compiled.pauses else [ENTRY]
    library = machine.Library(compiled.code, names, imports)
    return [builtin(library[name], _METH_FASTCALL, library, draws) for name in names]


def builtin(address: int, flags: int, *needs: Any) -> Callable[..., Any]:
    """A C function as a callable. Its `self` is a tuple that begins with `needs`."""
    definition = _MethodDefinition(b"compiled", address, flags, None)
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return new_function(ctypes.addressof(definition), (*needs, definition), None)  # type: ignore[no-any-return]


def pooled_bytes() -> int:
    """How much memory is being kept for later calls."""
    return int(ctypes.PYFUNCTYPE(ctypes.c_int64)(_runtime_imports()["ad_pooled_bytes"])())


@functools.cache
def _numpy_imports() -> dict[str, int]:
    """The address of each entry in the table."""
    core = importlib.import_module("numpy._core._multiarray_umath")
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = get_pointer(core._ARRAY_API, None)
    return {name: table + 8 * position for name, position in _NUMPY_TABLE.items()}


def _distribution(name: str) -> ctypes.c_void_p:
    from numpy.random import _generator

    return ctypes.cast(getattr(ctypes.CDLL(_generator.__file__), name), ctypes.c_void_p)


def _runtime_imports() -> dict[str, int]:
    names = [f"ad_{name}" for name in _RUNTIME_EXPORTS]
    imports = {**_numpy_imports(), "ad_thread_limit": ctypes.addressof(threads.limit)}
    imports["ad_memory_budget"] = ctypes.addressof(settings.memory_budget)
    imports["ad_numpy_array_new"] = imports.pop("ad_array_new")
    library = machine.permanent_library(_runtime_name(), _runtime_job, names, imports)
    return {name: library[name] for name in names}


def _runtime_name() -> str:
    return f"runtime {settings.GUARD_BYTES} {settings.POOL_BYTES}"


def _runtime_job() -> Job:
    from adcompiler._compiler.backends.llvm import runtime  # a warm cache needs no generator

    return machine.hasty_job_for(runtime.module_text())
