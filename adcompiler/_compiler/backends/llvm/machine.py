"""LLVM text in, machine code for this host out, and that code loaded into the process.

LLVM is used only under the compiler's lock. Its global context is not thread-safe, and a child
process must not inherit it from a thread that was halfway through a call.
"""

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from adcompiler import _platform
from adcompiler._cache import disk_cache
from adcompiler._cache.locks import compiling, while_compiling

# Where it is missing, `_platform.native_obstacle` keeps every caller away from this module.
with contextlib.suppress(ModuleNotFoundError):
    import llvmlite.binding as llvm

_library_numbers = itertools.count()
_unused: list[Any] = []  # loaded code that nothing can call any more
_permanent: dict[str, "Library"] = {}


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


def has_masked_memory() -> bool:
    """Whether one instruction loads or stores some lanes of a vector. NEON and SSE have none."""
    return vector_bits() > 128


@functools.cache
def function_attributes() -> str:
    """What every generated function carries, so that wide vectors are not split."""
    bits = vector_bits()
    return f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'


def _triple() -> str:
    return str(llvm.get_process_triple()) + _platform.TRIPLE_SUFFIX


@functools.cache
def _target_machine(level: int = 2) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(_triple())
    return target.create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=host_features(),
        opt=level,
        reloc="pic",
        codemodel=_platform.CODE_MODEL,
        jit=True,
    )


@functools.cache
def _linker() -> Any:
    _target_machine()
    return llvm.create_lljit_compiler(use_jit_link=_platform.HAS_JITLINK)


@while_compiling
def compile_module(text: str, optimize: bool = True, plain: str = "") -> bytes:
    """An object file. Loops are vectorised by their generators, never here.

    `plain` is a second module, for whose code a few quick passes do as well.
    """
    module = _parsed(text)
    if optimize and text:
        builder = _pass_builder()
        builder.getModulePassManager().run(module, builder)
    if plain:
        passes, second = llvm.create_new_module_pass_manager(), _parsed(plain)
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(second, _pass_builder())
        module.link_in(second)
    return bytes(_target_machine().emit_object(module))


@while_compiling
def compile_hastily(text: str) -> bytes:
    """In a fifth of the time, for routines that are short, or mostly wait for the system."""
    passes, module = llvm.create_new_module_pass_manager(), _parsed(text)
    passes.add_always_inliner_pass()
    passes.run(module, _pass_builder())
    return bytes(_target_machine(0).emit_object(module))


def _parsed(text: str) -> Any:
    layout = str(_target_machine().target_data)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = _triple(), layout
    module.verify()
    return module


def _pass_builder() -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    return llvm.create_pass_builder(_target_machine(), options)


class Library:
    """Loaded machine code, which stays mapped while this object lives."""

    @while_compiling
    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        """Symbols that are not in `imports` come from the process: libc, libm and CPython."""
        while _unused:
            _unused.pop().close()
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in {**_platform.c_library_symbols(), **(imports or {})}.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_linker(), f"library{next(_library_numbers)}")
        # Any thread may drop the last reference, so the next load unmaps the code, under the lock.
        weakref.finalize(self, _unused.append, self._tracker).atexit = False

    def __getitem__(self, symbol: str) -> int:
        return int(self._tracker[symbol])


def permanent_library(
    name: str,
    build: Callable[[], bytes],
    exports: Iterable[str],
    imports: Mapping[str, int] | None = None,
) -> Library:
    """Routines that all programs share. `build` gives their code, if the disk cache lacks them.

    They are never unmapped, since daemon threads may run them while the interpreter ends.
    """
    if name not in _permanent:
        with compiling:
            if name not in _permanent:
                key = f"library {name} {host_identity()}"
                if (code := disk_cache.load(key)) is None:
                    disk_cache.store(key, code := build())
                _permanent[name] = Library(code, exports, imports)
                _permanent[name]._tracker.detach()
    return _permanent[name]
