"""Prints, log records and random draws, which native code makes through callbacks or NumPy's C."""

import logging
import random
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary import kinds
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.boundary.outputs import Renderer
from adcompiler._compiler.infer.calls.table import handles, method
from adcompiler._compiler.infer.context import Context, Dead, Restart
from adcompiler._compiler.infer.language import containers, strings
from adcompiler._compiler.infer.numeric import conversion
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Num,
    Opaque,
    Static,
    Text,
    Tup,
    is_none,
    literal,
    python_number,
    wrap,
)
from adcompiler._compiler.ir.nodes import F64, I64, Callback, Kind, Value
from adcompiler._compiler.ir.templates import NP, Call, Name, Template, call
from adcompiler._errors import Obstacle, Untypable
from adcompiler._library import registry

_LOG_LEVELS = "debug", "info", "warning", "error", "critical", "log"
# The methods that draw with no parameters, and NumPy's C function for one draw by a Generator.
_STANDARD = {
    "random": "random_standard_uniform",
    "standard_normal": "random_standard_normal",
    "standard_exponential": "random_standard_exponential",
}
_PYTHON_DRAWS = {
    **dict.fromkeys("random uniform gauss normalvariate lognormvariate expovariate".split(), F64),
    **dict.fromkeys(["randint", "randrange"], I64),
}
_DRAWS = Name("draws")  # the run's `runtime.Draws`
_NP_RANDOM = NP.attribute("random")


def _emit(
    cx: Context,
    write: Callable[..., Template],
    args: Sequence[Abstract],
    effect: str,
    outs: Sequence[Value] = (),
) -> list[Value]:
    """Calls back. `write` makes the call's template from those of the arguments."""
    renderer = Renderer(cx)
    template = write(*(renderer.render(strings.frozen(cx, x)) for x in args))
    cx.writes += 1
    return cx.b.emit(Kind.CALL, renderer.values, outs, Callback(template, effect))


def _leave_to_python(cx: Context, reason: str) -> None:
    """An escape has its effect at once. Where there can be none, a callback takes its place."""
    if cx.decisions.escapes:
        raise Untypable(reason, cx.b.where, cx.behind, is_effect=True)


def _output(function: Template, cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    _leave_to_python(cx, "it prints or logs")

    def write(*parts: Template) -> Template:
        return Call(Name("output"), (function, *parts), tuple(kwargs))

    _emit(cx, write, [*args, *kwargs.values()], "output")
    return NONE


def _log(function: Template, cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    if not {"stacklevel", "stack_info"}.isdisjoint(kwargs):
        cx.refuse("a log record describes the calls in progress")
    located = call("called_at", function, *cx.b.where) if cx.b.where else function
    return _output(located, cx, *args, **kwargs)


handles(print)(partial(_output, Name("print")))
for _level in _LOG_LEVELS:
    handles(getattr(logging, _level))(partial(_log, call("module", "logging").attribute(_level)))


@handles(warnings.warn)
def _warn(cx: Context, *args: Abstract, **kwargs: Abstract) -> Abstract:
    if cx.warning_filters and args and isinstance(getattr(args[0], "obj", ""), str):
        category: Any = kwargs.get("category") or (*args[1:2], Static(UserWarning))[0]
        if isinstance(args[0], Static | Text) and isinstance(getattr(category, "obj", 0), type):
            if issubclass(category.obj, tuple(cx.warning_filters.hidden)):
                return NONE
    if kinds.package_of(cx.frame.function.obj) == "scipy":
        raise Dead("SciPy issues a warning")  # as for its errors, the tape then makes the call
    if cx.warning_filters and not cx.is_untried:  # the filters have to be real ones
        cx.decisions.failed_forms[cx.warning_filters.call] = 1
        raise Restart
    cx.refuse("a warning is issued")


def _clock(name: str, cx: Context) -> Abstract:
    _leave_to_python(cx, "it reads a clock")
    cx.repeatable = False
    clock = call("module", "time").attribute(name)
    return python_number(*_emit(cx, clock.call, (), "draw", [Value(F64)]))


for _name in ("time", "perf_counter", "monotonic", "process_time"):
    handles(getattr(time, _name))(partial(_clock, _name))


def _generator(cls: type, maker: str, cx: Context, seed: Abstract = NONE) -> Abstract:
    if isinstance(seed, Opaque) and seed.cls is cls is np.random.Generator:
        return seed
    cx.repeatable &= not is_none(seed)
    if cx.checkpoints:
        cx.refuse("a random generator is made inside a checkpoint")
    number, cx.generators_made = cx.generators_made, cx.generators_made + 1

    def write(seed: Template) -> Template:
        return _DRAWS.attribute("hold").call(number, _NP_RANDOM.attribute(maker).call(seed))

    (address,) = _emit(cx, write, [seed], "draw", [Value(I64)])
    return Opaque(cls, _DRAWS.attribute("made").item(number), cx.b.block, address=address)


handles(np.random.default_rng)(partial(_generator, np.random.Generator, "default_rng"))
handles(np.random.RandomState)(partial(_generator, np.random.RandomState, "RandomState"))


@handles(np.random.seed)
def _seed(cx: Context, seed: Num) -> Abstract:
    if not isinstance(seed, Num):
        cx.refuse("a seed is not a number")
    cx.generators[_NP_RANDOM.attribute("mtrand").attribute("_rand")] = None
    _emit(cx, _NP_RANDOM.attribute("seed").call, [seed], "draw")
    return NONE


@method(Opaque, "any")
def _method(
    cx: Context, owner: Opaque, name: Any, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    name = name.obj
    if issubclass(owner.cls, logging.Logger):
        if name in _LOG_LEVELS:
            return _log(owner.expression.attribute(name), cx, *args, **kwargs)
        if name == "setLevel" and cx.decisions.escapes:  # which is no mere output
            cx.box(owner, Obstacle("a logger's level is set", cx.b.where))  # type: ignore[attr-defined]
        if name in ("isEnabledFor", "getEffectiveLevel") and not kwargs:
            cx.inputs.looked_into.add(owner.path)  # type: ignore[arg-type]
            levels = [containers.known(cx, x, "a level") for x in args]
            return literal(cx.guards.fact(owner.expression.attribute(name).call(*levels)))
    elif owner.cls is random.Random:
        cx.generators[owner.expression] = None
        if name in _PYTHON_DRAWS and not kwargs and all(isinstance(x, Num) for x in args):
            drawn = _emit(
                cx,
                owner.expression.attribute(name).call,
                args,
                "draw",
                [Value(_PYTHON_DRAWS[name])],
            )
            return python_number(*drawn)
    elif hasattr(owner.cls, name):
        if owner.path is not None:
            cx.generators[owner.expression] = None
        if name in ("rand", "randn") and not kwargs:
            name, args = (
                "random" if name == "rand" else "standard_normal",
                (Tup(args),) * bool(args),
            )
        name = name.replace("random_sample", "random")
        if name in _STANDARD and len(args) + len(kwargs) <= 1 and set(kwargs) <= {"size"}:
            return _standard_draw(cx, owner, name, *args, **kwargs)
        if registry.lookup(draw := getattr(owner.cls, name)):
            return cx.call(Static(draw), [owner, *args], kwargs)
    cx.refuse(f"{owner.cls.__name__}.{name} has no native form")


def _standard_draw(cx: Context, owner: Opaque, name: str, size: Abstract = NONE) -> Abstract:
    b, function = cx.b, owner.expression.attribute(name)
    shape = [] if is_none(size) else conversion.shape_of(cx, size)
    if not shape and not is_none(size):
        cx.refuse("a draw of no dimensions has no native form", advice=Advice.NO_DIMENSIONS)
    if owner.cls is not np.random.Generator:
        sizes = [Tup(tuple(map(python_number, shape)))] * bool(shape)
        (drawn,) = _emit(cx, function.call, sizes, "draw", [Value(F64, shape)])
        return wrap(drawn) if shape else python_number(drawn)
    address: Any = owner.address or cx.inputs.follow(owner.path, call("address", PARENT)).value  # type: ignore[arg-type,attr-defined]
    one = Callback(function.call(), "draw", symbol=_STANDARD[name])
    cx.writes += 1
    if not shape:
        return python_number(b.make(Kind.CALL, [address], F64, (), one))
    if not cx.decisions.for_machine_code:
        sizes = [Tup(tuple(map(python_number, shape)))]
        return wrap(_emit(cx, function.call, sizes, "draw", [Value(F64, shape)])[0])
    out = b.zeros(Value(F64, shape))
    with b.each(shape) as index:
        b.write(out, index, b.make(Kind.CALL, [address], F64, (), one))
    return wrap(out)
