"""LLVM text in, machine code for this host out, and that code loaded into the process.

LLVM is used only under the compiler's lock, or by a job that was started under it. Jobs share
nothing, which is what LLVM needs to run on several threads.
"""

import contextlib
import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from adcompiler import _platform
from adcompiler._cache import disk_cache
from adcompiler._cache.locks import compiling, while_compiling
from adcompiler._compiler.backends.llvm.jobs import Job

# Where it is missing, `_platform.native_obstacle` keeps every caller away from this module.
with contextlib.suppress(ModuleNotFoundError):
    import llvmlite.binding as llvm

_library_numbers = itertools.count()
_unused: list[Any] = []  # loaded code that nothing can call any more
_permanent: dict[str, "Library"] = {}
_begun: dict[str, Job] = {}  # permanent libraries that are not loaded yet
_idle_machines: dict[int, list[Any]] = {0: [], 2: []}  # by their level of optimisation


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


def _new_target_machine(level: int) -> Any:
    _initialise()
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
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@functools.cache
def _linker() -> Any:
    _initialise()
    return llvm.create_lljit_compiler(use_jit_link=_platform.HAS_JITLINK)


@while_compiling
def compile_module(text: str, optimize: bool = True) -> bytes:
    """An object file. Loops are vectorised by their generators, never here."""
    return job_for(text, optimize).result()


@while_compiling
def compile_together(modules: Iterable[tuple[str, str]]) -> list[bytes]:
    """An object file for each pair of a `text` and a `plain` text, with a thread for each."""
    (text, plain), *others = modules
    started = [job_for(text, plain=plain).start() for text, plain in others]
    return [job.result() for job in [job_for(text, plain=plain), *started]]


@while_compiling
def draft(text: str, plain: str) -> bytes:
    """Of one such pair, in a tenth of the time or less. The code may be ten times slower."""
    compilation = _Compilation(level=0)
    for module in filter(None, (text, plain)):
        compilation.add(module, _quick_passes)
    return compilation.finish()


def job_for(text: str, optimize: bool = True, plain: str = "") -> Job:
    """`plain` is a second module, for whose code a few quick passes do as well."""
    compilation = _Compilation(level=2)
    if text:
        compilation.add(text, _all_passes if optimize else None)
    if plain:
        compilation.add(plain, _quick_passes)
    return Job(compilation.finish)


def hasty_job_for(text: str) -> Job:
    """In a fifth of the time, for routines that are short, or mostly wait for the system."""
    compilation = _Compilation(level=0)
    compilation.add(text, _inlining)
    return Job(compilation.finish)


def _all_passes(builder: Any) -> Any:
    return builder.getModulePassManager()


def _inlining(builder: Any) -> Any:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    return passes


def _quick_passes(builder: Any) -> Any:
    passes = _inlining(builder)
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


class _Compilation:
    """Modules on their way to one object file, with a context and a target machine to themselves.

    All but the slow steps are taken at once: another thread would wait for the GIL after each.
    """

    def __init__(self, level: int) -> None:
        self.idle = _idle_machines[level]
        self.machine = self.idle.pop() if self.idle else _new_target_machine(level)
        self.context = llvm.create_context()
        self.modules: list[Any] = []
        self.runs: list[tuple[Any, Any, Any]] = []
        # A context frees its modules, so the garbage collector must not free it before them.
        self.close = weakref.finalize(self, _close, self.runs, self.modules, self.context)
        self.close.atexit = False

    def add(self, text: str, passes: Callable[[Any], Any] | None) -> None:
        self.modules.append(module := llvm.parse_assembly(text, self.context))
        module.triple, module.data_layout = _triple(), str(self.machine.target_data)
        module.verify()
        if passes is not None:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization = options.slp_vectorization = False
            options.loop_unrolling = options.loop_interleaving = False
            builder = llvm.create_pass_builder(self.machine, options)
            self.runs.append((passes(builder), module, builder))

    def finish(self) -> bytes:
        for run in self.runs:
            _unlocked("LLVMPY_RunNewModulePassManager")(*run)
        module, *others = self.modules
        for other in others:
            module.link_in(other)
        code = _emitted(self.machine, module)
        self.close()
        self.idle.append(self.machine)
        return code


def _close(runs: list[tuple[Any, Any, Any]], modules: list[Any], context: Any) -> None:
    for each in *itertools.chain(*runs), *modules, context:
        each.close()


def _unlocked(name: str) -> Any:
    """A C function of llvmlite, without the lock that guards the global context."""
    return getattr(llvm.ffi.lib, name)._cfn


def _emitted(machine: Any, module: Any) -> bytes:
    lib = llvm.ffi.lib
    with llvm.ffi.OutputString() as error:
        if not (buffer := _unlocked("LLVMPY_TargetMachineEmitToMemory")(machine, module, 1, error)):
            raise RuntimeError(str(error))
    code = ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


class Library:
    """Loaded machine code, which stays mapped while this object lives."""

    @while_compiling
    def __init__(
        self,
        code: bytes | list[bytes],
        exports: Iterable[str],
        imports: Mapping[str, int] | None = None,
    ) -> None:
        """Symbols that are not in `imports` come from the process: libc, libm and CPython."""
        while _unused:
            _unused.pop().close()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for each in code if isinstance(code, list) else [code]:
            builder.add_object_img(each)
        for name, address in {**_platform.c_library_symbols(), **(imports or {})}.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_linker(), f"library{next(_library_numbers)}")
        # Any thread may drop the last reference, so the next load unmaps the code, under the lock.
        weakref.finalize(self, _unused.append, self._tracker).atexit = False

    def __getitem__(self, symbol: str) -> int:
        return int(self._tracker[symbol])


@while_compiling
def begin_library(name: str, build: Callable[[], Job]) -> None:
    """Has another thread compile what `permanent_library` will probably be asked for."""
    if name not in _permanent and name not in _begun and disk_cache.load(_key(name)) is None:
        _begun[name] = build().start()


def _key(name: str) -> str:
    return f"library {name} {host_identity()}"


def permanent_library(
    name: str,
    build: Callable[[], Job],
    exports: Iterable[str],
    imports: Mapping[str, int] | None = None,
) -> Library:
    """Routines that all programs share. `build` gives their code, if the disk cache lacks them.

    They are never unmapped, since daemon threads may run them while the interpreter ends.
    """
    if name not in _permanent:
        with compiling:
            if name not in _permanent:
                job = _begun.pop(name, None)
                if job or (code := disk_cache.load(_key(name))) is None:
                    disk_cache.store(_key(name), code := (job or build()).result())
                _permanent[name] = Library(code, exports, imports)
                _permanent[name]._tracker.detach()
    return _permanent[name]
