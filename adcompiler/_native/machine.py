"""LLVM text in, machine code for this host out, and that code loaded into the process."""

import functools
import itertools
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

# LLVM's global context is not thread-safe.
_lock = threading.RLock()
_library_numbers = itertools.count()


@functools.cache
def host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot probe every system
        return ""


@functools.cache
def host_identity() -> str:
    """Everything about this machine that the code depends on."""
    parts = llvm.get_process_triple(), llvm.get_host_cpu_name(), host_features()
    return " ".join([*parts, str(llvm.llvm_version_info)])


@functools.cache
def vector_bits() -> int:
    features = host_features().split(",")
    return 512 if "+avx512f" in features else 256 if "+avx" in features else 128


@functools.cache
def function_attributes() -> str:
    """What every generated function carries, so that wide vectors are not split."""
    bits = vector_bits()
    return f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'


@functools.cache
def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=host_features(),
        opt=2,
        reloc="pic",
        codemodel="small",
        jit=True,
    )


@functools.cache
def _linker() -> Any:
    _target_machine()
    return llvm.create_lljit_compiler()


def compile_module(text: str, optimize: bool = True) -> bytes:
    """An object file. Loops are vectorised by their generators, never here."""
    with _lock:
        machine = _target_machine()
        module = llvm.parse_assembly(text)
        module.triple = llvm.get_process_triple()
        module.data_layout = str(machine.target_data)
        module.verify()
        if optimize:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization = options.slp_vectorization = False
            options.loop_unrolling = options.loop_interleaving = False
            builder = llvm.create_pass_builder(machine, options)
            builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))


class Library:
    """Loaded machine code, which stays mapped while this object lives."""

    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        """Symbols that are not in `imports` come from the process: libc, libm and CPython."""
        with _lock:
            linker = _linker()
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name, address in (imports or {}).items():
                builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            self._tracker = builder.link(linker, f"library{next(_library_numbers)}")

    def __getitem__(self, symbol: str) -> int:
        return int(self._tracker[symbol])
