"""Holds one function's derivatives against finite differences, along random directions."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from adcompiler._api.gradients import grad, value_and_grad
from adcompiler._api.higher import jvp
from adcompiler._checking.differences import Differences, Slope, Weights, products
from adcompiler._checking.leaves import Path, describe, floats, like, private_copy
from adcompiler._containers import is_inexact, map_leaves, member_at

_RTOL_BY_BITS = {16: 5e-2, 32: 2e-3}
_DOUBLE_RTOL = 1e-6
_ELEMENTS_EXAMINED, _ELEMENTS_SHOWN = 24, 4


class Disagreement(AssertionError):
    """The check failed, as opposed to an assertion in the function that it calls."""


@dataclass
class Settings:
    argnums: tuple[int, ...]
    modes: tuple[str, ...]
    backend: str
    rtol: float | None
    rng: np.random.Generator


class Comparison:
    def __init__(
        self, function: Callable[..., Any], title: str, args: tuple[Any, ...], settings: Settings
    ) -> None:
        self.function, self.title, self.args, self.settings = function, title, args, settings
        self.result = function(*private_copy(args))
        if isinstance(self.result, int):  # as after `return 0`
            self.result = float(self.result)
        self.inputs = {p: leaf for p, leaf in floats(args).items() if p[0] in settings.argnums}
        self.outputs = floats(self.result)
        if not self.inputs:
            raise ValueError(f"the arguments of {title} hold no floats, so nothing can be checked")
        if not self.outputs:
            raise ValueError(f"the result of {title} holds no floats, so nothing can be checked")
        numbers = [*self.inputs.values(), *self.outputs.values()]
        self.precision = min((np.finfo(np.asarray(x).dtype) for x in numbers), key=lambda i: i.bits)
        default = _RTOL_BY_BITS.get(self.precision.bits, _DOUBLE_RTOL)
        self.rtol = default if settings.rtol is None else settings.rtol
        self.differences = Differences(function, args)

    @property
    def is_real_scalar(self) -> bool:
        return is_inexact(self.result) and not np.ndim(self.result) and np.isrealobj(self.result)

    def run(self) -> None:
        unjudged = set(self.inputs)
        # One trial suits numbers of very different sizes, the other those that are nearly zero.
        for by_element in (True, False):
            weights = self.random_weights(by_element)
            gradients = self.reverse(weights) if "reverse" in self.settings.modes else None
            for path, leaf in self.inputs.items():
                direction = self.random_direction(np.asarray(leaf), by_element)
                slope = self.differences.slope(path, direction, weights)
                if not slope.is_reliable:
                    continue
                unjudged.discard(path)
                if gradients is not None:
                    terms = products(direction, gradients[path])
                    if not self.agrees(terms, slope, weights):
                        details = self.worst_elements(path, gradients[path], weights)
                        self.disagree("reverse", path, terms, slope, *details)
                if "forward" in self.settings.modes:
                    terms = self.forward(path, direction, weights)
                    if not self.agrees(terms, slope, weights):
                        self.disagree("forward", path, terms, slope)
        for path in self.inputs:
            if path in unjudged:
                self.fail(
                    f"finite differences do not settle as {self.name(path)} moves",
                    "The function may jump, be random, or stop being finite near this point.",
                )

    # Random probes

    def noise(self, like: np.ndarray) -> np.ndarray:
        """Of either sign, and never so near zero that an element goes untested."""
        rng = self.settings.rng
        parts = rng.uniform(0.5, 1.5, (2, *like.shape)) * rng.choice([-1, 1], (2, *like.shape))
        return np.asarray(parts[0] + 1j * parts[1] if like.dtype.kind == "c" else parts[0])

    def random_direction(self, numbers: np.ndarray, by_element: bool) -> np.ndarray:
        sizes = _sizes(numbers)
        typical = sizes.mean() if sizes.any() else 1.0
        scale = np.where(sizes > 0, sizes, typical) if by_element else typical
        return np.asarray(self.noise(numbers) * scale * np.isfinite(numbers), numbers.dtype)

    def random_weights(self, by_element: bool = False) -> Weights:
        results = {path: np.asarray(leaf) for path, leaf in self.outputs.items()}
        largest = max(_sizes(numbers).max(initial=0) for numbers in results.values())
        floor = largest * float(self.precision.eps) ** 0.5
        weights = {}
        for path, numbers in results.items():
            weight = self.noise(numbers) * np.isfinite(numbers)
            if by_element and floor > 0:
                sizes = np.maximum(_sizes(numbers), floor)
                sizes = np.where(numbers == 0, largest, sizes)
                weight = weight * (np.sqrt(floor) * np.sqrt(largest) / sizes)
            weights[path] = np.asarray(weight, numbers.dtype)
        if not any(weight.any() for weight in weights.values()):
            self.fail("its result has no finite number at this point")
        return weights

    # The compiler's answers

    def gradient(self, weights: Weights, has_aux: bool = False) -> Callable[..., Any]:
        """Of the weighted sum of the results, which are themselves the auxiliary value."""
        function, settings = self.function, self.settings
        terms = [(path, np.conj(weight)) for path, weight in weights.items()]

        def weighted(*args: Any) -> Any:
            result, total = function(*args), 0.0
            for path, weight in terms:
                total = total + np.sum(np.real(weight * member_at(result, path)))
            return (total, result) if has_aux else total

        return grad(weighted, settings.argnums, has_aux=has_aux, backend=settings.backend)

    def reverse(self, weights: Weights) -> dict[Path, np.ndarray]:
        argnums, backend = self.settings.argnums, self.settings.backend
        args, factor = private_copy(self.args), 1.0
        if self.is_real_scalar:  # so check the very call that its user will make
            result, found = value_and_grad(self.function, argnums, backend=backend)(*args)
            factor = float(weights[()])
        else:
            found, result = self.gradient(weights, has_aux=True)(*args)
        self.expect_same_result("reverse", result)
        cotangents, gradients = dict(zip(argnums, found, strict=True)), {}
        for path, leaf in self.inputs.items():
            numbers = self.numbers(f"the gradient for {self.name(path)}", cotangents, path, leaf)
            gradients[path] = np.float64(factor) * numbers
        return gradients

    def forward(self, path: Path, direction: np.ndarray, weights: Weights) -> np.ndarray:
        moving = {place: np.zeros_like(np.asarray(leaf)) for place, leaf in self.inputs.items()}
        moving[path] = direction
        mirrored = map_leaves(lambda p, x: like(x, moving[p]) if p in moving else None, self.args)
        tangents = tuple(t if k in self.settings.argnums else None for k, t in enumerate(mirrored))
        result, change = jvp(
            self.function, private_copy(self.args), tangents, backend=self.settings.backend
        )
        self.expect_same_result("forward", result)
        terms = []
        for place, leaf in self.outputs.items():
            what = f"the tangent of result{describe(self.result, place)}"
            terms.append(products(weights[place], self.numbers(what, change, place, leaf)))
        return np.concatenate(terms)

    def numbers(self, what: str, container: Any, path: Path, model: Any) -> np.ndarray:
        try:
            found = member_at(container, path)
        except (LookupError, AttributeError):
            found = None
        if found is None:
            self.fail(f"{what} is missing")
        numbers = np.asarray(found)
        if numbers.shape != np.shape(model) or (np.ndim(model) and numbers.dtype != model.dtype):
            self.fail(f"{what} is {_kind(found)}, not {_kind(model)}")
        return numbers

    # Verdicts

    def expect_same_result(self, mode: str, result: Any) -> None:
        for path, leaf in self.outputs.items():
            what = f"in {mode} mode, result{describe(self.result, path)}"
            given, plain = self.numbers(what, result, path, leaf), np.asarray(leaf)
            allowed = self.rtol * _sizes(plain).max(initial=0) + 100 * self.input_rounding()
            if not np.allclose(given, plain, rtol=0, atol=allowed, equal_nan=True):
                self.fail(f"{what} differs from the plain call's", f"{given} against {plain}")

    def input_rounding(self) -> float:
        """A result that cancels to nothing is only known as well as its inputs are."""
        largest = max(_sizes(np.asarray(leaf)).max(initial=0) for leaf in self.inputs.values())
        return float(self.precision.eps) * largest

    def agrees(self, terms: np.ndarray, slope: Slope, weights: Weights) -> bool:
        results = (products(abs(w), abs(np.asarray(self.outputs[p]))) for p, w in weights.items())
        rounding = float(self.precision.eps) * sum(map(np.sum, results))
        allowed = self.rtol * np.hypot.reduce(terms, initial=0.0) + 4 * (slope.error + rounding)
        return bool(np.isfinite(terms).all() and abs(terms.sum() - slope.value) <= allowed)

    def worst_elements(self, path: Path, gradient: np.ndarray, weights: Weights) -> Iterator[str]:
        numbers, rows = np.asarray(self.inputs[path]), []
        if not numbers.shape:
            return
        order = self.settings.rng.permutation(numbers.size)
        order = order[np.argsort(np.isfinite(gradient).ravel()[order], kind="stable")]
        lengths = abs(self.random_direction(numbers, by_element=True))
        for flat in order[:_ELEMENTS_EXAMINED]:
            index = np.unravel_index(flat, numbers.shape)
            direction, length = np.zeros_like(numbers), float(lengths[index])
            direction[index] = length
            slope = self.differences.slope(path, direction, weights)
            terms = products(direction, gradient)
            if slope.is_reliable and not self.agrees(terms, slope, weights):
                rows.append((tuple(map(int, index)), terms.sum() / length, slope.value / length))
        rows.sort(key=lambda row: -np.nan_to_num(abs(row[1] - row[2]), nan=np.inf))
        for index, computed, measured in rows[:_ELEMENTS_SHOWN]:
            place = f"{self.name(path)}{list(index)}"
            yield f"at {place}: derivative {computed:.8g}, finite differences {measured:.8g}"

    def disagree(
        self, mode: str, path: Path, terms: np.ndarray, slope: Slope, *details: str
    ) -> NoReturn:
        self.fail(
            f"the {mode}-mode derivative for {self.name(path)} disagrees with finite differences",
            "along a random direction, with a random weight on each result:",
            f"  derivative          {terms.sum():.10g}",
            f"  finite differences  {slope.value:.10g} +- {slope.error:.2g}",
            f"  relative tolerance  {self.rtol:g}",
            *details,
            "If the function has a kink at this very point, check it at another.",
        )

    def fail(self, problem: str, *details: str) -> NoReturn:
        raise Disagreement("\n  ".join([f"{self.title}: {problem}", *details]))

    def name(self, path: Path) -> str:
        position, *keys = path
        names = positional_names(self.function)
        name = names[position] if position < len(names) else f"args[{position}]"
        return name + describe(self.args[position], tuple(keys))


def positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _sizes(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(numbers), abs(numbers), 0).astype(np.float64)


def _kind(numbers: Any) -> str:
    return f"{np.asarray(numbers).dtype} of shape {np.shape(numbers)}"
