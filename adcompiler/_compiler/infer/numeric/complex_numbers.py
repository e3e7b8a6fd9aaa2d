"""Taking complex numbers apart, and putting them together."""

from adcompiler._compiler.infer.boundary import columns
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Compound,
    Num,
    Ragged,
    Ref,
    Span,
    Unread,
    is_heap_list,
)
from adcompiler._compiler.ir.nodes import BOOL, C128, F64, FALSE, TRUE, Kind, Value, const


def holds_complex(cx: Context, x: Abstract) -> bool:
    """Whether it is complex, or is a list or a tuple with such an item."""
    if isinstance(x, Unread):
        x = cx.inputs.load(x.path)
    if isinstance(x, Ref) and x.growth:
        return x.growth.element is not None and holds_complex(cx, x.growth.element)
    if is_heap_list(x):
        element = cx.heap.element(x)
        return element is not None and holds_complex(cx, element)
    if isinstance(x, Ragged):
        return x.dtype.kind == "c"
    if isinstance(x, Span):  # whoever reads the items guards their types
        return columns.holds_complex(x.population.obj)
    if isinstance(x, Ref) and x.cls.obj is list:
        x = cx.contents(x)
    if isinstance(x, Compound):
        return any(holds_complex(cx, item) for item in x.items)
    held = getattr(x, "value", None)
    return held.is_complex if isinstance(held, Value) else bool(held) and holds_complex(cx, held)  # type: ignore[arg-type]


def part(cx: Context, x: Num | Arr, name: str) -> Num | Arr:
    """`x.real` or `x.imag`. Those of an array are views, which cannot be written natively."""
    b, value = cx.b, x.value
    if isinstance(x, Num) and value.dtype == BOOL and x.python is not FALSE:
        cx.refuse(f"bool.{name} has no native form")
    if not value.is_complex and name == "real":
        return x
    if isinstance(x, Num):
        value = cx.cells.detached(x).value
        found = b.map(name, value) if value.is_complex else const(0, value.dtype)
        return Num(found, x.python, x.loose, x.zero_d)
    found = b.map(name, value) if value.is_complex else b.zeros(value)
    return Arr(b.make(Kind.BORROW, [found, value], found.dtype, found.shape), x.ordered)


def store_part(cx: Context, target: Arr, name: str, new: Value) -> None:
    """`target.real = new` or `target.imag = new`."""
    b, array = cx.b, target.value
    parts = [new if own == name else b.map(own, array) for own in ("real", "imag")]
    cx.writes += 1
    b.write(array, (), b.map("complex", *parts))


def joined(cx: Context, real: Num, imag: Num | None) -> Num:
    """Python's `complex`, either of whose arguments may itself be complex."""
    b = cx.b

    def parts(x: Num) -> tuple[Value, Value | None]:
        if not x.value.is_complex:
            return b.cast(x.value, F64), None
        z = b.cast(x.value, C128)
        return b.map("real", z), b.map("imag", z)

    if imag is None:
        return Num(b.cast(real.value, C128), TRUE)
    (p, q), (r, s) = parts(real), parts(imag)
    return Num(b.map("complex", b.subtract(p, s) if s else p, b.add(r, q) if q else r), TRUE)
