"""Types a call, or one loop of a running function, and says how to get in and out of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.guards import (
    ARGS,
    ARGUMENT_COUNT,
    FUNCTION,
    KEYWORDS,
    KWARGS,
    PARENT,
    Guards,
    Parameter,
    Path,
    call_scope,
)
from adcompiler._compiler.infer.boundary.identities import Identities
from adcompiler._compiler.infer.boundary.interface import Interface, Key, Request, Route
from adcompiler._compiler.infer.boundary.outlined_loop import run_loop
from adcompiler._compiler.infer.boundary.outputs import (
    Renderer,
    scalar_type,
    sequence,
    zero_d_array,
)
from adcompiler._compiler.infer.boundary.write_logs import log_few_writes
from adcompiler._compiler.infer.boundary.writes import Writes
from adcompiler._compiler.infer.calls import effects, services, solvers  # noqa: F401  (they fill the tables)
from adcompiler._compiler.infer.calls.inlining import Typer
from adcompiler._compiler.infer.context import (
    UNROLLED,
    Conflict,
    Dead,
    Decisions,
    OutOfTime,
    Restart,
    Split,
    Structure,
    Unsuitable,
)
from adcompiler._compiler.infer.escapes import summary
from adcompiler._compiler.infer.language import (
    copying,  # noqa: F401  (it fills the tables)
    emulation,  # noqa: F401  (it fills the tables)
    gathered,
    row_writes,
    subscripts,
)
from adcompiler._compiler.infer.lessons import Lessons, spot_of
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Bound,
    Column,
    Either,
    Fields,
    Handle,
    Num,
    Record,
    Ref,
    Tup,
    Unread,
    describe,
)
from adcompiler._compiler.ir.failures import TrapHit
from adcompiler._compiler.ir.nodes import F64, FALSE, TRUE, Block, Kind, Op, Value, const
from adcompiler._compiler.ir.templates import (
    Literal,
    Name,
    Slot,
    Template,
    call,
    tuple_of,
)
from adcompiler._compiler.passes.calls import without_calls
from adcompiler._compiler.passes.chosen_writes import access_chosen_arrays
from adcompiler._compiler.passes.dead_code import live_set
from adcompiler._containers import Attribute, is_graph
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable, unexpected

_MOST_ATTEMPTS = 300
_DEEPEST_BLOCK = 64  # what every later pass can follow, within Python's default recursion limit


@dataclass
class Typed:
    guards: Guards
    program: Block | None = None
    interface: Interface | None = None
    failure: Untypable | None = None
    is_certain: bool = True  # the outcome follows from the guards, so it may be kept on disk
    lessons: Lessons | None = None  # those that it was given, and what typing has added
    machinery: Lessons | None = None  # the escapes that a dump would read better with


def specialize(request: Request, decisions: Decisions, clean_up: Callable[[Block], Block]) -> Typed:
    """Where it fails, or `clean_up` does, the guards say for which calls it would fail again."""
    decisions.has_tangents = request.has_tangents
    decisions.is_plain = not (request.active or request.is_step)
    for _ in range(_MOST_ATTEMPTS):
        guards = Guards(call_scope(request.function, request.args, request.kwargs), decisions.paths)
        cx = Typer(guards, decisions)
        try:
            return _Attempt(cx, request).run(clean_up)
        except Restart:
            continue
        except OutOfTime as error:
            return Typed(guards, failure=error, is_certain=False)
        except Unsuitable as unsuitable:
            if unsuitable.structures & decisions.structures:
                raise
            failure: Untypable = Untypable("a list has no native form", cx.b.where)
        except Conflict as conflict:
            failure = conflict
            if decisions.size_tests.get(conflict.merge) is False:
                decisions.size_tests[conflict.merge] = True
                continue
            if _peel(decisions, cx.unstable if conflict.loop is None else {conflict.loop}):
                continue
            if conflict.merge and conflict.merge not in decisions.unions:
                decisions.unions.add(conflict.merge)
                continue
            if conflict.next_form:
                decisions.failed_forms.update(conflict.next_form)
                continue
            if decisions.traps:
                decisions.conflicts.add((conflict.site, conflict.reason))
                continue
        except Untypable as error:
            failure = error
        except Split:
            failure = Untypable(
                "the type of the result depends on the path that is taken",
                cx.b.where,
                advice=Advice.TWO_TYPES,
            )
        except Dead as dead:
            failure = Untypable(f"{dead}, whatever the values are", cx.b.where)
        except Exception as error:
            return Typed(guards, failure=unexpected(error, cx.b.where), is_certain=False)
        if not cx.inputs.learnt:
            if cx.structures or cx.inputs.graphs:
                raise Unsuitable(Structure.GATHERED if cx.inputs.graphs else cx.structures)
            return Typed(guards, failure=failure, is_certain=not cx.lacks_source)
    return Typed(
        guards,
        failure=Untypable(
            "the types of its variables do not settle", cx.b.where, advice=Advice.TWO_TYPES
        ),
    )


def _peel(decisions: Decisions, loops: set[Any]) -> bool:
    loops = {loop for loop in loops if loop and decisions.loops.get(loop, 0) < UNROLLED}
    loops -= decisions.rigid
    for loop in loops:
        decisions.loops[loop] = decisions.loops.get(loop, 0) + 1
    return bool(loops)


class _Attempt:
    def __init__(self, cx: Typer, request: Request) -> None:
        self.cx, self.request, self.inputs = cx, request, cx.inputs
        self.wrt: list[Value] = []
        self.places: list[Route] = []
        self.converted: list[Value] = []

    def run(self, clean_up: Callable[[Block], Block]) -> Typed:
        cx, request, guards = self.cx, self.request, self.cx.guards
        guards.fact(ARGUMENT_COUNT)
        guards.fact(KEYWORDS)
        names = dict[Key, str](enumerate(request.names)) | {key: key for key in request.kwargs}
        given: dict[Key, Abstract] = {}
        large: dict[Key, Path] = {}
        for key in (*range(len(request.args)), *request.kwargs):
            source = (ARGS if isinstance(key, int) else KWARGS).item(key)
            path = guards.root(source, Parameter(names[key]) if key in names else None)
            if key in request.active and not request.is_step:
                if gathered.is_differentiated_in_columns(cx, path.obj):
                    large[key] = path
            given[key] = NONE if key in large else self.argument(path, key)
        mirrors = [self.mirror(given[key], (k,)) for k, key in enumerate(request.active)]
        self.inputs.set_apart(cx.differentiated)
        if not request.is_step and Structure.GATHERED in cx.decisions.structures:
            self.inputs.links = tuple(sorted(cx.decisions.links))
        subscripts.index_tables(cx)
        in_columns = {key: gathered.Differentiated(cx, path) for key, path in large.items()}
        given |= {key: argument.value for key, argument in in_columns.items()}
        args = [given.pop(position) for position in range(len(request.args))]
        function = self.inputs.load(guards.root(FUNCTION, Name("function")))
        program = cx.b.block
        try:
            with cx.trapping(request.trapped):
                if request.loop is None:
                    value = cx.call(function, args, given)  # type: ignore[arg-type]
                else:
                    value = run_loop(cx, function, request.loop, given)  # type: ignore[arg-type]
        except Dead as dead:
            if not cx.questions:
                raise
            cx.b.check(FALSE, str(dead))
            interface = Interface.partial(list(cx.generators))
        else:
            if not cx.decisions.keeps_calls:  # whose records of operations would go stale
                access_chosen_arrays(program)
            value, identities = _of_one_type(cx, value), Identities(cx)
            interface = self.interface(value, program, identities)
            if identities.settle():
                interface = self.interface(value, program, identities)
                interface.after.insert(0, identities.table())
        gathered.expect_unchanged(cx)
        for key, argument in in_columns.items():
            mirrors[request.active.index(key)] = argument.mirror(self.wrt)
        interface.sharing = summary.sharing(cx)
        if self.inputs.learnt:
            raise Restart
        twins = self.inputs.twins
        if cx.differentiated & self.inputs.shared or twins & cx.changed or (twins and cx.escapes):
            cx.refuse(
                "a differentiated container is reached in two ways", advice=Advice.SHARED_CONTAINER
            )
        program.params.sort(key=lambda param: bool(param.shape))
        paths = [self.inputs.parameters.get(param) for param in program.params]
        interface.inputs = [path.var.name if path else "None" for path in paths]
        interface.wrt = [program.params.index(value) for value in self.wrt]
        interface.mirrors, interface.places = mirrors, self.places
        interface.has_places = not in_columns
        for op in program.walk():
            if op.blocks and op.blocks[0].depth > _DEEPEST_BLOCK:
                raise Untypable(
                    "calls or branches are nested too deeply", op.where, advice=Advice.TOO_LARGE
                )
        if cx.decisions.keeps_calls:
            cx.keeper.restore_calls(program, clean_up)
        program = _without_calls(cx, program)
        _keep_unused_calls(cx, program)
        program = clean_up(program)
        if not request.is_step and not cx.escapes:  # which would have to see the writes
            named = {path.var.name: path for path in paths if path}
            program = log_few_writes(program, interface, named, guards)
        lengths = {dim for param in program.params for dim in param.shape}
        interface.passed = [k for k, param in enumerate(program.params) if param not in lengths]
        calls = [
            op for op in _all_ops(program) if op.kind is Kind.CALL and op.callback.needs_python
        ]
        interface.results = len(program.results)
        interface.interpreted = [
            (cx.called_back[op.callback], *(op.where or ("", 0))[:2])
            for op in calls
            if op.callback.effect in ("", "error")
        ]
        summary.note_escapes(cx, program, interface)
        return Typed(guards, program, interface)

    def argument(self, path: Path, key: Key) -> Abstract:
        guards, obj = self.cx.guards, path.obj
        if key not in self.request.active:
            return Unread(path)
        if is_graph(obj):
            guards.fact(call("is_graph", path.var))
            self.cx.refuse("a differentiated container is reached in two ways")
        if type(obj) is int or isinstance(obj, np.integer):
            guards.same_type(path)
            widened = scalar_type(F64, type(obj) is int).call(PARENT)
            path = guards.step(path, widened, path.label)
        elif type(obj) is np.ndarray and obj.dtype.kind in "iu":
            guards.same_type(path)
            guards.fact(path.var.attribute("dtype").attribute("kind"))
            path = guards.step(path, PARENT.attribute("astype").call(Name("float")))
            self.converted += [getattr(self.inputs.load(path), "value", FALSE).root]
        loaded = self.cx.force(self.inputs.load(path))
        is_container = isinstance(loaded, Ref | Tup) or loaded in self.inputs.matrices
        if not is_container and not (hasattr(loaded, "value") and loaded.value.is_float):
            self.cx.refuse(f"{describe(loaded)} is differentiated")
        return loaded

    def mirror(self, x: Abstract, route: Route) -> Template:
        """An expression for the gradient of an argument, whose float leaves become `wrt`."""
        cx, x = self.cx, self.cx.force(x)
        if isinstance(x, Num | Arr | Column) and x.value.is_float:
            slot = Slot(len(self.wrt))
            self.wrt.append(x.value.root)
            cx.differentiated.add(x.value.root)
            self.places.append(route)
            if isinstance(x, Column):
                return sequence(x, slot)
            if isinstance(x, Num) and x.zero_d:
                return zero_d_array(x.value.dtype, slot)
            return (
                slot
                if isinstance(x, Arr)
                else scalar_type(x.value.dtype, x.python is TRUE).call(slot)
            )
        if path := self.inputs.matrices.get(x):
            values = cx.contents(x).entries["_values"]  # type: ignore[arg-type]
            if not values.value.is_float:
                cx.refuse("a sparse matrix of integers is differentiated", is_cheap=True)
            self.inputs.copied.append(path)  # which leaves a Jacobian to the tape
            return Name("with_data").call(
                path.var, self.mirror(values, (*route, Attribute("data")))
            )
        if isinstance(x, Column | Bound):
            cx.refuse(f"{describe(x)} is among what is differentiated")
        if not isinstance(x, Ref | Tup):
            return Literal(None)
        if isinstance(x, Ref):
            if x in cx.differentiated:
                cx.refuse(
                    "a differentiated container is reached in two ways",
                    advice=Advice.SHARED_CONTAINER,
                )
            cx.differentiated.add(x)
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
        writes = Writes(renderer, self.converted)
        renderer.shows_types = request.is_step
        # A plain call's result may be one of the caller's arrays, or a view of one.
        renderer.escapes = request.is_step or not request.active
        result = renderer.render(main)
        outputs: list[int] = []
        routes: Any = []

        def leaves(x: Abstract, route: Route) -> Template:
            x = cx.force(x)
            if isinstance(x, Num | Arr) and x.value.is_float:
                renderer.slot(x.value)
                outputs.append(renderer.values.index(x.value))
                routes.append(route)
                return Slot(len(outputs) - 1)
            if (
                isinstance(x, Column | Handle)
                or getattr(x, "growth", None)
                or getattr(x, "appended_only", 0)
            ):
                routes.append(None)
            elif isinstance(x, Tup | Ref | Record):
                return _structure(cx, x, lambda item, step: leaves(item, (*route, step)))
            return Literal(None)

        shaped = Literal(None) if request.is_step else leaves(main, ())
        renderer.escapes = renderer.shows_types = True
        if aux is not None:
            result = tuple_of([result, renderer.render(aux)])
        of_rows = row_writes.statements(cx, renderer)
        rebuilding = renderer.heap()
        program.results = renderer.values
        unseen = self.inputs.assumed_constant if request.is_step else ()
        return Interface(
            result=result,
            after=[*rebuilding, *of_rows, *writes.statements],
            outputs=outputs,
            routes=None if None in routes else routes,
            shaped=shaped,
            is_scalar=_has_one_element(main) and main.value.dtype.kind not in "bc",
            generators=list(cx.generators),
            repeatable=cx.repeatable,
            copied=[path.var.name for path in (*self.inputs.copied, *unseen)],
            written=writes.written,
            patched=writes.patched,
        )


def _of_one_type(cx: Typer, result: Abstract) -> Abstract:
    """A result of several types is taken to have one, numbers first, until a run shows another."""
    if not (isinstance(result, Either) and cx.decisions.traps):
        return result
    for k, option in sorted(enumerate(result.options), key=lambda x: not isinstance(x[1], Num)):
        if (missed := spot_of(("result", k))) not in cx.decisions.lessons.taken:
            is_so = cx.b.map("equal", result.which, const(k))
            cx.b.check(is_so, "the result is of another type", TrapHit, (missed,))
            return option
    return result


def _without_calls(cx: Typer, program: Block) -> Block:
    try:
        return without_calls(program)
    except Untypable:
        cx.decisions.shared = dict.fromkeys(cx.decisions.shared, False)
        raise Restart from None


def _has_one_element(x: Abstract) -> TypeGuard[Num | Arr]:
    return isinstance(x, Num) or (isinstance(x, Arr) and x.value.static_size == 1)


def _keep_unused_calls(cx: Typer, program: Block) -> None:
    """A call may be made only to see whether it raises, as `np.linalg.cholesky` often is."""
    calls = [op for op in _all_ops(program) if op.kind is Kind.CALL and not op.callback.effect]
    calls = [op for op in calls if op.callback in cx.called_back]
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


def _structure(cx: Typer, x: Any, part: Callable[[Abstract, Any], Template]) -> Template:
    """A container of the same kind. `part` is given each member, and the way to it."""
    contents = x if isinstance(x, Tup) else cx.contents(x)
    keys = contents.keys if isinstance(contents, Fields) else None
    steps: Any = range(len(contents.items)) if keys is None else keys
    if keys is not None and x.cls.obj is not dict:
        steps = map(Attribute, keys)
    return Renderer(cx).assemble(x.cls, list(map(part, contents.items, steps)), keys)
