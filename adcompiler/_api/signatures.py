"""What an editor or a type checker sees of the callables that the public functions return."""

from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from adcompiler._jit.profile import Profile
from adcompiler._jit.report import Report

if TYPE_CHECKING:
    from scipy.sparse import csr_array

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
# An editor offers the literals, and a checker still accepts a string from elsewhere.
Backend = Literal["auto", "native", "numpy"] | str
JacobianMode = Literal["auto", "forward", "reverse"] | str


class CompiledCall(Protocol[P, R_co]):
    """What `jit`, `vmap` and the derivatives return. It pickles."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def source(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """The generated Python for arguments like these, as a module. It has none of `f`'s effects.

        Examples:
            >>> def square(x):
            ...     return x * x
            >>> "def square_pullback(x):" in ad.grad(square).source(1.0)
            True
        """

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> Report:
        """What is machine code for arguments like these, and why the rest is not.

        Examples:
            >>> ad.grad(np.tanh).explain(1.0).fallbacks
            []
        """


class CompiledFunction(CompiledCall[P, R_co], Protocol[P, R_co]):
    """It also binds as a method does."""

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "CompiledFunction[Concatenate[Any, Q], R]", instance: Any, owner: type | None = None
    ) -> "CompiledFunction[Q, R]": ...


class GradientCall(CompiledCall[P, R_co], Protocol[P, R_co]):
    """What `grad`, `value_and_grad` and `elementwise_grad` return."""

    def profile(self, /, *args: P.args, **kwargs: P.kwargs) -> Profile:
        """Where the time goes, by line. It calls the gradient for half a second, effects included.

        Examples:
            >>> def energy(x):
            ...     return np.sum(np.sin(x))
            >>> ad.grad(energy).profile(np.ones(1000)).function
            'energy'
        """


class GradientFunction(GradientCall[P, R_co], Protocol[P, R_co]):
    """It also binds as a method does."""

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "GradientFunction[Concatenate[Any, Q], R]", instance: Any, owner: type | None = None
    ) -> GradientCall[Q, R]: ...


class SparseFunction(CompiledFunction[P, Any], Protocol[P]):
    """What `sparse_jacobian` and `sparse_hessian` return."""

    def sparsity(self, /, *args: P.args, **kwargs: P.kwargs) -> "csr_array":
        """The entries that can be other than zero, as a matrix of bools. It calls `f`.

        Examples:
            >>> ad.sparse_jacobian(np.diff).sparsity(np.zeros(4)).nnz
            6
        """


class DifferentiableFunction(GradientCall[P, R_co], Protocol[P, R_co]):
    """What `differentiable` returns. Its `source`, `explain` and `profile` are its gradient's."""

    @property
    def grad(self) -> GradientCall[P, Any]:
        """As `adcompiler.grad` of the function."""

    @property
    def value_and_grad(self) -> GradientCall[P, tuple[R_co, Any]]:
        """As `adcompiler.value_and_grad` of the function."""

    def pullback(self, /, *args: P.args, **kwargs: P.kwargs) -> tuple[R_co, Callable[[Any], Any]]:
        """As `adcompiler.pullback` of the function."""

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "DifferentiableFunction[Concatenate[Any, Q], R]",
        instance: Any,
        owner: type | None = None,
    ) -> "DifferentiableFunction[Q, R]": ...


class GradientDecorator(Protocol):
    def __call__(self, f: Callable[P, Any], /) -> GradientFunction[P, Any]: ...


class JitDecorator(Protocol):
    def __call__(self, f: Callable[P, R], /) -> CompiledFunction[P, R]: ...


class DifferentiableDecorator(Protocol):
    def __call__(self, f: Callable[P, R], /) -> DifferentiableFunction[P, R]: ...
