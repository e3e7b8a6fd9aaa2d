"""Loaded code works wherever the system maps it, and across fork, threads and exit.

Each case runs in a process of its own, since LLVM aborts the one in which it fails.
"""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="arranges Linux's address space")

START = '''
import mmap, os, threading
from ctypes import CFUNCTYPE, addressof, c_char, c_double
from adcompiler._compiler.backends.llvm import machine

def scaling(factor):
    """It reads a constant, and calls the C library."""
    code = machine.compile_module(f"""
    declare double @cbrt(double)
    define double @scale(double %x) nounwind {{
      %root = call double @cbrt(double %x)
      %scaled = fmul double %root, {factor}.25
      ret double %scaled
    }}""")
    library = machine.Library(code, ["scale"])
    return lambda x: CFUNCTYPE(c_double, c_double)(library["scale"])(x)

def address(pages):
    return addressof(c_char.from_buffer(pages))
'''

# The large mapping is never touched, so it takes no memory.
ONE_FREE_PAGE_FAR_FROM_THE_REST = """
assert scaling(1)(8.0) == 2.5
kept, large, pages = scaling(2), mmap.mmap(-1, 5 << 30), []
goes_down = address(mmap.mmap(-1, 5 << 30)) < address(large)  # an emulator's mappings go up
while not pages or (address(pages[-1]) > address(large)) == goes_down:
    pages.append(mmap.mmap(-1, mmap.PAGESIZE))
del pages[0]
assert scaling(3)(8.0) == 6.5 and kept(8.0) == 4.5
"""

# Linked, but not run. There a direct call reaches 128 MB, and the C library lies further away.
A_FAR_CALL_ON_APPLE_SILICON = '''
import llvmlite.binding as llvm
machine._linker()
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: "arm64-apple-darwin24.0.0"
llvm.get_host_cpu_name = lambda: "apple-m1"
machine.host_features = lambda: ""
machine._idle_machines = {0: [], 2: []}
code = machine.compile_module("""
declare i64 @far()
define i64 @near() nounwind {
  %got = call i64 @far()
  %more = add i64 %got, 1
  ret i64 %more
}""")
assert machine.Library(code, ["_near"], {"_far": address(mmap.mmap(-1, 1)) + 2**29})["_near"]
'''

# Whole programs, with the runtime and the thread pool. This C library stands in for Apple's.
PROGRAMS_FOR_APPLE_SILICON = '''
import re, tempfile
os.environ["ADCOMPILER_CACHE_DIR"] = (cache := tempfile.TemporaryDirectory()).name
import ctypes, llvmlite.binding as llvm, numpy as np, adcompiler as ad
from adcompiler import _platform
machine._linker()
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: "arm64-apple-darwin24.0.0"
llvm.get_host_cpu_name = lambda: "apple-m1"
machine.host_features, _platform.IS_ARM = lambda: "", True
machine._idle_machines = {0: [], 2: []}
class Library(machine.Library):
    """Adds the underscores of Mach-O, as the linker does on a Mac."""
    def __init__(self, code, exports, imports):
        joined = b"".join(code) if isinstance(code, list) else code
        names = [name.decode() for name in re.findall(rb"_(?=(\\w+)\\0)", joined)]
        found = [name for name in names if hasattr(process, name)]
        known = {name: ctypes.cast(process[name], ctypes.c_void_p).value for name in found}
        known |= {"__sincos_stret": 8, "__chkstk_darwin": 8, **(imports or {})}
        super().__init__(code, ["_" + x for x in exports], {"_" + x: known[x] for x in known})
    def __getitem__(self, name):
        return super().__getitem__("_" + name)
machine.Library, process = Library, ctypes.CDLL(None)
_platform.after_fork = lambda hook: None
ctypes.CFUNCTYPE = lambda *types: lambda address: lambda: 0  # the pool's setup cannot run
def f(x):
    total = np.sum(np.sin(x @ x) ** x)
    for i in range(len(x)):
        total += np.exp(x[i, 0] * x[0, 0])
    return total
assert ad.grad(f).explain(np.ones((20, 20))).native
'''

FORKS_WHILE_A_THREAD_LOADS_AND_DROPS_CODE = """
import signal
kept, done = scaling(1), threading.Event()
def churn():
    while not done.is_set():
        scaling(2)
thread = threading.Thread(target=churn)
thread.start()
try:
    for _ in range(8):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(0 if (kept(8.0), scaling(3)(8.0)) == (2.5, 6.5) else 1)
        assert os.waitpid(child, 0)[1] == 0
finally:
    done.set()
"""

CALLED_WHILE_THE_INTERPRETER_ENDS = """
class Last:
    def __init__(self):
        self.scale, self.exit = scaling(1), os._exit
    def __del__(self):
        self.exit(0 if self.scale(8.0) == 2.5 else 1)
last = Last()
raise SystemExit("the finaliser sets the status")
"""


@pytest.mark.parametrize(
    "script",
    [
        ONE_FREE_PAGE_FAR_FROM_THE_REST,
        A_FAR_CALL_ON_APPLE_SILICON,
        PROGRAMS_FOR_APPLE_SILICON,
        FORKS_WHILE_A_THREAD_LOADS_AND_DROPS_CODE,
        CALLED_WHILE_THE_INTERPRETER_ENDS,
    ],
    ids=["far page", "far call", "apple programs", "fork", "exit"],
)
def test_loading(script):
    command = [sys.executable, "-c", START + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
