"""Short ways to give the ufuncs of `scipy.special` their records."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library.inner_loops import SPECIAL, InnerLoop
from adcompiler._library.registry import Function, composite, elementwise, special_case

PARTS: list[Function] = []  # the functions that `several_results` has made


def special_function(ufunc: Any, *partials: Function | None, **fields: Any) -> None:
    """The partials are those of the last arguments. A derivative in any other is refused."""
    unknown = [refused(ufunc, position) for position in range(ufunc.nin - len(partials))]
    elementwise(ufunc, *unknown, *partials, is_special=True, **fields)


def refused(ufunc: np.ufunc, position: int) -> Function:
    """Stands for a partial that is not known."""

    def partial(*args: Any) -> Any:
        raise Refusal(
            f"cannot differentiate scipy.special.{ufunc.__name__} in its argument {position + 1}",
            "Pass that argument through ad.stop_gradient.",
        )

    return partial


def taking(count: int, function: Function) -> Function:
    """A partial for a ufunc of so many arguments. The tape keeps only those that it names."""
    partials: dict[int, Function] = {
        2: lambda a, b, y: function(a, b, y),
        3: lambda a, b, c, y: function(a, b, c, y),
        4: lambda a, b, c, d, y: function(a, b, c, d, y),
    }
    return partials[count]


def several_results(ufunc: Any, *rows: Sequence[Function]) -> None:
    """Each row has one result's partials, as `special_function` takes them."""
    parts = [_part(ufunc, position, row) for position, row in enumerate(rows)]
    composite(ufunc)(lambda *args: tuple([part(*args) for part in parts]))


def _part(ufunc: Any, position: int, partials: Sequence[Function]) -> Function:
    def part(*args: Any) -> Any:
        return ufunc(*args)[position]

    loop = InnerLoop(SPECIAL, ufunc.__name__, f"{'d' * ufunc.nin}->{'d' * ufunc.nout}", position)
    part.__qualname__ = part.__name__ = loop.rule_name
    unknown = [refused(ufunc, k) for k in range(ufunc.nin - len(partials))]
    elementwise(part, *unknown, *partials, is_special=True, loop=loop)
    PARTS.append(part)
    return part


def expect_real(x: Any) -> None:
    if np.iscomplexobj(x):
        raise Refusal("cannot differentiate a special function of complex numbers in a parameter")


def has_complex(*args: Any, **options: Any) -> bool:
    return any(map(np.iscomplexobj, args))


def real_only(*ufuncs: np.ufunc) -> None:
    for ufunc in ufuncs:
        special_case(ufunc, when=has_complex)(_complex_refusal(ufunc.__name__))


def _complex_refusal(name: str) -> Function:
    def definition(*args: Any) -> Any:
        raise Refusal(f"cannot differentiate scipy.special.{name} of complex numbers")

    return definition
