"""LLVM works on several threads, and the code is as good as if it had worked on one."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.jobs import Job
from adcompiler._jit import catalog

X = np.linspace(0.1, 1, 400).reshape(20, 20)


def mixed(x):
    """Kernels, loops and tasks, which call each other from one object file to another."""
    total = np.sum(np.sin(x) ** x) + np.sum(np.max(np.tanh(x), axis=0) ** 2)
    for i in range(len(x)):
        for j in range(i):
            total += np.exp(x[i, j] * x[j, i])
    return total


@pytest.fixture
def use_threads():
    before = ad.get_num_threads()
    yield ad.set_num_threads
    ad.set_num_threads(before)


def test_the_number_of_object_files_changes_no_bit(use_threads, tmp_path, monkeypatch):
    counts, found, compile_together = [], [], machine.compile_together

    def counted(shares):
        counts.append(len(shares))
        return compile_together(shares)

    monkeypatch.setattr(machine, "compile_together", counted)
    for count, cache in (1, "whole"), (4, "split"), (1, "split"):
        monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path / cache))
        catalog.forget()
        use_threads(count)
        found.append(ad.grad(mixed, backend="native")(X))
    assert counts == [1, 4]
    assert (found[0] == found[1]).all() and (found[0] == found[2]).all()


@pytest.mark.parametrize("count", [1, 2])
def test_the_limit_on_threads_holds(count, use_threads):
    use_threads(count)
    has_begun = threading.Event()
    job = Job(lambda: has_begun.set() or threading.current_thread().name.encode()).start()
    assert count == 1 or has_begun.wait(60)
    assert (job.result().decode() == threading.current_thread().name) == (count == 1)


def test_an_error_reaches_the_caller(use_threads):
    use_threads(2)
    job = Job(lambda: 1 / 0).start()
    with pytest.raises(ZeroDivisionError):
        job.result()


def test_work_is_done_where_no_thread_can_start(use_threads, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    use_threads(2)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert Job(lambda: b"code").start().result() == b"code"


A_FORK_WAITS_FOR_A_JOB = """
import os, time
from adcompiler._compiler.backends.llvm.jobs import Job
job = Job(lambda: time.sleep(0.2) or b"code").start()
if not (child := os.fork()):
    os._exit(job.result() != b"code")
assert os.waitpid(child, 0)[1] == 0
"""

AN_INTERRUPTED_WAIT_LEAVES_THE_JOB_TO_END = """
import atexit, os, signal, threading, time
from adcompiler._compiler.backends.llvm.jobs import Job
has_begun, ended = threading.Event(), []
def work():
    has_begun.set()
    time.sleep(0.1)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.2)
    ended.append(True)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    job = Job(work).start()
    has_begun.wait()
    job.result()
except KeyboardInterrupt:
    atexit.register(lambda: os._exit(not ended))
else:
    os._exit(2)
"""

THE_LINKER_OF_WINDOWS_JOINS_OBJECT_FILES = """
from adcompiler import _platform
_platform.HAS_JITLINK, _platform.CODE_MODEL = False, "large"
from test_jobs import *
found = ad.grad(mixed, backend="native")(X)
np.testing.assert_allclose(found, ad.grad(mixed, backend="numpy")(X), rtol=1e-12)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and stands in for Windows")
@pytest.mark.parametrize(
    "script",
    [
        A_FORK_WAITS_FOR_A_JOB,
        AN_INTERRUPTED_WAIT_LEAVES_THE_JOB_TO_END,
        THE_LINKER_OF_WINDOWS_JOINS_OBJECT_FILES,
    ],
    ids=["fork", "interrupt", "windows"],
)
def test_in_a_process_of_its_own(script, tmp_path):
    settings = {"ADCOMPILER_NUM_THREADS": "4", "ADCOMPILER_CACHE_DIR": str(tmp_path)}
    options = {"cwd": Path(__file__).parent, "env": os.environ | settings, "timeout": 120}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
