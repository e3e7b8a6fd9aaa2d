"""The callables that keep a plan from call to call, and notice when it has gone stale."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from adcompiler._api.argnums import Argnums, Selection, check_options
from adcompiler._api.derived import Function
from adcompiler._api.gradients import Gradient
from adcompiler._api.higher import ForwardDerivative
from adcompiler._api.linear import LinearMap, TypedMap, linearized
from adcompiler._api.sparse import plans
from adcompiler._api.sparse.detection import pattern_of
from adcompiler._api.sparse.plans import MOST_DIRECTIONS, Plan
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.ir.templates import Name, Variable, call, syntax
from adcompiler._jit.derivatives import as_tangent, inputs_of
from adcompiler._jit.entry_point import FastPaths, Recipe
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.jacobians import split
from adcompiler._jit.variants import Variant


class _Proof(NamedTuple):
    """All that a pattern depends on, in a program where no float steers."""

    variant: Variant
    inputs: list[Any]  # the shape of each of floats, and a copy of each of the others

    @classmethod
    def of(cls, linear: LinearMap) -> "_Proof | None":
        if not isinstance(linear, TypedMap) or not linear.call.variant.has_fixed_pattern:
            return None
        kept = [np.shape(x) if _is_float(x) else np.copy(x) for x in _passed(linear.call)]
        return cls(linear.call.variant, kept)

    def holds(self, *inputs: Any) -> bool:
        for old, new in zip(self.inputs, inputs, strict=True):
            if type(old) is tuple:
                if old != getattr(new, "shape", ()):
                    return False
            elif not (np.array_equal(old, new) if old.ndim else old == new):
                return False
        return True

    def covers(self, linear: LinearMap) -> bool:
        is_same = isinstance(linear, TypedMap) and linear.call.variant is self.variant
        return is_same and self.holds(*_passed(linear.call))  # type: ignore[attr-defined]


def _is_float(x: Any) -> bool:
    return np.result_type(x).kind in "fc"


def _passed(invocation: Invocation) -> list[Any]:
    return [invocation.params[k] for k in invocation.interface.passed]


class SparseJacobian(ForwardDerivative):
    """Returns a `csr_array` with a row for each float of the result, in C order."""

    def __init__(self, f: Function, argnums: Argnums, sparsity: Any, backend: str) -> None:
        check_options(f, backend)
        self.given = None if sparsity is None else _as_pattern(sparsity)
        super().__init__(f, argnums, self.given, backend)
        self.selection, self.backend = Selection(f, argnums), backend
        self._known: tuple[Plan, _Proof | None] | None = None

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        args, kwargs, keys = self.selection.locate(args, kwargs)
        if len(set(keys)) < len(keys):
            raise ValueError(f"argnums names an argument twice: {self.selection.given!r}")
        return Request(self._differentiated, args, kwargs, keys)

    @property
    def _differentiated(self) -> Function:
        return self.function

    def _planned(self, pattern: csr_array, linear: LinearMap) -> Plan:
        return plans.jacobian_plan(pattern, linear.goes_forward)

    def _answer(self, matrix: csr_array, widths: list[int]) -> Any:
        if not self.selection.is_many:
            return matrix
        return tuple(matrix[:, part] for part in _slices(widths))

    def _pattern(self, linear: LinearMap) -> csr_array:
        if self.given is None:
            return pattern_of(linear)
        if self.given.shape != linear.shape:
            raise ValueError(
                f"sparsity has shape {self.given.shape}, "
                f"but the derivative of {self.selection.name} has shape {linear.shape}"
            )
        return self.given.copy()

    def sparsity(self, /, *args: Any, **kwargs: Any) -> Any:
        """The entries that can be other than 0 along the path of this call. `f` is called."""

        def find(linear: LinearMap) -> Any:
            known = self._known
            if not (known and known[1] and known[1].covers(linear)):
                known = self._adopt(self._planned(self._pattern(linear), linear), linear)
            return self._answer(known[0].pattern.copy(), linear.widths)

        return linearized(self._request(args, kwargs), self.backend, find)[1]

    def _adopt(self, plan: Plan, linear: LinearMap | None) -> tuple[Plan, _Proof | None]:
        """`linear` is that whose pattern it is, if the pattern has just been found."""
        known = self._known = plan, _Proof.of(linear) if linear and self.given is None else None
        self._fast_paths = FastPaths(self._general)
        self._send_calls_to(self._general)
        return known

    def _matrix(self, linear: LinearMap) -> tuple[csr_array, Plan, _Proof | None]:
        known, stale = self._known, None
        if known and known[0].pattern.shape == linear.shape:
            plan, proof = known
            if plan.forward_count and not linear.goes_forward:
                plan, proof = self._adopt(self._planned(plan.pattern, linear), None)
            is_sure = self.given is not None or bool(proof and proof.covers(linear))
            if is_sure or not proof:
                matrix, has_passed = plan.evaluate(linear, is_checked=not is_sure)
                if has_passed:
                    return matrix, plan, proof
                stale = plan.pattern
        pattern = self._pattern(linear)
        # Where a branch goes back and forth, the pattern of both ways soon needs no more search.
        if stale is not None and (both := pattern + stale).nnz <= 2 * pattern.nnz:
            plan, proof = self._adopt(self._planned(both, linear), None)
        else:
            plan, proof = self._adopt(self._planned(pattern, linear), linear)
        is_checked = self.given is None and not proof  # so that later calls run the same code
        return plan.evaluate(linear, is_checked)[0], plan, proof

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        request = self._request(args, kwargs)

        def find(linear: LinearMap) -> Any:
            matrix, plan, proof = self._matrix(linear)
            if isinstance(linear, TypedMap) and request.args is args and request.kwargs is kwargs:
                self._offer_fast_path(linear, plan, proof)
            return self._answer(matrix, linear.widths)

        return linearized(request, self.backend, find)[1]

    def _offer_fast_path(self, linear: TypedMap, plan: Plan, proof: _Proof | None) -> None:
        """For a plan of one forward pass, in a call that may run again if its check fails."""
        is_checked = self.given is None and not proof
        count, interface = plan.forward_count + is_checked, linear.call.interface
        outputs = interface.wrt if linear.of_gradient else interface.outputs
        if plan.reverse_count or not plan.forward_count or count > MOST_DIRECTIONS:
            return
        if len(plan.places) < 2 or count * linear.shape[0] >= 2**32:  # as `Mode.gathers` needs
            return
        if interface.after or len(outputs) > 1 or self.selection.is_many:
            return
        mode = linear.mode._replace(directions=count, has_values=False)
        shapes = tuple(map(np.shape, inputs_of(linear.call)))
        recipe = functools.partial(self._recipe, linear, plan, proof, count)
        self._use_fast_path(linear.call, mode, recipe, (plan, shapes))

    def _recipe(self, linear: TypedMap, plan: Plan, proof: _Proof | None, count: int) -> Recipe:
        interface, inputs, dtype = linear.call.interface, inputs_of(linear.call), linear.dtype
        is_checked, size = count > plan.forward_count, count * linear.shape[0]
        units = [split(d, inputs) for d in plan.directions(is_checked, 0, count)]
        seeds = [as_tangent(unit[k], x) for k, x in enumerate(inputs) for unit in units]
        of_check = np.arange(plan.forward_count * linear.shape[0], size)
        seeds += size, np.concatenate([plan.places, of_check]).astype(np.uint32)

        def checked(entries: np.ndarray, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            data, product = np.split(entries, [len(plan.places)])
            matrix = plan.matrix(data, dtype)
            return matrix if plan.agrees(matrix, product) else self._general(*args, **kwargs)

        arrays = zip((interface.inputs[k] for k in interface.wrt), inputs, strict=True)
        conditions: list[Any] = [
            syntax("{}.shape == {}", Variable(name), x.shape) for name, x in arrays if np.ndim(x)
        ]
        if proof:
            passed = (Variable(interface.inputs[k]) for k in interface.passed)
            conditions = [call("_holds_", *passed)]
        helpers: dict[str, Any] = {"_seeds_": seeds, "_holds_": proof and proof.holds}
        helpers |= {"_checked_": checked, "_matrix_": plan.matrix, "_dtype_": dtype}
        entries = Name("_r_").item(-1)
        answer = call("_matrix_", entries, Name("_dtype_"))
        if is_checked:
            answer = call("_checked_", entries, Name("args"), Name("kwargs"))
        passed_seeds = [syntax("*{}", Name("_seeds_"))]
        return Recipe(answer, passed_seeds, helpers, conditions=conditions, gathers=True)


class SparseHessian(SparseJacobian):
    @functools.cached_property
    def _differentiated(self) -> Function:
        return Gradient(self.function, self.selection.given, False, self.backend, False)

    def _planned(self, pattern: csr_array, linear: LinearMap) -> Plan:
        return plans.hessian_plan(pattern)

    def _answer(self, matrix: csr_array, widths: list[int]) -> Any:
        if not self.selection.is_many:
            return matrix
        parts = _slices(widths)
        return tuple(tuple(matrix[rows, columns] for columns in parts) for rows in parts)


def _slices(widths: list[int]) -> list[slice]:
    ends = np.cumsum([0, *widths]).tolist()
    return list(map(slice, ends, ends[1:]))


def _as_pattern(sparsity: Any) -> csr_array:
    """Every entry that a sparse matrix stores is in it, even one that is 0."""
    given = sparsity if scipy.sparse.issparse(sparsity) else np.asarray(sparsity)
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise ValueError(
            f"sparsity must be a matrix of numbers, not {given.dtype} of shape {given.shape}"
        )
    pattern = csr_array(given, copy=True)
    pattern.data = np.ones(pattern.nnz, bool)
    pattern.sum_duplicates()
    return pattern
