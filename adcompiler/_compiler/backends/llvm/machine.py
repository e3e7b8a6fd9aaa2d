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


def compile_module(text: str, optimize: bool = True, kernels: str = "") -> bytes:
    """An object file. Loops are vectorised by their generators, never here.

    `kernels` is a second module, whose loops are so plain that a few quick passes do as well.
    """
    with _lock:
        module = _parsed(text)
        if optimize:
            builder = _pass_builder()
            builder.getModulePassManager().run(module, builder)
        if kernels:
            passes, second = llvm.create_new_module_pass_manager(), _parsed(kernels)
            passes.add_always_inliner_pass()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.run(second, _pass_builder())
            module.link_in(second)
        return bytes(_target_machine().emit_object(module))


def _parsed(text: str) -> Any:
    layout = str(_target_machine().target_data)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = llvm.get_process_triple(), layout
    module.verify()
    return module


def _pass_builder() -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    return llvm.create_pass_builder(_target_machine(), options)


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
