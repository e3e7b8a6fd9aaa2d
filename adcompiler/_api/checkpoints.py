"""Trading time for memory in the backward pass."""

from collections.abc import Callable
from typing import Any

from adcompiler import _tape
from adcompiler._api.argnums import check_options
from adcompiler._api.derived import Derived, Function, typed_as
from adcompiler._api.signatures import P, R
from adcompiler._tape import direct


class Checkpoint(Derived):
    typed_as = "checkpointed_call"

    def __init__(self, f: Function) -> None:
        super().__init__(f)
        check_options(f, "auto")
        self.__doc__ = f.__doc__

    @direct
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _tape.call_checkpointed(self.function, args, kwargs)


@typed_as("checkpoint")
def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """`f`, with its intermediate arrays computed again in the backward pass instead of stored.

    Its random draws and side effects still happen once.

    Examples:
        >>> @ad.checkpoint
        ... def layer(x):
        ...     return np.tanh(2 * x)
        >>> ad.grad(lambda x: layer(layer(x)))(0.0)
        4.0
    """
    return Checkpoint(f)


@typed_as("checkpointed_range")
def checkpointed_range(*bounds: int) -> range:
    """A `range` whose steps are computed again in the backward pass, instead of being stored.

    Memory then grows as the square root of the number of steps.

    Examples:
        >>> def halved(x):
        ...     for _ in ad.checkpointed_range(3):
        ...         x = x / 2
        ...     return x
        >>> ad.grad(halved)(1.0)
        0.125
    """
    return range(*bounds)
