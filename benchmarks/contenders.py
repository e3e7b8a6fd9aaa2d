"""How adcompiler and each of its peers compute a workload's value and gradient."""

import ctypes
import importlib.util
import os
import platform
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import Skipped, need, scratch

WORKLOADS = Path(__file__).parent / "workloads"
# By default XLA compiles a loop to one kernel only if it touches very little memory, and
# otherwise dispatches the body's operations one by one. Lift that limit.
XLA_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"


def load(path):
    spec = importlib.util.spec_from_file_location(f"workload_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def hold_memory():
    """Stop glibc from returning large buffers to the system, to be faulted in on every call."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in (trim_threshold, -1), (mmap_max, 0), (arena_max, 1):
            ctypes.CDLL(None).mallopt(option, value)


def tuned_jax():
    os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)
    hold_memory()
    jax = need("jax")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)  # float32 inputs stay float32
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


# Each does its untimed setup (imports, converting the inputs) and returns
# `build`. `build()` returns `call`, and `call()` returns `(value, gradients)`.


def setup_numpy(work, args, scale):
    return lambda: lambda: (work.objective(*args), ())


def setup_adcompiler(work, args, scale):
    ad = need("adcompiler")

    def build():
        g = ad.value_and_grad(work.objective, argnums=work.ARGNUMS)
        return lambda: g(*args)

    return build


def setup_jax(work, args, scale):
    if not hasattr(work, "jax_value_and_grad"):
        raise Skipped
    jax = tuned_jax()
    static = [i for i, a in enumerate(args) if isinstance(a, int)]
    args = [a if i in static else jax.device_put(a) for i, a in enumerate(args)]
    f = work.jax_value_and_grad()

    def build():
        g = jax.jit(f, static_argnums=static)

        def call():
            result = g(*args)
            result[0].block_until_ready()  # all outputs come from one executable
            return result

        return call

    return build


def setup_torch(work, args, scale):
    if not hasattr(work, "torch_objective"):
        raise Skipped
    if scale > getattr(work, "TORCH_MAX_SCALE", scale):
        raise Skipped("takes too long at this scale")
    hold_memory()
    torch = need("torch")
    args = [
        torch.tensor(np.asarray(a), requires_grad=i in work.ARGNUMS)
        if isinstance(a, np.ndarray) or i in work.ARGNUMS
        else a
        for i, a in enumerate(args)
    ]
    wrt = [args[i] for i in work.ARGNUMS]
    f = work.torch_objective()

    def call():
        value = f(*args)
        return value.detach(), torch.autograd.grad(value, wrt)

    return lambda: call


def setup_c(work, args, scale):
    path = Path(work.__file__)
    source, library = path.parent / "c" / f"{path.stem}.c", scratch() / "gradient.so"
    if not source.exists():
        raise Skipped
    grads = [np.empty(np.shape(args[i])) for i in work.ARGNUMS]
    c_args = []
    for a in args:
        if isinstance(a, np.ndarray):
            c_args += [a.ctypes.data_as(ctypes.c_void_p), *map(ctypes.c_long, a.shape)]
        else:
            c_args.append(ctypes.c_long(a) if isinstance(a, int) else ctypes.c_double(a))
    c_args += [g.ctypes.data_as(ctypes.c_void_p) for g in grads]

    def build():
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        g = ctypes.CDLL(str(library)).value_and_grad
        g.restype = ctypes.c_double
        return lambda: (g(*c_args), grads)

    return build


CONTENDERS = {
    "adcompiler": setup_adcompiler,
    "jax": setup_jax,
    "torch": setup_torch,
    "c": setup_c,
}


def setup(name, path, scale):
    work = load(path)
    return CONTENDERS.get(name, setup_numpy)(work, work.args(scale), scale)


def workload(name):
    return load(WORKLOADS / f"{name}.py")


def compiled(function, args, argnums=0):
    """The `build` of adcompiler's value and gradient of any function."""
    ad = need("adcompiler")
    return lambda: partial(ad.value_and_grad(function, argnums), *args)


def is_native(function, args, argnums=0):
    return "yes" if need("adcompiler").grad(function, argnums).explain(*args).native else "no"
