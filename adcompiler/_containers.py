"""Takes apart and rebuilds the containers that arguments, results and gradients come in."""

import array
import enum
import functools
import math
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from adcompiler._errors import UnsupportedError

_HEAP_TYPE = 1 << 9
_NUMBERS = frozenset({float, int, bool, np.float64, np.ndarray})
MOST_LEVELS = 10_000  # where each leaf needs its path, whose cost is the square of the depth
# A structure is walked as a tree if that takes so many visits for each link, plus the rest.
_VISITS_PER_LINK, _SPARE_VISITS = 20, 5000
# The standard library's other objects, such as loggers and paths, hold no parameters.
_STANDARD_CONTAINERS = {"types", "argparse", "collections", "abc"}
# Their arrays are written in Python, but are of no use once their labels have become None.
_TABLE_LIBRARIES = {"pandas", "xarray", "dask", "polars"}


class Attribute(NamedTuple):
    """The key of a member that is an attribute, since an object can have items as well."""

    name: str


def is_inexact(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fc"
    return isinstance(value, float | complex | np.inexact)


def is_integer(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iub"
    return isinstance(value, int)


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


@functools.lru_cache(maxsize=1024)
def _is_sparse_class(kind: type) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and issubclass(kind, (sparse.sparray, sparse.spmatrix))


def is_foreign_array(value: Any) -> bool:
    """Whether it is another library's array, and may hold floats."""
    if type(value) in (array.array, memoryview):
        return memoryview(value).format in ("f", "d")
    if not _offers_an_array(type(value)):  # type: ignore[arg-type]
        return False
    if hasattr(value, "dtype"):
        dtypes = [value.dtype]
    else:  # A table has one for each column.
        dtypes = list(getattr(value, "dtypes", [float]))
    return any(kind in str(dtypes).lower() for kind in ("float", "complex"))


@functools.lru_cache(maxsize=1024)
def _offers_an_array(kind: type) -> bool:
    protocols = "__array__", "__array_interface__", "__array_namespace__", "__dlpack__"
    is_numpys = issubclass(kind, np.ndarray | np.generic)
    return not is_numpys and any(hasattr(kind, name) for name in protocols)


@functools.lru_cache(maxsize=1024)
def _storage(kind: Any) -> type | None:
    """The built-in type that holds an instance's members, or None if it is not a container."""
    for base in (tuple, list, OrderedDict, defaultdict, dict, deque, SimpleNamespace):
        if issubclass(kind, base):
            return base
    package = str(kind.__module__).partition(".")[0]
    if package in sys.stdlib_module_names and package not in _STANDARD_CONTAINERS:
        module = getattr(sys.modules.get(package), "__file__", None)
        if module is None or module.startswith(sys.base_prefix):
            return None
    if package in _TABLE_LIBRARIES and _offers_an_array(kind):
        return None
    if package == "adcompiler" or issubclass(kind, enum.Enum):
        return None
    if not all(base.__flags__ & _HEAP_TYPE for base in kind.__mro__[:-1]) or kind is object:
        return None
    # A class written in Python adds nothing to an instance but slots, a dict and weak references.
    pointers = len(_slots(kind)) + 2
    if kind.__basicsize__ > object.__basicsize__ + pointers * tuple.__itemsize__:
        return None
    if any(
        isinstance(vars(base).get("__new__"), BuiltinFunctionType) for base in kind.__mro__[:-1]
    ):
        return None
    return object


def is_object_class(kind: Any) -> bool:
    """Whether it is written in Python, and its instances are containers of attributes alone."""
    return _storage(kind) is object


def share_attributes(array: np.ndarray, view: np.ndarray) -> None:
    """Gives a view the attributes of an instance of a subclass of ndarray."""
    if hasattr(array, "__dict__"):
        object.__setattr__(view, "__dict__", vars(array))
    for name, slot in _slots(type(array)).items():  # type: ignore[arg-type]
        if hasattr(array, name):
            slot.__set__(view, slot.__get__(array))


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if isinstance(slot, MemberDescriptorType)
    }


def members(value: Any) -> dict[Any, Any] | None:
    """A container's members by key, or None for anything else. A sparse matrix has its values."""
    kind: Any = type(value)
    if kind is dict:
        return dict(value)
    if kind is tuple or kind is list:
        return dict(enumerate(value))
    storage: Any = _storage(kind)
    if storage is None:
        return None
    if _is_sparse_class(kind):
        return _stored_values(value)
    found: dict[Any, Any] = {}
    if issubclass(storage, dict):
        found.update(storage.items(value))  # type: ignore[arg-type]
    elif storage in (tuple, list, deque):
        found.update(enumerate(storage.__iter__(value)))
    state = getattr(value, "__dict__", None) if kind.__dictoffset__ else None
    if state is not None and state is not value:
        found.update((Attribute(name), member) for name, member in state.items())
    for name, slot in _slots(kind).items():
        try:
            found[Attribute(name)] = slot.__get__(value)
        except AttributeError:
            continue
    return found


def _stored_values(matrix: Any) -> dict[Any, Any]:
    if matrix.format == "dok":
        return dict(matrix.items())
    if matrix.format == "lil":
        rows = enumerate(zip(matrix.rows, matrix.data, strict=True))
        return {(i, j): x for i, row in rows for j, x in zip(*row, strict=True)}
    return {Attribute("data"): matrix.data}


def _store_values(matrix: Any, contents: dict[Any, Any]) -> None:
    if matrix.format == "dok":
        matrix._dict = dict(contents)
    elif matrix.format == "lil":
        empty = type(matrix)(matrix.shape)
        matrix.rows, matrix.data = empty.rows, empty.data
        for (i, j), x in contents.items():
            matrix.rows[i].append(j)
            matrix.data[i].append(x)
    else:
        matrix.data = contents[Attribute("data")]


def blank(template: Any) -> Any:
    """An empty container of the same class as a mutable one, made without running its code."""
    storage: Any = _storage(type(template))  # type: ignore[arg-type]
    made = storage.__new__(type(template))
    if storage is defaultdict:
        defaultdict.__init__(made, template.default_factory)
    elif storage is deque:
        deque.__init__(made, (), template.maxlen)
    elif is_sparse(template):
        vars(made).update(vars(template))
    if storage is not object and getattr(template, "__dict__", None) is template:
        object.__setattr__(made, "__dict__", made)
    return made


def fill(container: Any, contents: dict[Any, Any]) -> None:
    """Replace the members of a container. A tuple keeps its items."""
    kind: Any = type(container)
    if _is_sparse_class(kind):
        return _store_values(container, contents)
    storage: Any = _storage(kind)
    if issubclass(storage, dict):
        storage.clear(container)
        return update(container, contents)
    if storage in (list, deque):
        storage.clear(container)
        storage.extend(container, [m for key, m in contents.items() if type(key) is not Attribute])
    update(container, {key: m for key, m in contents.items() if type(key) is Attribute})


def update(container: Any, changes: dict[Any, Any]) -> None:
    """Replace some members of a container that is not sparse, without running its code."""
    kind: Any = type(container)
    storage: Any = _storage(kind)
    slots = _slots(kind)
    for key, member in changes.items():
        if type(key) is not Attribute:
            storage.__setitem__(container, key, member)
        elif key.name in slots:
            slots[key.name].__set__(container, member)
        else:
            vars(container)[key.name] = member


def rebuilt(template: Any, contents: dict[Any, Any]) -> Any:
    if isinstance(template, tuple):
        items = [member for key, member in contents.items() if type(key) is not Attribute]
        try:
            made = tuple.__new__(type(template), items)
        except TypeError:  # a tuple type defined in C
            made = type(template)(items)
    else:
        made = blank(template)
    fill(made, contents)
    return made


def leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each member that is not a container, with its keys, in the order of `map_leaves`."""
    found: list[tuple[tuple[Any, ...], Any]] = []
    _Walk(lambda keys, leaf: found.append(((*path, *_path(keys)), leaf)), builds=False).over(value)
    return iter(found)


def map_leaves(function: Callable[[tuple[Any, ...], Any], Any], value: Any) -> Any:
    """The same containers, holding `function(path, leaf)` in place of each leaf."""
    return _Walk(lambda keys, leaf: function(_path(keys), leaf), builds=True).over(value)


def map_values(function: Callable[[Any], Any], value: Any) -> Any:
    """As `map_leaves`, without the paths, whose cost is the square of a chain's length."""
    return _Walk(lambda _, leaf: function(leaf), builds=True).over(value, math.inf)


def _path(keys: list[Any]) -> tuple[Any, ...]:
    _check_depth(len(keys), MOST_LEVELS)
    return tuple(keys)


def _check_depth(depth: int, most: float) -> None:
    if depth > most:
        raise UnsupportedError(
            f"containers are nested more than {most:,} deep\nKeep the links in a list."
        )


Recursion = Generator[Any, Any, Any]


def without_recursion(call: Recursion) -> Any:
    """Runs a generator that yields its recursive calls, so that a chain may be of any length."""
    calls, result = [call], None
    while calls:
        try:
            calls.append(calls[-1].send(result))
            result = None
        except StopIteration as returned:
            calls.pop()
            result = returned.value
    return result


def is_graph(value: Any, most_levels: float = math.inf) -> bool:
    """Whether it has a cycle, or shares so much that it cannot be unfolded into a tree.

    Refuses a structure that is too deep.
    """
    links = 0
    sizes: dict[int, int | None] = {}  # as a tree; None while a container is being visited

    def size_of(container: Any, contents: dict[Any, Any], depth: int) -> Recursion:
        nonlocal links
        _check_depth(depth, most_levels)
        sizes[id(container)], total, links = None, 1, links + len(contents)
        for member in contents.values():
            if type(member) in _NUMBERS:
                continue
            if id(member) not in sizes and (inner := members(member)):
                yield size_of(member, inner, depth + 1)
            if (size := sizes.get(id(member), 0)) is None:
                return
            total += size
        sizes[id(container)] = total

    if not (contents := members(value)):
        return False
    without_recursion(size_of(value, contents, 1))
    size = sizes[id(value)]
    return size is None or size > _VISITS_PER_LINK * links + _SPARE_VISITS


class _Walk:
    """A container that is met twice is visited twice, unless the structure `is_graph`."""

    def __init__(self, function: Callable[[list[Any], Any], Any], builds: bool) -> None:
        self.function, self.builds = function, builds
        self.keys: list[Any] = []
        self.memo: dict[int, Any] | None = None

    def over(self, value: Any, most_levels: float = MOST_LEVELS) -> Any:
        if (contents := members(value)) is None:
            return self.function([], value)
        self.memo = {} if is_graph(value, most_levels) else None
        return without_recursion(self._visit(value, contents))

    def _visit(self, value: Any, contents: dict[Any, Any]) -> Recursion:
        memo, keys, mapped = self.memo, self.keys, {}
        if memo is not None and id(value) in memo:
            return memo[id(value)]
        made = blank(value) if self.builds and not isinstance(value, tuple) else None
        if memo is not None and not isinstance(value, tuple):
            memo[id(value)] = made
        for key, member in contents.items():
            keys.append(key)
            if (inner := members(member)) is None:
                mapped[key] = self.function(keys, member)
            else:
                mapped[key] = yield self._visit(member, inner)
            keys.pop()
        if made is None:
            made = rebuilt(value, mapped) if self.builds else None
            return made if memo is None else memo.setdefault(id(value), made)
        if is_sparse(made):
            _copy_pattern(made)
        fill(made, mapped)
        return made


def _copy_pattern(matrix: Any) -> None:
    for name, part in vars(matrix).items():
        if isinstance(part, np.ndarray) and name != "data":
            vars(matrix)[name] = part.copy()
        elif name == "coords":
            vars(matrix)[name] = tuple(axis.copy() for axis in part)


def member_at(value: Any, path: tuple[Any, ...]) -> Any:
    """The member at a path from `leaves`, or None if there is a None on the way to it."""
    for key in path:
        if value is None:
            break
        value = getattr(value, key.name) if type(key) is Attribute else value[key]
    return value


def member_name(name: str, path: tuple[Any, ...]) -> str:
    """For a message, the member at a path in what is called `name`."""
    return name + "".join(
        f".{key.name}" if type(key) is Attribute else f"[{key!r}]" for key in path
    )
