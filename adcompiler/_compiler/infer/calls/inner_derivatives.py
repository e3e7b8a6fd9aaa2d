"""Types `grad`, `jvp`, `jacobian` and their kin where the function that is typed calls them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from adcompiler._compiler.autodiff.nested import (
    InnerPullback,
    InnerTangent,
    expect_no_rule,
    first_rule,
)
from adcompiler._compiler.infer.calls import nested
from adcompiler._compiler.infer.context import Context, Dead, Kwargs
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.language.containers import is_float, known, map_floats
from adcompiler._compiler.infer.numeric import arithmetic, conversion
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Fields,
    Intrinsic,
    Mark,
    Num,
    Record,
    Ref,
    Static,
    Tup,
    bind,
    describe,
    is_none,
    literal,
    wrap,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, AT, Block, Kind, Value, const
from adcompiler._dataclasses import dataclass

_MOST_UNROLLED = 4  # basis vectors, which then share the work that they have in common


@dataclass(frozen=True)
class _Mutable:
    """A list, dict or object in a result. The state that held its contents is gone."""

    cls: Static
    contents: Any


@dataclass
class _Inner:
    """A call as a program of its own."""

    program: Block
    operands: list[Value]
    wrt: list[int]  # the operands that are differentiated
    form: Any  # the result, whose leaves stand for the program's results in order
    leaves: list[Num | Arr]  # those, and then the flags that say if a number is Python's

    def likes(self) -> list[Value]:
        return [self.operands[k] for k in self.wrt]

    def pushed(self, cx: Context, tangents: Sequence[Value | None]) -> tuple[list[Value], ...]:
        """The results, and the tangents of the floats among them."""
        moving = [k for k, tangent in zip(self.wrt, tangents, strict=True) if tangent]
        blanks = _blanks([x.value for x in (*self.leaves, *filter(is_float, self.leaves))])
        args = [*self.operands, *filter(None, tangents)]
        outs = cx.b.emit(Kind.NESTED, args, blanks, InnerTangent(self.program, moving))
        return outs[: len(self.leaves)], outs[len(self.leaves) :]

    def pulled(self, cx: Context, cotangents: Sequence[Value | None]) -> tuple[list[Value], ...]:
        """The results, and the gradients, given a cotangent for each float among the results."""
        floats = [k for k, x in enumerate(self.leaves) if is_float(x)]
        seeded = [k for k, cotangent in zip(floats, cotangents, strict=True) if cotangent]
        blanks = _blanks([*(x.value for x in self.leaves), *self.likes()])
        args = [*self.operands, *filter(None, cotangents)]
        outs = cx.b.emit(Kind.NESTED, args, blanks, InnerPullback(self.program, self.wrt, seeded))
        return outs[: len(self.leaves)], outs[len(self.leaves) :]

    def value(self, cx: Context, results: Sequence[Value]) -> Any:
        rest = iter(results)
        return _built(cx, self.form, lambda x: replace(self.outside(x, results), value=next(rest)))

    def outside(self, x: Num | Arr, results: Sequence[Value]) -> Num | Arr:
        """The leaf, with the flag that the program gives for it where its path decides that."""
        given = {leaf.value: result for leaf, result in zip(self.leaves, results, strict=True)}
        if isinstance(x, Num) and x.python.const is None and x.python in given:
            return replace(x, python=given[x.python])
        return x


def _blanks(likes: Sequence[Value]) -> list[Value]:
    return [Value(like.dtype, like.shape) for like in likes]


def _isolated_call(
    cx: Context,
    function: Abstract,
    args: Sequence[Abstract],
    kwargs: Kwargs,
    chosen: list[int],
    is_shown: bool = True,
) -> _Inner:
    """Unless the result `is_shown`, it does not matter which of its numbers are Python's."""
    for x in (cx.force(args[k]) for k in chosen):
        if getattr(x, "loose", False):
            cx.conflict("a number may be an int or a float")
        if not is_float(x) and not isinstance(x, Tup | Ref | Record):
            cx.refuse(f"an inner derivative is taken with respect to {describe(x)}")
    forms, leaves, flags = list[Any](), list[Num | Arr](), list[Num]()

    def form_of(x: Abstract) -> Any:
        x, depth = cx.force(x), cx.b.block.depth
        if isinstance(x, Num | Arr):
            if any(linear.depth(dim) >= depth for dim in x.value.shape):
                cx.refuse("the size of a result under an inner derivative depends on the values")
            if is_shown and isinstance(x, Num) and linear.depth(x.python) >= depth:
                flags.append(Num(x.python))
            leaves.append(x)
            return x
        if isinstance(x, Tup | Fields):
            return replace(x, items=tuple(map(form_of, x.items)))
        if isinstance(x, Ref) and not x.growth and x.born and x.born.depth >= depth:
            return _Mutable(x.cls, form_of(cx.contents(x)))
        if not isinstance(x, Static):
            cx.refuse(f"a function under an inner derivative returns {describe(x)}")
        return x

    def run(stand_in: nested.StandIn) -> list[Value]:
        given = list(args)
        for k in chosen:
            given[k] = map_floats(
                cx, args[k], lambda x: replace(x, value=stand_in(x.value)), frozen=True
            )
        forms.append(form_of(cx.call(function, given, kwargs)))
        leaves.extend(flags)
        return [x.value for x in leaves]

    program, operands, wrt = nested.isolated(cx, "a function under an inner derivative", run)
    return _Inner(program, operands, wrt, forms[0], leaves)


def _built(
    cx: Context, form: Any, leaf: Callable[[Any], Abstract], others: Abstract | None = None
) -> Any:
    if isinstance(form, Num | Arr):
        return leaf(form)
    if isinstance(form, Tup | Fields):
        return replace(form, items=tuple(_built(cx, x, leaf, others) for x in form.items))
    if not isinstance(form, _Mutable):
        return others or form
    made = Ref(form.cls, cx.b.block, cx.site)
    cx.state[made] = _built(cx, form.contents, leaf, others)
    return made


def _like(x: Num | Arr, value: Value) -> Abstract:
    """A derivative that mirrors `x`."""
    return wrap(value, False) if isinstance(x, Arr) else Num(value, x.python, zero_d=x.zero_d)


def _directions(cx: Context, primal: Any, given: Abstract) -> Iterator[Value | None]:
    """For each float of `primal`, the member of a tangent or a cotangent that goes with it."""
    primal, given = primal if isinstance(primal, _Mutable) else cx.force(primal), cx.force(given)
    if is_float(primal):
        if is_none(given):
            yield None
            return
        value, shape = conversion.numeric(cx, given).value, primal.value.shape
        if len(value.shape) != len(shape):
            raise Dead("a direction has the wrong shape")
        if value.dtype.kind == "c" != primal.value.dtype.kind:
            cx.refuse("a real value has a complex tangent")
        value = cx.b.cast(value, primal.value.dtype)
        yield arithmetic.conformed(cx, value, shape, stretches=False) if shape else value
    elif isinstance(primal, _Mutable | Ref | Record):
        own = primal.contents if isinstance(primal, _Mutable) else cx.contents(primal)
        yield from _directions(cx, own, given)
    elif isinstance(primal, Tup | Fields):
        parts: Any = cx.contents(given) if isinstance(given, Ref | Record) else given
        if is_none(parts):
            items: Any = [NONE] * len(primal.items)
        elif type(parts) is not type(primal) or len(parts.items) != len(primal.items):
            cx.refuse("a tangent differs in shape from its value")
        elif isinstance(primal, Fields):
            if set(primal.keys) != set(parts.keys):  # type: ignore[union-attr]
                cx.refuse("a tangent has other keys than its value")
            items = [parts.entries[key] for key in primal.keys]  # type: ignore[union-attr]
        else:
            items = parts.items
        for pair in zip(primal.items, items, strict=True):
            yield from _directions(cx, *pair)


def jvp(
    cx: Context, function: Abstract, primals: Abstract, tangents: Abstract, *, backend: Any = None
) -> Abstract:
    if not all(isinstance(x, Tup) or containers.is_a(x, list) for x in (primals, tangents)):
        raise Dead("primals and tangents are not tuples")
    args, given = containers.members(cx, primals), containers.members(cx, tangents)
    if len(args) != len(given):
        raise Dead("there are not as many tangents as primals")
    return _jvp(cx, function, args, {}, dict(enumerate(given)))


def _jvp(
    cx: Context,
    function: Abstract,
    args: Sequence[Abstract],
    kwargs: Kwargs,
    given: dict[int, Abstract],
) -> Tup:
    chosen = [k for k, tangent in given.items() if not is_none(cx.force(tangent))]
    inner = _isolated_call(cx, function, args, kwargs, chosen)
    expect_no_rule(inner.program)
    directions = [each for k in chosen for each in _directions(cx, args[k], given[k])]
    results, found = inner.pushed(cx, directions)
    if isinstance(inner.form, Num) and not is_float(inner.form):
        return Tup((inner.value(cx, results), literal(0.0)))
    rest = iter(found)

    def tangent(x: Num | Arr) -> Abstract:
        return _like(inner.outside(x, results), next(rest)) if is_float(x) else NONE

    return Tup((inner.value(cx, results), _built(cx, inner.form, tangent, NONE)))


def pullback(cx: Context, function: Abstract, /, *args: Abstract, **kwargs: Abstract) -> Tup:
    chosen = [k for k, x in enumerate(args) if is_float(x) or isinstance(x, Tup | Ref | Record)]
    inner = _isolated_call(cx, function, args, kwargs, chosen)
    results, _ = inner.pushed(cx, [None] * len(inner.wrt))
    forms = [_form_of_gradient(cx, x) if k in chosen else NONE for k, x in enumerate(args)]
    # `back` holds its own copies, as arguments, so that it can pass through branches and loops.
    kept = Tup(tuple(wrap(cx.b.copy(x) if x.shape else x) for x in inner.operands))
    back = bind(Intrinsic(partial(_back, inner, Tup(tuple(forms)))), kept)
    return Tup((inner.value(cx, results), back))


def _form_of_gradient(cx: Context, x: Abstract) -> Any:
    x = cx.force(x)
    if isinstance(x, Tup | Fields):
        return replace(x, items=tuple(_form_of_gradient(cx, item) for item in x.items))
    if isinstance(x, Ref | Record):
        return _Mutable(x.cls, _form_of_gradient(cx, cx.contents(x)))
    return x if is_float(x) else NONE


def _back(inner: _Inner, form: Tup, cx: Context, kept: Any, cotangent: Abstract) -> Abstract:
    inner = replace(inner, operands=[cx.force(x).value for x in kept.items])  # type: ignore[attr-defined]
    rest = iter(inner.pulled(cx, list(_directions(cx, inner.form, cotangent)))[1])
    return _built(cx, form, lambda x: _like(x, next(rest)))  # type: ignore[no-any-return]


def _positions(cx: Context, argnums: Any, count: int) -> list[int]:
    positions = list(argnums) if isinstance(argnums, tuple | list) else [argnums]
    if len(set(positions)) < len(positions) or not all(k in range(count) for k in positions):
        cx.refuse("an inner derivative's argnums are not distinct positions")
    return positions


def _main_part(cx: Context, inner: _Inner, has_aux: bool) -> tuple[Any, list[Num | Arr]]:
    """The form of what is differentiated, and its floats, which come first among the results."""
    if has_aux and not (isinstance(inner.form, Tup) and len(inner.form.items) == 2):
        cx.refuse("the result is not a pair")
    form, found = inner.form.items[0] if has_aux else inner.form, list[Num | Arr]()
    _built(cx, form, lambda x: found.append(x) or NONE)  # type: ignore[func-returns-value]
    return form, list(filter(is_float, found))


def _answer(derivative: Abstract, value: Any, has_aux: bool, with_value: bool) -> Abstract:
    if with_value:
        return Tup((value, derivative))
    return Tup((derivative, value.items[1])) if has_aux else derivative


def gradient(
    cx: Context, function: Abstract, options: Any, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    argnums, has_aux, with_value, holomorphic = known(cx, options, "an option")
    if holomorphic:
        cx.refuse("an inner derivative is holomorphic")
    chosen = _positions(cx, argnums, len(args))
    inner = _isolated_call(cx, function, args, kwargs, chosen, has_aux or with_value)
    y, _ = _main_part(cx, inner, has_aux)
    if not (is_float(y) and y.value.static_size == 1) or y.value.is_complex:
        cx.refuse("an inner gradient's function does not give a float")
    one = cx.b.broadcast(const(1, y.value.dtype), y.value.shape)
    results, found = inner.pulled(cx, [one, *[None] * (sum(map(is_float, inner.leaves)) - 1)])
    rest = iter(found)
    parts = [map_floats(cx, args[k], lambda x: _like(x, next(rest)), NONE) for k in chosen]
    derivative = Tup(tuple(parts)) if isinstance(argnums, tuple | list) else parts[0]
    return _answer(derivative, inner.value(cx, results), has_aux, with_value)


def hessian_product(
    cx: Context, function: Abstract, argnums: Any, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    given = known(cx, argnums, "argnums")
    chosen = _positions(cx, given, len(args) - 1)
    rest = list(args)
    vector = rest.pop(max(chosen) + 1)
    vectors = containers.members(cx, vector) if isinstance(given, tuple | list) else [vector]
    if len(vectors) != len(chosen):
        raise Dead("there is not one vector for each argument")
    options = Tup((argnums, *[literal(False)] * 3))
    slope = bind(Mark("gradient_call"), function, options)
    return _jvp(cx, slope, rest, kwargs, dict(zip(chosen, vectors, strict=True))).items[1]


def jacobian(
    cx: Context, function: Abstract, options: Any, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    argnums, has_aux, with_value, holomorphic, mode = known(cx, options, "an option")
    chosen = _positions(cx, argnums, len(args))
    inner = _isolated_call(cx, function, args, kwargs, chosen, has_aux or with_value)
    form, floats = _main_part(cx, inner, has_aux)
    inputs, outputs = inner.likes(), [y.value for y in floats]
    if holomorphic or any(x.dtype.kind == "c" for x in (*inputs, *outputs)):
        cx.refuse("an inner Jacobian is complex")
    if mode == "auto":
        is_wide = _size(inputs) > 2 * _size(outputs)
        mode = "reverse" if is_wide or first_rule(inner.program) else "forward"
    if mode == "forward":
        expect_no_rule(inner.program)
        columns = _images(cx, inputs, outputs, lambda units: inner.pushed(cx, units)[1], False)
        blocks = [[column[k] for column in columns] for k in range(len(outputs))]
    else:
        unused = [None] * (sum(map(is_float, inner.leaves)) - len(outputs))
        blocks = _images(cx, outputs, inputs, lambda u: inner.pulled(cx, [*u, *unused])[1], True)
    rows = iter(blocks)

    def for_output(y: Num | Arr) -> Abstract:
        if not is_float(y):
            cx.refuse("an inner Jacobian's function gives an integer")
        row = iter(next(rows))

        def block(x: Num | Arr) -> Abstract:
            value = cx.b.cast(next(row), x.value.dtype)
            return Arr(value, len(value.shape) == 1) if value.shape else Num(value, zero_d=True)

        parts = [map_floats(cx, args[k], block, NONE) for k in chosen]
        return Tup(tuple(parts)) if isinstance(argnums, tuple | list) else parts[0]

    value = inner.value(cx, inner.pushed(cx, [None] * len(inputs))[0])
    return _answer(_built(cx, form, for_output, NONE), value, has_aux, with_value)


def _size(arrays: Sequence[Value]) -> float:
    """A length that is not a constant is taken to be large."""
    return sum(x.static_size or 1e3 ** len(x.shape) for x in arrays)


def _images(
    cx: Context,
    sources: Sequence[Value],
    targets: Sequence[Value],
    apply: Callable[[list[Value | None]], list[Value]],
    basis_first: bool,
) -> list[list[Value]]:
    """For each source and each target, what a linear map makes of the source's whole basis."""
    b, found = cx.b, []
    for position, source in enumerate(sources):
        size = conversion.size_of(cx, source.shape)

        def images(unit: Value, position: int = position) -> list[Value]:
            return apply([unit if k == position else None for k in range(len(sources))])

        if not source.shape:
            found.append(images(const(1, source.dtype))[: len(targets)])
            continue
        shapes = [(size, *y.shape) if basis_first else (*y.shape, size) for y in targets]
        arrays = [b.broadcast(const(0, y.dtype), s) for y, s in zip(targets, shapes, strict=True)]
        for k in _each_index(cx, size):
            unit = b.broadcast(const(0, source.dtype), [size])
            b.write(unit, [k], const(1, source.dtype))
            for array, image in zip(arrays, images(b.reshape(unit, source.shape)), strict=False):
                if basis_first or not image.shape:
                    b.write(array, [k], image)
                else:
                    spec = [*[ALL] * len(image.shape), AT]
                    b.write(b.view(array, spec, [k], image.shape), (), image)
        pairs = [(source, y) if basis_first else (y, source) for y in targets]
        found.append(
            [b.reshape(a, (*p.shape, *q.shape)) for a, (p, q) in zip(arrays, pairs, strict=True)]
        )
    return found


def _each_index(cx: Context, size: Value) -> Iterator[Value]:
    """The body of the caller's `for` becomes that of a loop, unless there are few trips."""
    if size.const is not None and size.const <= _MOST_UNROLLED:
        yield from map(const, range(size.const))
    else:
        with cx.b.each([size]) as (index,):
            yield index
