"""Brings objects that exist before the call into the program, as inputs or as guarded facts."""

import enum
import functools
import logging
import random
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from adcompiler import _containers
from adcompiler._advice import Advice, advice_about
from adcompiler._compiler.infer.boundary import purity, runtime
from adcompiler._compiler.infer.boundary.guards import (
    PARENT,
    Guards,
    Path,
    Test,
    readable,
)
from adcompiler._compiler.infer.boundary.integers import IntegerInputs, LinearForm
from adcompiler._compiler.infer.boundary.kinds import (
    MOST_MEMBERS,
    SHORT_LIST,
    is_compiled_function,
    is_definition,
    is_key,
    is_linked,
    is_long,
    is_node,
    is_plain_class,
    package_of,
)
from adcompiler._compiler.infer.boundary.links import can_change
from adcompiler._compiler.infer.phrases import with_article
from adcompiler._compiler.infer.values import (
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Boxed,
    Column,
    Fields,
    Intrinsic,
    Mark,
    Mixed,
    Num,
    Opaque,
    Range,
    Record,
    Ref,
    Row,
    Scope,
    Slice,
    Span,
    Static,
    Tup,
    Unread,
    bind,
    is_supported,
    literal,
    method_of,
    python_number,
)
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import (
    ALL,
    FALSE,
    I64,
    TRUE,
    ZERO,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import NP, Literal, Name, Template, call, evaluate, infix
from adcompiler._errors import Obstacle
from adcompiler._library import registry
from adcompiler._library.numpy.iteration import as_ufunc, vectorized

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_PATTERNS = {
    "csr": ("indptr", "indices"),
    "csc": ("indptr", "indices"),
    "coo": ("row", "col"),
    "dia": ("offsets", "offsets"),
}


def constant(obj: Any) -> Abstract:
    """An immutable object that needs no guard."""
    if obj is None:
        return NONE
    if type(obj) in (bool, float, complex) or (type(obj) is int and -(2**63) <= obj < 2**63):
        return literal(obj)
    if isinstance(obj, np.generic) and is_supported(obj.dtype):
        return Num(const(obj, obj.dtype))
    if type(obj) is tuple or (isinstance(obj, tuple) and hasattr(obj, "_fields")):
        return Tup(tuple(map(constant, obj)), Static(type(obj)))
    if type(obj) is int:
        return Static(obj)
    if isinstance(obj, int | float | complex | np.generic | np.ndarray | list | dict):
        return Mixed(
            f"a constant {type(obj).__name__} has no native form", advice=advice_about(type(obj))
        )
    return Static(obj)


class Inputs(IntegerInputs):
    """Loads what a path leads to, once, with the guards that this needs."""

    def __init__(
        self,
        builder: Builder,
        guards: Guards,
        small: int,
        solved: dict[Path, LinearForm],
        boxed_labels: set[str],
    ) -> None:
        super().__init__(builder, guards, solved)
        self.boxed_labels = boxed_labels  # of the objects that only Python may touch
        self.boxed: list[Path] = []
        self.small = small
        self.objects: dict[int, Any] = {}  # the one Ref or Scope of each mutable object
        self.matrices: dict[Abstract, Path] = {}  # the sparse ones
        self.initials: dict[Any, Abstract] = {}
        self.copies: list[Path] = []  # aligned copies of arrays that are not aligned
        self.copied: list[Path] = []  # all that comes in as a copy, and so without its identity
        self.shared: set[Ref] = set()  # reached in two ways
        self.differentiated: dict[int, Ref] = {}  # by `id`, like `objects`
        self.twins: set[Ref] = set()  # pairs for one container, which nothing may then change
        self.singletons: dict[int, Static] = {}  # the classes, members of enums and so on
        self.origins: dict[int, tuple[Any, Template]] = {}  # of what bookkeeping has given
        # Once long lists and linked objects may be gathered, the attributes that lead to others.
        self.links: tuple[str, ...] | None = None
        self.graphs: list[Path] = []  # of what has been gathered
        self.gathered: dict[Value, tuple[Path, Path]] = {}  # each column's graph and population
        self.differentiated_graphs: set[Path] = set()  # which are of copies
        self.gathered_arrays: dict[Path, None] = {}  # lists of the arrays that they are copies of
        self.looked_into: set[Path] = set()  # objects of which guards read just a part
        self.assumed_constant: list[Path] = []  # bookkeeping has read these

    def load(self, path: Path) -> Abstract:
        if path not in self.loaded:
            with self.b.inside(self.top):
                loaded = self._shared(path.label) or self._load(path)
            if isinstance(loaded, Mixed):
                loaded = self._boxed(
                    path, Obstacle(loaded.reason, is_cheap=loaded.is_cheap, advice=loaded.advice)
                )
            self.loaded[path] = loaded
        return self.loaded[path]

    def named(self, obj: Any) -> Abstract:
        """An object that was loaded before, with its path, or else a constant."""
        return self.singletons.get(id(obj)) or constant(obj)

    def _boxed(self, path: Path, obstacle: Obstacle, is_foreign: bool = False) -> Boxed:
        self.boxed.append(path)
        return Boxed(const(-len(self.boxed)), obstacle, path, is_foreign)

    def _shared(self, label: Template) -> Mixed | None:
        if not self.boxed_labels or str(label) not in self.boxed_labels:
            return None
        return Mixed(f"`{readable(label)}` is also used by a line that runs in Python")

    def follow(self, path: Path, step: Template) -> Abstract:
        return self.load(self.guards.step(path, step))

    def _load(self, path: Path) -> Abstract:
        obj, cls, guards = path.obj, type(path.obj), self.guards
        if cls is np.ndarray:
            return self._array(path)
        if obj is None or obj is Ellipsis or cls is bool:
            return constant(guards.fact(path.var))
        if cls is types.FunctionType and package_of(obj) != "numpy" and not is_definition(obj):
            guards.same_type(path)
            guards.fact(path.var.attribute("__code__"))
            return Static(obj, path)
        if cls is np.vectorize and (typed := self._vectorized(path)):
            return typed
        if isinstance(obj, type | types.ModuleType | enum.Enum | types.FunctionType) or (
            is_compiled_function(obj)
        ):
            static = Static(guards.fact(path.var), path)
            self.singletons.setdefault(id(obj), static)
            return static
        if runtime.library_name(obj):
            return Static(guards.fact(path.var), path)
        if runtime.shared_distribution(obj):
            return self.follow(path, call("shared_distribution", PARENT))
        kind = self.class_of(path)
        if cls is int:
            return (
                python_number(self._integer(path))
                if abs(obj) < 2**63
                else Mixed("an int needs over 64 bits", advice=Advice.HUGE_INTEGER)
            )
        if cls in (float, complex) or (isinstance(obj, np.generic) and is_supported(obj.dtype)):
            value = self._input(path, Value(np.dtype(cls)))
            return Num(value, TRUE if cls in (float, complex) else FALSE)
        if cls in (str, bytes):
            return Static(guards.fact(path.var), path)
        if isinstance(obj, np.dtype) and obj.kind != "V":
            return Static(np.dtype(guards.fact(path.var.attribute("str"))), path)
        if cls in (list, tuple) and len(obj) > SHORT_LIST and (column := self._column(path)):
            return column
        if self.links is not None and cls in (list, tuple) and is_long(obj):
            length = self.follow(path, call("len", PARENT))
            return Span((literal(0), length), kind, self.graph_of(path), path)
        if self.links is not None and is_node(obj) and is_linked(obj):
            graph = self.graph_of(path)
            row = self.row_of(graph, cls, ZERO)
            guards.fact(infix("is", row.table.var.item(0), path.var))
            return row
        if cls is tuple or (isinstance(obj, tuple) and hasattr(cls, "_fields")):
            items = self._items(path)
            return Tup(items.items, kind) if isinstance(items, Tup) else items
        return self._object(path, kind)

    def _vectorized(self, path: Path) -> Abstract | None:
        self.guards.same_type(path)
        options = [path.var.attribute(name) for name in ("excluded", "signature", "cache")]
        if any(self.guards.fact(call("bool", option)) for option in options):
            return None
        given = (self.follow(path, PARENT.attribute(name)) for name in ("pyfunc", "otypes"))
        return bind(Static(vectorized), *given)

    def graph_of(self, root: Path) -> Path:
        step = Name("columns").attribute("Graph").call(PARENT, Literal(self.links))
        if (graph := self.guards.step(root, step, root.label)) not in self.graphs:
            self.graphs.append(graph)
            self.copied.append(root)
        return graph

    def row_of(self, graph: Path, cls: type, position: Value) -> Row:
        self.guards.revisit(graph)
        number = [type(table[0]) for table in graph.obj.tables].index(cls)
        table = self.guards.step(graph, PARENT.attribute("tables").item(number), graph.label)
        kind = self.class_of(self.guards.step(table, PARENT.item(0)))
        self.expect_plain(kind, "__getattribute__")
        return Row((python_number(position),), kind, graph, table)

    def length_of(self, array: Path, axis: int) -> Value:
        if array.obj.shape[axis] > self.small:
            self.guards.fact(infix(">", array.var.attribute("shape").item(axis), 1))
            return self._length(array, axis)
        return const(self.guards.fact(array.var.attribute("shape").item(axis)))

    def class_of(self, path: Path) -> Static:
        self.guards.same_type(path)
        cls = Static(type(path.obj), self.guards.step(path, call("type", PARENT)))
        self.singletons.setdefault(id(cls.obj), cls)
        return cls

    def expect_plain(self, cls: Static, *hooks: str) -> None:
        """Guards that a plain class does not gain these special methods."""
        if cls.path is not None and can_change(cls.obj):
            for hook in hooks:
                self.guards.fact(cls.path.var.attribute(hook))

    def _object(self, path: Path, kind: Static) -> Abstract:
        obj, cls = path.obj, type(path.obj)
        if cls in _GENERATORS or isinstance(obj, logging.Logger):
            return Opaque(cls, path.var, path=path)
        is_of_a_class = cls is types.BuiltinMethodType and isinstance(obj.__self__, type)
        if is_of_a_class and (rule := registry.lookup(obj)):
            for name in ("__self__", "__name__"):
                self.guards.fact(path.var.attribute(name))
            return Static(rule.target)
        if cls in (types.MethodType, types.BuiltinMethodType) and not is_of_a_class:
            owner = self.follow(path, PARENT.attribute("__self__"))
            is_named = cls is types.BuiltinMethodType or runtime.library_name(obj.__self__)
            if isinstance(owner, Opaque) or is_named:
                name = self.guards.fact(path.var.attribute("__name__"))
                return bind(Static(_call_method), owner, Static(name))
            return method_of(self.follow(path, PARENT.attribute("__func__")), owner)
        if cls is types.MethodWrapperType and obj.__name__ == "__get__":
            if type(obj.__self__) is types.WrapperDescriptorType:  # as `attrs` keeps one
                self.guards.fact(path.var.attribute("__name__"))
                method = Static(self.guards.fact(path.var.attribute("__self__")))
                return Intrinsic(lambda cx, instance: bind(method, instance))
        if cls is functools.partial:
            args, keywords = (
                self.follow(path, PARENT.attribute("args")),
                self.guards.step(path, PARENT.attribute("keywords")),
            )
            if isinstance(args, Tup) and isinstance(named := self._fields(keywords), Fields):
                return bind(
                    self.follow(path, PARENT.attribute("func")), *args.items, **named.entries
                )
        if cls in (slice, range):
            parts = [
                self.follow(path, PARENT.attribute(part)) for part in ("start", "stop", "step")
            ]
            return (Slice if cls is slice else Range)(tuple(parts))
        if cls.__module__.startswith("adcompiler."):
            if hasattr(cls, "transformation"):
                steps = PARENT.attribute("function"), PARENT.attribute("typed_options")
                return bind(Mark(cls.transformation), *(self.follow(path, step) for step in steps))
            if not hasattr(cls, "typed_as"):
                return Mixed(f"`{path.text}` is a derivative, which has no native form here")
            held = PARENT.attribute("function" if hasattr(obj, "function") else "template")
            return bind(Mark(cls.typed_as), self.follow(path, held))
        if cls.__module__.startswith("numba") and hasattr(obj, "py_func"):
            return self.follow(path, PARENT.attribute("py_func"))
        if cls.__module__.startswith("numba") and cls.__name__ == "DUFunc":
            scalar = self.follow(path, PARENT.attribute("_dispatcher").attribute("py_func"))
            return bind(Static(as_ufunc), scalar)
        if _containers.is_sparse(obj):
            return self._sparse(path)
        if cls in (list, dict) or (is_plain_class(cls) and not purity.is_value(obj)):
            self.expect_plain(kind, "__getattribute__")
            return self._unique(path, Ref(kind, None, (path,), path))  # type: ignore[no-any-return]
        name = "array.array" if cls.__module__ == "array" else cls.__name__
        reason = f"`{path.text}` is {with_article(name)}, which has no native form"
        return self._boxed(path, Obstacle(reason, advice=advice_about(cls)), is_foreign=True)

    def _sparse(self, path: Path) -> Abstract:
        """With the attributes that `_library/scipy/sparse/typed/storage.py` describes."""
        cls, layout = type(path.obj), path.obj.format
        if layout in _PATTERNS and registry.typed_methods(cls):
            names = *_PATTERNS[layout], "data", "shape"
            first, second, values, size = (self.follow(path, PARENT.attribute(x)) for x in names)
            if all(isinstance(x, Arr) for x in (first, second, values)) and path.obj.ndim == 2:
                fields = {
                    "_size": size,
                    "_layout": Static(layout),
                    "_is_exact": literal(layout != "dia"),
                }
                fields |= {"_first": first, "_second": second, "_values": values}
                matrix = Record((Fields.of(fields),), Static(cls))
                self.matrices[matrix] = path
                return matrix
        return Mixed(f"`{path.text}` is a sparse matrix", is_cheap=True)

    def _unique(self, path: Path, fresh: Any) -> Any:
        known = self.objects.setdefault(id(path.obj), fresh)
        if known is fresh and (twin := self.differentiated.get(id(path.obj))):
            self.twins |= {fresh, twin}
        if known.path is not path:
            self.guards.fact(infix("is", path.var, known.path.var))
            self.shared.add(known)
        return known

    def set_apart(self, differentiated: Iterable[Any]) -> None:
        """From now on, another path to one of these containers gives a twin that is a constant."""
        for ref in differentiated:
            if (
                isinstance(ref, Ref)
                and ref.path
                and self.objects.get(key := id(ref.path.obj)) is ref
            ):
                self.differentiated[key] = self.objects.pop(key)

    def scope(self, path: Path) -> Scope:
        """For a dictionary of globals, or a cell."""
        return self._unique(path, Scope(None, path))  # type: ignore[no-any-return]

    def initial(self, key: Any) -> Abstract:
        """The contents of a Ref, or the value of a variable, on entry."""
        if key not in self.initials:
            self.initials[key] = self._variable(*key) if type(key) is tuple else self._contents(key)
        return self.initials[key]

    def _variable(self, scope: Scope, name: str) -> Abstract:
        assert scope.path is not None
        holder = scope.path.obj
        try:
            if isinstance(holder, types.CellType):
                return Unread(self.guards.contents(scope.path))
            label = call("module", holder.get("__name__")).attribute(name)
            return Unread(self.guards.step(scope.path, PARENT.item(name), label))
        except (KeyError, ValueError):
            if isinstance(holder, dict):
                self.guards.fact(infix("in", name, scope.path.var))
            return UNBOUND

    def _contents(self, ref: Ref) -> Abstract:
        assert ref.path is not None
        if ref.cls.obj is list:
            return self._items(ref.path)
        if ref.cls.obj is dict:
            return self._fields(ref.path)
        return self._fields(self.guards.step(ref.path, call("fields", PARENT)), ref.path)

    def entry(self, path: Path, key: Template, owner: Path | None = None) -> Abstract | None:
        """One item of a dictionary, whatever else it holds, or None if there is none."""
        if not isinstance((owner or path).obj, enum.Enum):
            self.looked_into.add(owner or path)
        if not evaluate(infix("in", key, path.var), self.guards.scope):
            self.guards.fact(infix("in", key, path.var))
            return None
        label = owner.label.attribute(key.value) if owner else None  # type: ignore[attr-defined]
        source = path.var.item(key)
        return Unread(self.guards.root(source, label or self.guards.label_of(source)))

    def own_attribute(self, path: Path, name: str) -> Abstract | None:
        return self.entry(self.guards.step(path, call("fields", PARENT)), Literal(name), path)

    def _items(self, path: Path) -> Abstract:
        if len(path.obj) > MOST_MEMBERS:
            return Mixed(f"`{path.text}` has over {MOST_MEMBERS} items, of mixed types")
        count = self.guards.fact(call("len", path.var))
        return Tup(tuple(Unread(self.guards.step(path, PARENT.item(k))) for k in range(count)))

    def _fields(self, path: Path, owner: Path | None = None) -> Abstract:
        """The items of a dictionary, which may hold the attributes of `owner`."""
        if len(path.obj) > MOST_MEMBERS or not all(map(is_key, path.obj)):
            return Mixed(
                f"`{(owner or path).text}` has too many keys, or keys that are not literals",
                advice=Advice.ODD_KEY,
            )
        keys = self.guards.fact(call("tuple", path.var))
        paths = [
            self.guards.step(path, PARENT.item(key), owner.label.attribute(key) if owner else None)
            for key in keys
        ]
        return Fields(tuple(map(Unread, paths)), keys)

    def _column(self, path: Path) -> Column | None:
        item = runtime.item_type(path.obj)
        if item not in (float, int, complex, np.float64, np.complex128):
            return None
        try:
            dtype = NP.attribute(np.dtype(item).name)
            array = self.guards.step(path, NP.attribute("array").call(PARENT, dtype))
        except OverflowError:
            return None
        self.guards.fact(call("item_type", path.var))
        loaded = self.load(array)
        self.copied.append(path)
        assert isinstance(loaded, Arr)
        return Column(
            loaded.value, self.class_of(path), FALSE if issubclass(item, np.generic) else TRUE
        )

    # Numbers and arrays

    def _array(self, path: Path) -> Abstract:
        array = path.obj
        if runtime.layout(array) is None:
            self.guards.fact(call("layout", path.var))
            copy = self.guards.step(path, PARENT.attribute("copy").call(), path.label)
            self.copies.append(copy)
            self.copied.append(path)
            return self.load(copy)
        fixed = tuple(length if length <= self.small else None for length in array.shape)
        dense = array.flags.c_contiguous
        if array.ndim:
            self.guards.state(Test.LAYOUT, path.var, (array.dtype.str, dense, fixed))
        else:
            self.guards.fact(call("layout", path.var))
        if is_supported(array.dtype) and not array.ndim:
            number = self.guards.step(path, PARENT.item(()), path.label)
            self.copied.append(path)
            return Num(self._input(number, Value(array.dtype)), zero_d=True)
        if not is_supported(array.dtype) or not array.size:
            what = f"an array of {array.dtype}" if array.size else "an empty array"
            return Mixed(
                f"`{path.text}` is {what}, which has no native form",
                advice=advice_about(array.dtype),
            )
        shape = [
            self._length(path, axis) if length is None else const(length)
            for axis, length in enumerate(fixed)
        ]
        # A length that follows from others is still read from the array, and then replaced.
        own = [d if d.op is None else self._free_length() for d in shape]
        value = self._input(path, Value(array.dtype, own))
        value.dense = dense
        if own != shape and dense:
            value = self.b.reshape(value, shape)
        elif own != shape:
            spec = [ALL if mine is dim else 1 for mine, dim in zip(own, shape, strict=True)]
            value = self.b.view(value, spec, [ZERO] * spec.count(1), shape)
        return Arr(value, dense or array.ndim == 1)

    def _free_length(self) -> Value:
        return self.top.add_param(Value(I64))


def _call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)
