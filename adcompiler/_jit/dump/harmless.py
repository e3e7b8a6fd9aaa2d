"""Tells which escapes can be run just to see what they give, since nobody could notice."""

import builtins
import dis
import inspect
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity
from adcompiler._compiler.ir.templates import Variable
from adcompiler._jit.escapes.sites import BoundSite
from adcompiler._source.origin import is_library

_STORES = frozenset("STORE_ATTR DELETE_ATTR STORE_GLOBAL DELETE_GLOBAL IMPORT_NAME".split())
_RISKY_NAMES = frozenset("dump tofile write getattr vars __dict__ __globals__ __class__".split())
# Packages that only compute, besides those that typing itself trusts to.
_COMPUTING = [f"scipy.{name}" for name in "fft integrate interpolate ndimage optimize".split()]
_COMPUTING += "scipy.signal scipy.sparse scipy.spatial bisect _bisect heapq _heapq".split()


def is_harmless(site: BoundSite, inputs: Sequence[Any], made: set[int]) -> bool:
    """`made` has the ids of the objects that earlier escapes of this run have given."""
    escape = site.escape
    if escape.is_output:
        return False
    if escape.is_closed and escape.obstacle.is_effect:  # it reads a clock
        return True
    search, templates = _Search(made), escape.inputs.items  # type: ignore[attr-defined]
    if not search.enter(site.function):
        return False
    is_formula = _only_reads(site.function.__code__)
    for template, x in zip(templates, inputs, strict=True):
        is_copy = not any(isinstance(part, Variable) for part in template.walk())
        if not ((is_copy or is_formula) and _is_data(x) or search.is_inert(x)):
            return False
    return True


def _only_reads(code: CodeType) -> bool:
    """Whether it is made of operators and subscripts alone, none of them in place."""
    for step in dis.get_instructions(code):
        is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        if is_in_place or step.opname.startswith(("CALL", "STORE", "DELETE")):
            return False
    return True


def _is_data(x: Any) -> bool:
    if type(x) in (list, tuple, dict):
        return all(map(_is_data, x.values() if type(x) is dict else x))
    return x is None or isinstance(x, np.ndarray | np.generic | str | int | float | complex)


class _Search:
    """Follows all that some code can reach, which must be constants and code that only computes."""

    def __init__(self, made: set[int]) -> None:
        self.seen, self.names = set(made), set[str]()

    def enter(self, function: FunctionType) -> bool:
        codes, scope = [function.__code__], {**vars(builtins), **function.__globals__}
        for code in codes:
            codes += [x for x in code.co_consts if isinstance(x, CodeType)]
        steps = [step for code in codes for step in dis.get_instructions(code)]
        self.names.update(name for code in codes for name in code.co_names)
        if any(step.opname in _STORES for step in steps) or self.names & _RISKY_NAMES:
            return False
        read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        return all(self.is_inert(scope[name]) for name in read if name in scope)

    def is_inert(self, x: Any) -> bool:
        if id(x) in self.seen or purity.is_value(x):
            return True
        if type(x) is tuple:
            return all(map(self.is_inert, x))
        if isinstance(x, ModuleType):
            members = (vars(x)[name] for name in list(self.names) if name in vars(x))
            self.seen.add(id(x))
            is_inert = _computes(x.__name__) and all(map(self.is_inert, members))
            self.seen.remove(id(x))  # other code may name other members
            return is_inert
        if type(x) is FunctionType and not is_library(x.__code__.co_filename):
            self.seen.add(id(x))
            defaults = (*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values())
            return not x.__closure__ and self.enter(x) and self.is_inert(defaults)
        if callable(x) and hasattr(x, "__name__"):
            owner, home = getattr(x, "__self__", None), purity.home_of(x)
            if not (owner is None or inspect.ismodule(owner) or self.is_inert(owner)):
                return False
            return purity.is_pure(x) or (_computes(home) and not purity.is_pure_module(home))
        is_indexer = type(x).__module__ == type(np.mgrid).__module__
        return is_indexer or x is None or isinstance(x, np.generic | str | int | float | complex)


def _computes(module: str) -> bool:
    is_listed = any(f"{module}.".startswith(f"{package}.") for package in _COMPUTING)
    return is_listed or module == "scipy" or purity.is_pure_module(module)
