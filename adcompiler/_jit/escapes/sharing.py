"""Makes sure that escapes and typed code do not both use an object that one of them changes.

Typed code reads the caller's objects before it starts, and writes them when it has ended. So a
container or a variable that Python code can reach as well has to be left to Python altogether.
"""

import dis
import enum
import functools
import itertools
from collections.abc import Set
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.evaluation import Evaluation
from adcompiler._compiler.infer.boundary.interface import Sharing
from adcompiler._compiler.infer.lessons import Lessons, attribute_label
from adcompiler._errors import Obstacle
from adcompiler._jit.escapes.learning import Surprise
from adcompiler._source.bytecode import nested_code
from adcompiler._tape.calls.reach import reachable
from adcompiler._tape.memory import root_of

_UNCHANGING = (
    type,
    FunctionType,
    BuiltinFunctionType,
    ModuleType,
    tuple,
    float,
    frozenset,
    enum.Enum,
)


@functools.lru_cache(1024)
def _names(code: CodeType) -> dict[str, set[str]]:
    """The names that the code uses, by what it does with them."""
    found: dict[str, set[str]] = {"used": set(), "GLOBAL": set(), "ATTR": set(), "DEREF": set()}
    for part in (code, *nested_code(code)):
        found["used"].update(part.co_names)
        for step in dis.get_instructions(part):
            action, _, kind = step.opname.partition("_")
            if action in ("STORE", "DELETE") and kind in found:
                found[kind].add(step.argval)
    return found


def shared_arrays(
    sharing: Sharing, scope: dict[str, Any], fragments: list[Any], may_write: bool
) -> list[tuple[np.ndarray, str]]:
    """The arrays that typed code reads and an escape might write, each with its label.

    Raises Surprise if anything else is shared.
    """
    reached = list(reachable([*fragments, *(scope[name] for name in sharing.exposed)]))
    ids = {id(root_of(x) if isinstance(x, np.ndarray) else x) for x in reached}
    functions = [x for x in reached if type(x) is FunctionType]
    modules = [x for x in reached if type(x) is ModuleType]
    arrays, labels = [], set()
    for holder, label, is_written, name in sharing.touched:
        x = scope[holder]
        if type(x) is Evaluation:
            if may_write and _may_change(x, ids, functions):
                labels.add(label)
        elif type(x) is CellType:
            if id(x) in ids and (is_written or any(_assigns(f, x) for f in functions)):
                labels.add(label)
        elif name:
            own = [f for f in functions if f.__globals__ is x]
            others = functions if any(vars(module) is x for module in modules) else []
            uses = ("used", "used") if is_written else ("GLOBAL", "ATTR")
            pairs = zip((own, others), uses, strict=True)
            if any(name in _names(f.__code__)[use] for group, use in pairs for f in group):
                labels.add(label)
        elif id(root_of(x) if isinstance(x, np.ndarray) else x) in ids:
            if is_written or (may_write and not isinstance(x, np.ndarray | tuple)):
                labels.add(label)
            elif may_write and isinstance(x, np.ndarray) and x.flags.writeable:
                arrays.append((x, label))
    if labels:
        raise Surprise(lambda lessons: lessons.boxed.update(labels))
    metaclasses = {base for x in reached if isinstance(x, type) for base in type(x).__mro__}
    assigned = {name for f in functions for name in _set_beyond_instances(f, metaclasses)}
    if names := sharing.attributes & assigned:
        raise Surprise(functools.partial(_leave_to_python, names))
    return arrays


def _leave_to_python(names: Set[str], lessons: Lessons) -> None:
    if lessons.boxed.issuperset(labels := set(map(attribute_label, names))):
        reason = f"Python code may set `{min(names)}` of a class or a module, which is read too"
        lessons.hopeless = Obstacle(reason)
    lessons.boxed.update(labels)


def _set_beyond_instances(function: FunctionType, metaclasses: set[type]) -> set[str]:
    """The attributes that it may set on a class or a module, which `self` is not."""
    code = function.__code__
    owner = code.co_qualname.rpartition(".")[0]
    is_generated = code.co_filename == "<string>"  # by `dataclass`, for one
    is_method = owner and (is_generated or not owner.endswith(">"))
    is_method = is_method and code.co_varnames[:1] == ("self",)
    if not is_method or any(cls.__qualname__ == owner for cls in metaclasses):
        return _names(code)["ATTR"]
    return _set_beyond_self(code)


@functools.lru_cache(1024)
def _set_beyond_self(code: CodeType) -> set[str]:
    found = {name for part in nested_code(code) for name in _names(part)["ATTR"]}
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        loaded = (
            before.argval[-1] if type(before.argval) is tuple and before.argval else before.argval
        )
        is_own = before.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and loaded == "self"
        if step.opname in ("STORE_ATTR", "DELETE_ATTR") and (step.is_jump_target or not is_own):
            found.add(step.argval)
    return found


def _may_change(record: Evaluation, ids: set[int], functions: list[FunctionType]) -> bool:
    """Whether Python code can change what some bookkeeping has read."""
    if any(key in ids and not isinstance(x, _UNCHANGING) for key, x in record.reached.items()):
        return True
    assigned = {name for f in functions for name in _names(f.__code__)["ATTR"]}
    owners = [x for x in record.reached.values() if isinstance(x, type)]
    if any(key in assigned for _, key in record.links.items):  # such as a module's variable
        return True
    if any(not assigned.isdisjoint(vars(owner)) for owner in owners):
        return True
    stores = ((f.__globals__, name) for f in functions for name in _names(f.__code__)["GLOBAL"])
    return any(record.may_read(*store) for store in stores)


def _assigns(function: FunctionType, cell: CellType) -> bool:
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return any(own is cell and name in _names(function.__code__)["DEREF"] for name, own in pairs)
