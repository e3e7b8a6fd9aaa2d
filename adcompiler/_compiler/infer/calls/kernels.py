"""Types the calls of kernels: library functions whose records have a `machine` form.

The call stays one operation while the program is differentiated. Its `vjp` and its machine form are
typed when a pass asks for them, as programs of their own. They are the library's code and read
nothing from outside, so they need no guards, and one typing serves every call with those types.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from adcompiler._compiler.infer.boundary.guards import Guards
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.boundary.runtime import NAMESPACE
from adcompiler._compiler.infer.context import Context, Dead, Decisions, Kwargs, Restart
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.infer.numeric import arithmetic, conversion
from adcompiler._compiler.infer.values import NONE, Abstract, Arr, Num, Static, Tup, is_none, wrap
from adcompiler._compiler.ir.nodes import I64, Block, Callback, Kind, Value, const, lengths_of
from adcompiler._compiler.ir.templates import Call, Literal, Name, call
from adcompiler._compiler.modes import SMALL_LENGTH
from adcompiler._compiler.passes.buffers import separate_buffers
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Untypable
from adcompiler._library import registry
from adcompiler._library.signatures import signature_of

# A dtype and a shape, in which a length is a constant or, as a string, the name of a symbol.
Type = tuple[np.dtype, tuple[int | str, ...]]


class _Operand(NamedTuple):
    position: int


class _Signature(NamedTuple):
    args: tuple[Type, ...]
    outs: tuple[Type, ...]
    used: tuple[bool, ...]


@dataclass(frozen=True)
class Kernel:
    function: Any
    arguments: tuple[Any, ...]  # operands and constants, the last of which have keywords
    keywords: tuple[str, ...]
    gives_tuple: bool

    def __repr__(self) -> str:
        return str(self.function.__name__)

    def machine_code(self, args: list[Value], outs: list[Value], used: list[bool]) -> Block:
        asks = "used" in signature_of(_rule(self).machine).parameters
        return _machine_code(self, _signature(args, outs, used if asks else []))

    def pullback(
        self, args: list[Value], outs: list[Value], used: list[bool], wanted: list[int]
    ) -> Block:
        return _pullback(self, _signature(args, outs, used), tuple(wanted))

    def apply(
        self, cx: Context, form: Any, first: list[Any], args: list[Value], **extra: Abstract
    ) -> Abstract:
        """Calls one of its record's functions with its own arguments, after `first`."""
        given = [
            wrap(args[x.position]) if isinstance(x, _Operand) else containers.adopt(cx, x)
            for x in self.arguments
        ]
        count = len(given) - len(self.keywords)
        leading = [Tup(tuple(items)) if self.gives_tuple else items[0] for items in first]
        named = dict(zip(self.keywords, given[count:], strict=True))
        return cx.force(cx.call(Static(form), [*leading, *given[:count]], named | extra))


def call_kernel(cx: Any, rule: registry.Rule, args: Sequence[Abstract], kwargs: Kwargs) -> Any:
    """A record's typed form prepares the arguments, and its own call of the function is the one."""
    outer, key = cx.open_forms, (id(rule.target), -1)
    if rule.typed is None or key in outer:
        return _emit(cx, rule, args, kwargs)
    cx.open_forms = (*outer, key)
    try:
        return cx.inline_definition(rule.typed, args, kwargs)
    finally:
        cx.open_forms = outer


def _emit(cx: Context, rule: registry.Rule, args: Sequence[Abstract], kwargs: Kwargs) -> Any:
    like = cx.force(cx.call(Static(rule.result), args, kwargs))
    likes: Any = containers.members(cx, like) if isinstance(like, Tup) else [like]
    operands: list[Value] = []
    arguments: list[Any] = []
    for x in map(cx.force, (*args, *kwargs.values())):
        if isinstance(x, Arr) or (
            isinstance(x, Num) and (x.value.is_float or x.value.const is None)
        ):
            arguments.append(_Operand(len(operands)))
            is_stopped = isinstance(rule, registry.Inert) and x.value.is_float
            operands.append(cx.b.map("stop_gradient", x.value) if is_stopped else x.value)
        else:
            arguments.append(containers.known(cx, x, "an option"))
    kernel = Kernel(rule.target, tuple(arguments), tuple(kwargs), isinstance(like, Tup))
    outs = [Value(x.value.dtype, x.value.shape) for x in likes]
    kernel.machine_code(operands, outs, [True] * len(outs))  # or the next form is tried
    parts = [call("Operand", *x) if isinstance(x, _Operand) else Literal(x) for x in arguments]
    applied = Call(Name("applied"), (name_of(rule.target), *parts), kernel.keywords)  # type: ignore[arg-type]
    callback = replace(Callback.applying(applied, len(operands)), kernel=kernel)
    cx.called_back[callback] = repr(kernel)
    items = [wrap(out, False) for out in cx.b.emit(Kind.CALL, operands, outs, callback)]
    return replace(like, items=tuple(items)) if isinstance(like, Tup) else items[0]


def _signature(args: list[Value], outs: list[Value], used: list[bool]) -> _Signature:
    names = {dim: str(k) for k, dim in enumerate(lengths_of(args + outs))}

    def types(values: list[Value]) -> tuple[Type, ...]:
        return tuple((v.dtype, tuple(names.get(d, d.const) for d in v.shape)) for v in values)

    return _Signature(types(args), types(outs), tuple(used))


@functools.lru_cache(256)
def _machine_code(kernel: Kernel, signature: _Signature) -> Block:
    def body(cx: Context, args: list[Value], outs: list[Value]) -> list[Value]:
        likes = [wrap(cx.b.zeros(out)) for out in outs]
        extra = {"used": containers.adopt(cx, signature.used)} if signature.used else {}
        found = kernel.apply(cx, _rule(kernel).machine, [likes], args, **extra)
        parts = containers.members(cx, found) if kernel.gives_tuple else [found]
        return [_fitted(cx, part, out) for part, out in zip(parts, outs, strict=True)]

    return _program(signature, body)


@functools.lru_cache(256)
def _pullback(kernel: Kernel, signature: _Signature, wanted: tuple[int, ...]) -> Block:
    rule = _rule(kernel)

    def body(cx: Context, args: list[Value], outs: list[Value]) -> list[Value]:
        def parameter(like: Value) -> Abstract:
            return wrap(cx.b.block.add_param(Value(like.dtype, like.shape)))

        def unused(out: Value) -> Abstract:
            return NONE if rule.marks_unused or not out.is_float else wrap(cx.b.zeros(out))

        y = list(map(parameter, outs))
        g = [(parameter if u else unused)(x) for x, u in zip(outs, signature.used, strict=True)]
        places = [kernel.arguments.index(_Operand(position)) for position in wanted]
        if rule.is_joint:
            every = containers.members(cx, kernel.apply(cx, rule.vjps[0], [g, y], args))
            found = [every[place] for place in places]
        else:
            found = [kernel.apply(cx, rule.vjps[place], [g, y], args) for place in places]
        return [_fitted(cx, part, args[k]) for part, k in zip(found, wanted, strict=True)]

    return _program(signature, body)


def _rule(kernel: Kernel) -> Any:
    return registry.lookup(kernel.function)


def _fitted(cx: Context, x: Abstract, like: Value) -> Value:
    if is_none(x := cx.force(x)):
        return cx.b.zeros(like)
    value = arithmetic.conformed(cx, conversion.array(cx, x), like.shape, stretches=False)
    return cx.b.cast(value, like.dtype)


def _program(
    signature: _Signature, body: Callable[[Context, list[Value], list[Value]], list[Value]]
) -> Block:
    from adcompiler._compiler.infer.calls.inlining import Typer  # which imports this module

    decisions = Decisions(SMALL_LENGTH, Lessons(), for_machine_code=True)
    while True:
        cx = Typer(Guards(dict(NAMESPACE), {}), decisions)
        program, types = cx.b.block, (*signature.args, *signature.outs)
        names = dict.fromkeys(dim for _, shape in types for dim in shape if isinstance(dim, str))
        symbols = {name: program.add_param(Value(I64)) for name in names}
        for length in symbols.values():
            length.low = const(0)
        values = [Value(t, [symbols.get(d) or const(d) for d in shape]) for t, shape in types]  # type: ignore[arg-type]
        args = [program.add_param(value) for value in values[: len(signature.args)]]
        try:
            program.results = body(cx, args, values[len(args) :])
        except Restart:
            continue
        except (
            Dead,
            Untypable,
        ) as error:  # what it tells of this program is no use to the caller's
            raise Untypable(
                f"a library's routine has no native form for these types ({error})"
            ) from error
        drop_dead(program, keep_writes=True)
        program = separate_buffers(program)
        drop_dead(program)
        return program
