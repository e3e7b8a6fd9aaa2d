"""Tells whoever runs a program about its escapes."""

import types
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.infer.boundary import purity, runtime
from adcompiler._compiler.infer.boundary.evaluation import Evaluation
from adcompiler._compiler.infer.boundary.interface import Escape, Interface, Sharing, Touched
from adcompiler._compiler.infer.context import Context, GiveUp
from adcompiler._compiler.infer.language.variables import variable_label
from adcompiler._compiler.infer.values import Column, Opaque, Ref
from adcompiler._compiler.ir.nodes import WRITES, Block, Kind, Op, Value
from adcompiler._compiler.ir.templates import Attribute, Call, Literal, Name

# The tape runs about this many of the IR's operations in the time of one recorded escape.
_OPERATIONS_PER_ESCAPE = 16


def sharing(cx: Any) -> Sharing | None:
    """To be called before buffers are separated, while the program still writes its inputs."""
    escapes = [escape for _, escape in cx.escapes.values()]
    if all(escape.is_closed for escape in escapes):
        return None
    if any(not (escape.is_closed or escape.is_output) for escape in escapes):
        _box_generators(cx, escapes[0].obstacle)
        for path, x in cx.inputs.loaded.items():
            if isinstance(x, Opaque) and path in cx.inputs.looked_into:
                cx.box(
                    x,
                    escapes[0].obstacle._replace(
                        reason="Python may set this logger's level", advice=""
                    ),
                )
    inputs, touched = cx.inputs, []
    written = {op.args[0].root for op in cx.b.block.walk() if op.kind in WRITES}
    for value, path in inputs.parameters.items():
        if value.shape:
            touched.append(Touched(path.var.name, str(path.label), value in written))
    for path, x in inputs.loaded.items():
        is_read = path in inputs.looked_into or (isinstance(x, Ref) and x in inputs.initials)
        if is_read or isinstance(x, Column):
            touched.append(Touched(path.var.name, str(path.label), x in cx.changed))
    for path in cx.guards.paths:
        if isinstance(path.obj, Evaluation):
            touched.append(Touched(path.var.name, str(path.label), False))
    for key in {**inputs.initials, **dict.fromkeys(cx.changed)}:
        if type(key) is tuple and key[0].path is not None:
            label = variable_label(*key)
            touched.append(Touched(key[0].path.var.name, label, key in cx.changed, key[1]))
    exposed = {**cx.exposed, **dict.fromkeys(inputs.boxed if cx.uses_handles else ())}
    return Sharing([path.var.name for path in exposed], touched, _attributes(cx))


def _box_generators(cx: Any, obstacle: Any) -> None:
    """Typed code takes its draws back if it starts again, which Python's own would not survive."""
    if not cx.generators and cx.repeatable:
        return
    known = [*cx.inputs.loaded.values(), *cx.births]
    for x in known:
        if isinstance(x, Opaque) and (x.expression in cx.generators or x.path is None):
            cx.box(
                x, obstacle._replace(reason="Python may draw from this generator too", advice="")
            )
    raise GiveUp("Python and native code may draw from one generator", obstacle.where)


def _attributes(cx: Context) -> frozenset[str]:
    owners = types.ModuleType | type | types.FunctionType
    holders = {path.var for path in cx.guards.paths if isinstance(path.obj, owners)}
    holders -= {path.var for path in cx.guards.paths if _is_library_module(path.obj)}
    names = set()
    for path in cx.guards.paths:
        match path.source:
            case Attribute(owner, name) if owner in holders:
                names.add(name)
            case Call(Name("member"), (_, Literal(name), *_)) if path.obj is not runtime.ABSENT:
                names.add(name)
    return frozenset(name for name in names if not name.startswith("__"))


def _is_library_module(x: Any) -> bool:
    return type(x) is types.ModuleType and purity.is_pure_module(x.__name__)


def note_escapes(cx: Context, program: Block, interface: Interface) -> None:
    """Of the finished program. Marks the operands that Python has to record gradients for."""
    interface.traps = list(dict.fromkeys(cx.traps))
    interface.boxed = [path.var.name for path in cx.inputs.boxed] if cx.uses_handles else []
    interface.has_loops = any(op.kind is Kind.LOOP for op in program.walk())
    if not cx.escapes:
        return
    varied = active_set(program, [program.params[k] for k in interface.wrt], None)
    for op in program.walk():
        if op.kind is not Kind.CALL or op.callback not in cx.escapes:
            continue
        number, escape = cx.escapes[op.callback]
        interface.escapes[number] = escape
        if not escape.is_output:
            escape.varied = tuple(k for k, arg in enumerate(op.args) if arg in varied)
            op.attr = replace(op.callback, varied=escape.varied)
        if escape.varied and cx.caches:  # only the tape follows an active value into a key
            raise GiveUp(*cx.caches[0])
        if escape.varied and cx.decisions.has_tangents:
            raise GiveUp(*escape.obstacle)
        if not escape.is_closed and any(_is_rounded(arg, varied) for arg in op.args):
            raise GiveUp(*escape.obstacle)  # it may be the key of a cache, which the tape watches
    interface.suits_the_tape = _is_no_better_than_the_tape(cx, program)


def _is_no_better_than_the_tape(cx: Context, program: Block) -> bool:
    """Whether each loop that holds escapes records one on every trip, and does little else.

    The tape compiles all the other loops, and runs such a one several times as fast.
    """

    def own_ops(block: Block) -> Iterator[Op]:
        for op in block.ops:
            yield op
            for side in op.blocks if op.kind is not Kind.LOOP else ():
                yield from own_ops(side)

    def escapes(ops: Iterable[Op]) -> list[Escape]:
        calls = (op.callback.template for op in ops if op.kind is Kind.CALL)
        return [by_template[call] for call in calls if call in by_template]

    by_template = {callback.template: escape for callback, (_, escape) in cx.escapes.items()}
    for loop in program.walk():
        if loop.kind is Kind.LOOP and escapes((body := loop.blocks[0]).walk()):
            ops = list(own_ops(body))
            inner = [op for op in ops if op.kind is Kind.LOOP and escapes(op.blocks[0].walk())]
            always = [x for x in escapes(body.ops) if x.varied or not (x.is_closed or x.is_output)]
            if len(ops) > _OPERATIONS_PER_ESCAPE * (len(always) + len(inner)):
                return False
    return any(escape.varied for escape in by_template.values())


def _is_rounded(value: Value, varied: set[Any], steps: int = 4) -> bool:
    """Whether it has no gradient, but is a varied float to some number of decimals."""
    if value.op is None or value in varied or not (value.is_float and steps):
        return False
    if value.op.maps("rint", "stop_gradient") and value.op.args[0] in varied:
        return True
    return any(_is_rounded(operand, varied, steps - 1) for operand in value.operands)
