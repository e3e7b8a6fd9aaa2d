"""Types a call, or one loop of a running function, and says how to get in and out of it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adcompiler._compiler.infer import definitions  # noqa: F401  (they fill the tables)
from adcompiler._compiler.infer.boundary.guards import Guards, Path
from adcompiler._compiler.infer.boundary.identities import Identities
from adcompiler._compiler.infer.boundary.interface import Interface, Key, Request, Route
from adcompiler._compiler.infer.boundary.outlined_loop import run_loop
from adcompiler._compiler.infer.boundary.outputs import Renderer, scalar, template, tuple_of
from adcompiler._compiler.infer.calls import effects  # noqa: F401  (they fill the tables)
from adcompiler._compiler.infer.calls.inlining import Interpreter
from adcompiler._compiler.infer.context import UNROLLED, Conflict, Dead, Decisions, Restart
from adcompiler._compiler.infer.numeric import einsum  # noqa: F401  (they fill the tables)
from adcompiler._compiler.infer.values import (
    UNBOUND,
    Abstract,
    Arr,
    Bound,
    Column,
    Fields,
    Num,
    Record,
    Ref,
    Tup,
    Unread,
    describe,
)
from adcompiler._compiler.ir.nodes import FALSE, TRUE, Block, Kind, Op, Value
from adcompiler._compiler.passes.buffers import separate_buffers
from adcompiler._compiler.passes.dead_code import drop_dead, live_set
from adcompiler._containers import Attribute
from adcompiler._errors import Untypable, unexpected

_MOST_ATTEMPTS = 60
_GLOBAL_PREFIX = re.compile(r"module\('[^']*'\)\.")  # a reader knows a global by its name alone


@dataclass
class Typed:
    guards: Guards
    program: Block | None = None
    interface: Interface | None = None
    failure: Untypable | None = None
    is_certain: bool = True  # the outcome follows from the guards, so it may be kept on disk


def specialize(request: Request, decisions: Decisions) -> Typed:
    """Where it fails, the guards say for which calls it would fail again."""
    definitions.load_for_scipy()
    decisions.has_tangents = request.has_tangents
    for _ in range(_MOST_ATTEMPTS):
        guards = Guards(request.function, request.args, request.kwargs)
        cx = Interpreter(guards, decisions)
        try:
            return _Attempt(cx, request).run()
        except Restart:
            continue
        except Conflict as conflict:
            failure: Untypable = conflict
            if _peel(decisions, cx.unstable if conflict.loop is None else {conflict.loop}):
                continue
        except Untypable as error:
            failure = error
        except Dead as dead:
            failure = Untypable(f"{dead}, whatever the values are", cx.b.where)
        except Exception as error:
            return Typed(guards, failure=unexpected(error, cx.b.where), is_certain=False)
        if not cx.outside.learnt:
            failure.reason = _GLOBAL_PREFIX.sub("", failure.reason)
            return Typed(guards, failure=failure, is_certain=not cx.lacks_source)
    return Typed(guards, failure=Untypable("the types do not settle", cx.b.where))


def _peel(decisions: Decisions, loops: set[Any]) -> bool:
    loops = {loop for loop in loops if loop and decisions.loops.get(loop, 0) < UNROLLED}
    for loop in loops:
        decisions.loops[loop] = decisions.loops.get(loop, 0) + 1
    return bool(loops)


class _Attempt:
    def __init__(self, cx: Interpreter, request: Request) -> None:
        self.cx, self.request, self.outside = cx, request, cx.outside
        self.wrt: list[Value] = []
        self.places: list[Route] = []
        self.walked: set[Ref] = set()
        self.converted: list[Value] = []
        self.written: list[str] = []

    def run(self) -> Typed:
        cx, request, guards = self.cx, self.request, self.cx.guards
        guards.fact("len(args)")
        guards.fact("tuple(kwargs)")
        names = [
            *request.names,
            *(f"args[{k}]" for k in range(len(request.names), len(request.args))),
        ]
        given: dict[Key, Abstract] = {}
        for key in (*range(len(request.args)), *request.kwargs):
            source = f"args[{key}]" if isinstance(key, int) else f"kwargs[{key!r}]"
            given[key] = self.argument(
                guards.root(source, names[key] if isinstance(key, int) else key), key
            )
        mirrors = [template(self.mirror(given[key], (k,))) for k, key in enumerate(request.active)]
        args = [given.pop(position) for position in range(len(request.args))]
        function = self.outside.load(guards.root("f", "function"))
        if request.loop is None:
            value = cx.call(function, args, given)  # type: ignore[arg-type]
        else:
            value = run_loop(cx, function, request.loop, given)  # type: ignore[arg-type]
        program = cx.b.block
        identities = Identities(cx)
        interface = self.interface(value, program, identities)
        if identities.settle():
            interface = self.interface(value, program, identities)
            interface.after.insert(0, template(identities.table()))
        if self.outside.learnt:
            raise Restart
        if self.walked & self.outside.shared:
            cx.refuse("a differentiated container is reached in two ways")
        program.params.sort(key=lambda param: bool(param.shape))
        paths = [self.outside.inputs.get(param) for param in program.params]
        interface.inputs = [path.name if path else "None" for path in paths]
        interface.wrt = [program.params.index(value) for value in self.wrt]
        interface.mirrors, interface.places = mirrors, self.places
        _keep_unused_calls(cx, program)
        drop_dead(program, keep_writes=True)
        program = separate_buffers(program)
        drop_dead(program)
        lengths = {dim for param in program.params for dim in param.shape}
        interface.passed = [k for k, param in enumerate(program.params) if param not in lengths]
        calls = [op for op in _all_ops(program) if op.kind is Kind.CALL and not op.callback.symbol]
        interface.results = len(program.results)
        interface.interpreted = [
            (cx.called_back[op.callback], *(op.where or ("", 0))[:2])
            for op in calls
            if op.callback.effect in ("", "error")
        ]
        return Typed(guards, program, interface)

    def argument(self, path: Path, key: Key) -> Abstract:
        guards, obj = self.cx.guards, path.obj
        if key not in self.request.active:
            return Unread(path)
        if type(obj) is int or isinstance(obj, np.integer):
            guards.fact(f"type({path.name})")
            path = guards.step(path, "float(@)" if type(obj) is int else "np.float64(@)", path.text)
        elif type(obj) is np.ndarray and obj.dtype.kind in "iu":
            guards.fact(f"type({path.name})")
            guards.fact(f"{path.name}.dtype.kind")
            path = guards.step(path, "@.astype(float)", f"{path.text}.astype(float)")
            self.converted += [getattr(self.outside.load(path), "value", FALSE).root]
        loaded = self.cx.force(self.outside.load(path))
        if not isinstance(loaded, Ref | Tup) and not (
            hasattr(loaded, "value") and loaded.value.is_float
        ):
            self.cx.refuse(f"{describe(loaded)} is differentiated")
        return loaded

    def mirror(self, x: Abstract, route: Route) -> str:
        """An expression for the gradient of an argument, whose float leaves become `wrt`."""
        cx, x = self.cx, self.cx.force(x)
        if isinstance(x, Num | Arr | Column) and x.value.is_float:
            slot = f"\0{len(self.wrt)}\0"
            self.wrt.append(x.value.root)
            self.places.append(route)
            if isinstance(x, Column):
                return f"{x.cls.obj.__name__}({slot}{'.tolist()' * (x.python is TRUE)})"
            if isinstance(x, Num) and x.zero_d:
                return f"np.array({slot}, np.{x.value.dtype.name})"
            return slot if isinstance(x, Arr) else scalar(x.value.dtype, x.python is TRUE, slot)
        if isinstance(x, Column | Bound):
            cx.refuse(f"{describe(x)} is among what is differentiated")
        if not isinstance(x, Ref | Tup):
            return "None"
        if isinstance(x, Ref):
            if x in self.walked:
                cx.refuse("a differentiated container is reached in two ways")
            self.walked.add(x)
        return _structure(cx, x, lambda item, step: self.mirror(item, (*route, step)))

    def interface(self, value: Abstract, program: Block, identities: Identities) -> Interface:
        cx, request = self.cx, self.request
        renderer = Renderer(cx, identities)
        main, aux = cx.force(value), None
        if request.has_aux:
            if not isinstance(main, Tup) or len(main.items) != 2:
                cx.refuse("the result is not a pair")
            first, aux = main.items
            main = cx.force(first)
        after = self.write_backs(renderer)
        renderer.escapes = renderer.shows_types = request.loop is not None
        result = renderer.render(main)
        outputs: list[int] = []
        routes: Any = []

        def leaves(x: Abstract, route: Route) -> str:
            x = cx.force(x)
            if isinstance(x, Num | Arr) and x.value.is_float:
                renderer.slot(x.value)
                outputs.append(renderer.values.index(x.value))
                routes.append(route)
                return f"\0{len(outputs) - 1}\0"
            if (
                isinstance(x, Column)
                or getattr(x, "growth", None)
                or getattr(x, "appended_only", 0)
            ):
                routes.append(None)
            elif isinstance(x, Tup | Ref | Record):
                return _structure(cx, x, lambda item, step: leaves(item, (*route, step)))
            return "None"

        shaped = "None" if request.loop else leaves(main, ())
        renderer.escapes = renderer.shows_types = True
        if aux is not None:
            result = f"({result}, {renderer.render(aux)})"
        program.results = renderer.values
        return Interface(
            result=template(result),
            after=list(map(template, after)),
            outputs=outputs,
            routes=None if None in routes else routes,
            shaped=template(shaped),
            is_scalar=isinstance(main, Num) and main.value.dtype.kind != "b",
            generators=[name for name in cx.generators if not name.startswith("#")],
            repeatable=cx.repeatable,
            copied=[path.name for path in self.outside.copied],
            written=self.written,
        )

    def write_backs(self, renderer: Renderer) -> list[str]:
        cx, outside = self.cx, self.outside
        lines: list[str] = []
        changed = False
        for key, contents in list(cx.state.items()):
            owner = key[0] if type(key) is tuple else key
            if owner.path is None or contents is outside.initial(key):
                continue
            name, changed = owner.path.name, True
            if type(key) is tuple:
                if contents is UNBOUND:
                    continue
                target = (
                    f"{name}[{key[1]!r}]"
                    if type(owner.path.obj) is dict
                    else f"{name}.cell_contents"
                )
                lines.append(f"{target} = {renderer.render(contents)}")
            elif owner.cls.obj is list:
                items = renderer.elements(owner, cx.force(contents))
                lines.append(
                    f"{name}.extend({items})" if owner.appended_only else f"{name}[:] = {items}"
                )
            else:
                lines += self.changed_fields(owner, cx.force(contents), renderer)
        others = [x.path.name for x in outside.objects.values()]
        others += [path.name for path, x in outside.loaded.items() if isinstance(x, Column)]
        if changed and len(others) > 1:
            cx.guards.fact(f"distinct({', '.join(others)})")
        return self.written_arrays(renderer) + lines

    def changed_fields(self, owner: Ref, contents: Any, renderer: Renderer) -> list[str]:
        before: Any = self.outside.initial(owner)
        if contents.keys[: len(before.keys)] != before.keys:
            self.cx.refuse(f"a key is removed from a {describe(owner)} that outlives the call")
        assert owner.path is not None
        form = "{}[{}] = {}" if owner.cls.obj is dict else "object.__setattr__({}, {}, {})"
        old = before.entries
        return [
            form.format(owner.path.name, renderer.constant(key), renderer.render(value))
            for key, value in contents.entries.items()
            if value is not old.get(key)
        ]

    def written_arrays(self, renderer: Renderer) -> list[str]:
        cx, inputs = self.cx, self.outside.inputs
        roots = {
            op.args[0].root for op in cx.b.block.walk() if op.kind in (Kind.STORE, Kind.ASSIGN)
        }
        written = [value for value in inputs if value in roots]
        if not written:
            return []
        if self.outside.copies:
            cx.refuse("an array that is not aligned may be written")
        if any(value in roots for value in self.converted):
            cx.refuse("an array of integers is differentiated and written")
        read = [value for value in inputs if value.shape and value not in roots]
        if any(getattr(x, "zero_d", False) for x in self.outside.loaded.values()):
            cx.refuse("an array of no dimensions may be part of one that is written")
        groups = [tuple_of([inputs[value].name for value in group]) for group in (written, read)]
        if not cx.guards.fact(f"separate({groups[0]}, {groups[1]})"):
            cx.refuse("an array that is written is read-only, or shares memory with another")
        self.written = [inputs[value].name for value in written]
        return [f"{inputs[value].name}[...] = {renderer.slot(value)}" for value in written]


def _keep_unused_calls(cx: Interpreter, program: Block) -> None:
    """A call may be made only to see whether it raises, as `np.linalg.cholesky` often is."""
    calls = [op for op in _all_ops(program) if op.kind is Kind.CALL and not op.callback.effect]
    live = live_set([program]) if calls else set()
    for op in calls:
        if op not in live:
            name, op.attr = cx.called_back[op.callback], replace(op.callback, effect="error")
            cx.called_back[op.callback] = name


def _all_ops(program: Block) -> Iterator[Op]:
    for op in program.walk():
        yield op
        if op.kind is Kind.NESTED:
            yield from _all_ops(op.nested.program)


def _structure(cx: Interpreter, x: Any, part: Callable[[Abstract, Any], str]) -> str:
    """A container of the same kind. `part` is given each member, and the way to it."""
    contents = x if isinstance(x, Tup) else cx.contents(x)
    cls, renderer = x.cls.obj, Renderer(cx)
    if isinstance(contents, Fields):
        step: Any = (lambda key: key) if cls is dict else Attribute
        entries = contents.entries.items()
        body = ", ".join(f"{renderer.constant(k)}: {part(v, step(k))}" for k, v in entries)
        return f"{{{body}}}" if cls is dict else f"build({renderer.render(x.cls)}, {{{body}}})"
    parts = [part(item, k) for k, item in enumerate(contents.items)]
    if cls is list:
        return f"[{', '.join(parts)}]"
    return tuple_of(parts) if cls is tuple else f"{renderer.render(x.cls)}._make({tuple_of(parts)})"
