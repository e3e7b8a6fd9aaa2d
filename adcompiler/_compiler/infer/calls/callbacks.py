"""Calls a library's function from typed code, with result types learnt by trying it on samples.

The types are checked again at every call, so a wrong guess costs time and nothing else.
"""

import itertools
import types
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import runtime
from adcompiler._compiler.infer.boundary.outputs import Renderer, scalar_type
from adcompiler._compiler.infer.context import Context, Kwargs
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Static, Tup, is_supported
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import FALSE, I64, TRUE, Callback, Kind, Value, const
from adcompiler._compiler.ir.templates import Call, Name, Slot, Template, call, evaluate
from adcompiler._errors import pass_on_interruption
from adcompiler._library import registry

_LARGEST_SAMPLE = 2**20
_SAMPLE_LENGTH = 13
_ALWAYS_NEW = """
    argpartition argsort choose convolve corrcoef correlate cov cumsum delete dstack gradient insert
    interp kron lexsort linspace median nanmean nansum pad partition percentile quantile repeat roll
    select sort take unwrap vander
""".split()


class _Arguments(Renderer):
    """Writes `Operand`s where the values go."""

    def number(self, x: Num) -> Template:
        if x.python.const is None or x.loose or x.zero_d:
            self.cx.conflict("the type of a number depends on the path that was taken")
        if x.value.const is not None:
            return super().number(x)
        converter = scalar_type(x.value.dtype, x.python is TRUE)
        return call("Operand", self.slot(x.value).position, converter)

    def array(self, value: Value) -> Template:
        return call("Operand", self.slot(value).position)

    def elements(self, x: Any, contents: Abstract) -> Template:
        return super().elements(x, Tup(tuple(containers.members(self.cx, x))))


def is_possible(function: Any, rule: registry.Rule | None) -> bool:
    if rule and (rule.writes or isinstance(function, type)):
        return False
    if (rule and rule.result) or isinstance(function, np.ufunc):
        return True
    home = getattr(function, "__module__", None) or "numpy"
    if isinstance(rule, registry.Inert):
        return home.startswith(("numpy", "scipy", "math")) and "random" not in home
    kinds = registry.Primitive, registry.Composite, registry.Elementwise, registry.Rearranges
    return isinstance(rule, kinds) and home.startswith(("numpy", "scipy", "math", "adcompiler"))


def call_back(
    cx: Context,
    function: Any,
    expression: Template,
    args: Sequence[Abstract],
    kwargs: Kwargs,
    effect: str = "",
) -> Abstract:
    """The function must neither write to its arguments nor keep them."""
    name = getattr(function, "__name__", "a function")
    if "out" in kwargs or any(keyword.startswith("overwrite") for keyword in kwargs):
        cx.refuse(f"{name} writes to an argument")
    options = [getattr(cx.force(x), "obj", None) for x in (*args, *kwargs.values())]
    if any(option in ("A", "K", "a", "k") for option in options if isinstance(option, str)):
        cx.refuse(f"{name} may depend on how an array lies in memory")
    if any(isinstance(option, types.FunctionType) for option in options):
        # It might read what this run has changed, or a value that needs a gradient.
        cx.refuse(f"{name} is given a function")
    renderer = _Arguments(cx)
    parts = [renderer.render(cx.force(x)) for x in (*args, *kwargs.values())]
    if any(isinstance(node, Slot) for part in parts for node in part.walk()):
        cx.refuse(f"an option of {name} is not known before the call")
    applied, operands = Call(Name("applied"), (expression, *parts), tuple(kwargs)), renderer.values
    rule = registry.lookup(function)
    may_alias = rule.may_alias if rule and rule.result else _may_alias(function)
    if rule and rule.result:
        like = cx.force(cx.inline_definition(rule.result, args, kwargs))  # type: ignore[attr-defined]
        is_many = not isinstance(like, Num | Arr)
        kind = like.cls.obj if is_many else object
        likes = [cx.force(x) for x in (containers.members(cx, like) if is_many else [like])]
        outs = [(Value(x.value.dtype, x.value.shape), x) for x in likes]
    else:
        try:
            trial = replace(applied, args=(Name("f"), *parts))
            apply = evaluate(trial, {**cx.guards.scope, "f": _boxed(function)})
            kind, outs = _infer(cx, apply, operands)
        except Exception as error:
            pass_on_interruption(error)
            outs = []
    if not outs:
        # It may need some of its lengths to be equal. Learning that starts the typing again.
        for first, second in itertools.combinations({d: 0 for v in operands for d in v.shape}, 2):
            if first.const is None and second.const is None:
                cx.agree(first, second)
        cx.refuse(f"{name} has no native form, and the type of its result is not known")
    callback = Callback.applying(applied, len(operands))
    callback = replace(callback, effect=effect, function=None) if effect else callback
    cx.writes += bool(effect)
    cx.called_back[callback] = name
    # The result may be a view of an operand, unless it is drawn.
    sources = [cx.b.like(Kind.BORROW, v) if v.shape and may_alias else v for v in operands]
    values = cx.b.emit(Kind.CALL, sources, [value for value, _ in outs], callback)
    if may_alias:
        values = [cx.b.like(Kind.BORROW, value) if value.shape else value for value in values]
    items = [
        Arr(value, len(value.shape) == 1) if value.shape else replace(like, value=value)
        for value, (_, like) in zip(values, outs, strict=True)
    ]
    if kind is list:
        return containers.new_list(cx, items)
    return Tup(tuple(items), Static(kind)) if issubclass(kind, tuple) else items[0]


def _may_alias(function: Any) -> bool:
    is_fresh = isinstance(function, np.ufunc) or runtime.rule_kind(function) == "Elementwise"
    is_fresh = is_fresh or any(function is getattr(np, name) for name in _ALWAYS_NEW)
    home = getattr(function, "__module__", None) or ""
    return not (is_fresh or home.startswith(("numpy.linalg", "numpy.random", "numpy.fft._pocket")))


def _boxed(function: Any) -> Any:
    """Hides the result from `applied`, which would flatten it."""
    return lambda *args, **kwargs: [[function(*args, **kwargs)]]


def _infer(cx: Context, apply: Any, operands: list[Value]) -> tuple[type, list[tuple[Value, Num]]]:
    """Each length of the result must be linear in the lengths and integers that go in."""
    integer_inputs = [v for v in operands if v.dtype == I64 and not v.shape]
    integer_inputs += [dim for v in operands for dim in v.shape]
    symbols = list(dict.fromkeys(s for v in integer_inputs for s in linear.terms(v) if s))

    def trial(moves: Sequence[int]) -> tuple[type, list[Any]]:
        sizes = {symbol: _SAMPLE_LENGTH + move for symbol, move in zip(symbols, moves, strict=True)}
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            (result,) = apply(*(_sample(value, sizes) for value in operands))
        return type(result), list(result) if isinstance(result, tuple | list) else [result]

    kind, base = trial([0] * len(symbols))
    moved = [trial([int(s is symbol) for s in symbols])[1] for symbol in symbols]
    far = trial([2 + k for k in range(len(symbols))])[1]
    outs = []
    for leaf, *others, last in zip(base, *moved, far, strict=True):
        is_python = type(leaf) in (bool, int, float)
        if not (is_python or type(leaf) is np.ndarray or isinstance(leaf, np.generic)):
            return kind, []
        if not is_supported(dtype := np.asarray(leaf).dtype):
            return kind, []
        shape = []
        for axis, length in enumerate(np.shape(leaf)):
            slopes = [np.shape(other)[axis] - length for other in others]
            if np.shape(last)[axis] != length + sum(s * (2 + k) for k, s in enumerate(slopes)):
                return kind, []
            form: Any = {
                None: length - _SAMPLE_LENGTH * sum(slopes),
                **dict(zip(symbols, slopes, strict=True)),
            }
            shape.append(cx.b.from_terms(linear.combine({}, form, 1)))
            cx.b.check(
                integers.compare(cx.b, "greater_equal", shape[-1], const(0)), "a length is negative"
            )
        zero_d = type(leaf) is np.ndarray
        outs.append(
            (Value(dtype, shape), Num(const(0), TRUE if is_python else FALSE, zero_d=zero_d))
        )
    return kind, outs


def _sample(value: Value, sizes: dict[Value, int]) -> Any:
    """Floats lie in (0, 1), square matrices are positive definite, and integer arrays are zero.

    Any other integer might be a bad pivot, which LAPACK does not check.
    """

    def size(integer: Value) -> int:
        return sum(w * (sizes[s] if s else 1) for s, w in linear.terms(integer).items())

    if value.dtype == I64 and not value.shape:
        return size(value)
    shape = tuple(map(size, value.shape))
    if np.prod(shape) > _LARGEST_SAMPLE:
        raise MemoryError
    sample = np.random.default_rng(0).uniform(0.2, 0.8, shape)
    if value.dtype.kind == "f" and len(shape) > 1 and shape[-1] == shape[-2]:
        sample = sample + np.swapaxes(sample, -1, -2) + 2 * shape[-1] * np.eye(shape[-1])
    elif len(shape) == 1:
        sample.sort()
    sample = np.asarray(sample).astype(value.dtype)
    sample.flags.writeable = False  # so a call that writes to it, as to an `out`, gets no type
    return sample[()]
