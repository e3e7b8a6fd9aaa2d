"""What rules need from the engine that is differentiating them.

Each function here has its plain meaning, which holds where nothing is differentiated. The tape
supplies its own in `_tape/calls/services.py`, and the compiler in `infer/calls/services.py`. Code
that calls one which the compiler does not supply is not typed.
"""

import functools
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np

from adcompiler._library.registry import Function, declare, inert

F = TypeVar("F", bound=Function)
LARGEST_MODEST_ORDER = 48
on_tape: dict[Function, Function] = {}


def _asks_the_tape(plain: F) -> F:
    """The tape's answer is needed in code that it does not rewrite too, such as a `vjp`."""

    @functools.wraps(plain)
    def service(*args: Any, **kwargs: Any) -> Any:
        return on_tape.get(service, plain)(*args, **kwargs)

    return cast(F, service)


@_asks_the_tape
def is_active(value: Any) -> bool:
    """Whether a scalar or an array depends on a differentiated argument."""
    return False


@_asks_the_tape
def reaches_active(*values: Any) -> bool:
    """Whether an active value can be got at from these, through containers and closures."""
    return False


@_asks_the_tape
def derivative_order() -> int:
    """How many times the code that is running will be differentiated."""
    return 0


@_asks_the_tape
def stop_gradient(x: Any) -> Any:
    """`x`, which may be a container, as a constant. Neither may be written afterwards."""
    return x


@_asks_the_tape
def call(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A call that is differentiated, from code that is not."""
    return function(*args, **kwargs)


@_asks_the_tape
def vjp(function: Function, x: Any) -> tuple[Any, Function]:
    """`function(x)`, and the map from its cotangent to that of `x`, which is held constant.

    The map's attribute `recorded` is the same map in a form that can be differentiated.
    """
    raise NotImplementedError("only an engine can differentiate")


@_asks_the_tape
def gradient(function: Function, x: Any) -> Any:
    """Of a function that gives a float. It can be differentiated again."""
    raise NotImplementedError("only an engine can differentiate")


@_asks_the_tape
def tangent(function: Function, x: Any, dx: Any, seed: int = 0) -> tuple[Any, Any]:
    """`function(x)`, which is a float or an array, and its derivative along `dx`.

    With a `seed`, every differentiated value that `function` reads moves too, in an irregular
    direction that the seed picks. On the tape it must be called within `unrecorded`. Only another
    `tangent` can differentiate the results.
    """
    raise NotImplementedError("only an engine can differentiate")


def may_jump(function: Function, t: Any, y: np.ndarray, has_kinks: bool) -> bool:
    """False if `function(t, y)` is known to have no `switches`. Typed code can branch on it."""
    return True


@_asks_the_tape
def switches(function: Function, t: Any, y: np.ndarray, has_kinks: bool) -> tuple[Any, ...]:
    """What the comparisons and roundings in `function(t, y)` did, and its kinks if they count.

    A switch moves if it reads `y` or a differentiated value. The first result is unequal between
    two points if such a switch has flipped. The others are sums of each switch's distance from
    flipping over that distance as a constant, so the nearest one dominates their derivatives: over
    those that move, over the same with irregular weights, and over those that do not. On the tape
    the sums are zero, and it must be called within `unrecorded`.
    """
    raise NotImplementedError("only an engine can see a function's operations")


@_asks_the_tape
def unrecorded(function: Function, /, *args: Any) -> Any:
    """A call whose result is a constant, though it may run the user's code on active values."""
    return function(*args)


@_asks_the_tape
def run_solver(solver: Function, /, *args: Any, **options: Any) -> Any:
    """Like `unrecorded`, for a solver that is given the user's functions. It is never typed."""
    return solver(*args, **options)


@_asks_the_tape
def run_integrator(solver: Function, /, *args: Any, **options: Any) -> Any:
    """`run_solver`, with the user's functions compiled once it has called them often.

    Their results may then differ in the last bit, which a minimiser's differences would magnify.
    """
    return solver(*args, **options)


@_asks_the_tape
def compiled(function: Function) -> Function:
    """A function with the same results, as machine code if it can be typed."""
    return function


@_asks_the_tape
def natively(function: Function, /, *args: Any) -> Any:
    """A call that the tape runs as compiled code if it can be typed."""
    return function(*args)


@_asks_the_tape
def recomputed(function: Function, /, *args: Any) -> Any:
    """A call that the backward pass runs again, in place of storing its values."""
    return function(*args)


@_asks_the_tape
def poisoned(result: Any, reason: str, advice: str) -> Any:
    """A result whose gradient is unknown, which is refused only if it is needed."""
    return result


@_asks_the_tape
def refusal(reason: str, advice: str = "") -> Exception:
    """The error to raise where the user's code calls ours directly, and no rule is running."""
    return NotImplementedError(reason)


@_asks_the_tape
def note_zeros(values: Any) -> None:
    """Says that a sparse matrix stores these values, though SciPy would drop their zeros."""


@_asks_the_tape
def may_hold_kept_zeros(matrix: Any) -> bool:
    """Whether a sparse matrix may store zeros that `note_zeros` was told of."""
    return False


def constant(a: Any) -> Any:
    """A copy, as an array, that carries no gradient."""
    return np.array(a)


def same_length(first: int, second: int) -> None:
    """Requires two lengths to be equal, in a way that lets typed code treat them as one."""
    if first != second:
        raise ValueError("the shapes do not match")


def is_modest(length: int, most: int = LARGEST_MODEST_ORDER) -> bool:
    """Whether a loop this long beats a call of a library's routine. Typed code is guarded on it."""
    return 0 < length <= most


def is_known(number: Any) -> bool:
    """Whether code can branch on a number, though the sides differ in type or shape."""
    return True


def is_uniform(items: Any) -> bool:
    """Whether the items all have one shape and dtype, and are too many to be gone over by name."""
    return False


def is_iterator(items: Any) -> bool:
    """Typed code can tell this much of an iterator, but not its class."""
    return isinstance(items, Iterator)


def is_ragged(items: Any) -> bool:
    """Whether they are arrays of one rank and dtype, too many to be gone over by name."""
    return False


def is_less(first: int, second: int) -> bool:
    """Compares lengths for such a branch. Typed code is guarded on it, or checks it is false."""
    return first < second


def seldom(condition: Any, reason: str) -> bool:
    """A condition whose branch takes long to compile. It is left untyped until it has held."""
    return bool(condition)


def c_power(base: Any, exponent: Any) -> Any:
    """A constant, rounded as the C library's `pow` rounds it, which typed code's own is not."""
    return np.float_power(base, exponent)


def reshaped(a: Any, shape: tuple[int, ...]) -> Any:
    """`a` in a shape of its size, for an operand that is read at once and not kept.

    After `np.reshape`, which may or may not copy, typed code cannot write to `a`.
    """
    return np.reshape(a, shape)


inert(constant, same_length, is_modest, is_known, is_uniform, is_less, may_jump, seldom, c_power)


def shorter(first: int, second: int) -> int:
    """One of two lengths. Typed code is guarded on which, and on whether they are equal."""
    return min(first, second)


def is_same(first: int, second: int) -> bool:
    """Whether two lengths that `shorter` has compared are equal. Typed code can branch on it."""
    return first == second


inert(shorter, is_same)


class StandIn:
    """A base for what typed code builds in place of a library's object.

    Code that returns or stores one, asks for its type, or uses what it lacks is not typed.
    """

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError


# Only typed code may call these four.


def decline(reason: str) -> Any:
    """Leaves an operation to Python. It is one so large that this costs little, so none warns."""
    raise NotImplementedError(reason)


def computed(function: Function, /, *constants: Any) -> Any:
    """A call that is made while the code is typed, and not guarded. It may read only libraries."""
    return function(*constants)


def new_instance(cls: type) -> Any:
    """An object with no attributes yet, of a class that is given to `typed_methods_of`."""
    raise NotImplementedError("only typed code has such objects")


def keep(make: Function, /, *args: Any) -> int:
    """The `ticket` of `make(*args)`. Python makes that object, and the run keeps it alive."""
    raise NotImplementedError("only a run of typed code can keep an object")


# Only a record's `machine` form may call the rest.


def run_gufunc(module: str, name: str, loop: str, inputs: Any, likes: Any, axis: int = -1) -> Any:
    """Runs one loop, such as "d->dd", of a generalised ufunc, on stacks of one shape.

    It gives outputs of the types of `likes`. Where NumPy would raise an error, they are NaN.
    """
    raise NotImplementedError("only machine code can call a loop")


def run_fortran(module: str, name: str, *args: Any) -> Any:
    """Calls a routine of BLAS or LAPACK, to which an array in C order is its transpose.

    An argument that the routine writes is wrapped in a list. It is copied, and the result is a
    tuple of those copies. A string is passed as one character, and an int in 32 bits.
    """
    raise NotImplementedError("only machine code can call a routine")


def unavailable() -> Any:
    """For an attribute that a typed form leaves out. Code that uses it, or returns its owner, is
    not typed."""


declare(run_solver, run_integrator, is_heavy=True)


def run_argsort(rows: Any, is_stable: bool) -> Any:
    """The order of each row of a matrix, from NumPy's own routine for its dtype."""
    raise NotImplementedError("only machine code can call a routine")


def run_loop(ufunc: Any, *args: Any) -> Any:
    """Runs the inner loop of a ufunc with one result, on operands that may be complex."""
    raise NotImplementedError("only machine code can call a loop")
