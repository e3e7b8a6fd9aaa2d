"""The table of rule tests: what a row is, and how it is checked.

Each `cases_*.py` beside this file has a list `CASES`:

    Case(np.prod, (2, 3, 4), axis=[None, -1, (0, 2)], keepdims=[False, True], complex=True)
    Case([np.log, np.sqrt], positive(3))
    Case([np.hstack, np.vstack], (2, 3), (2, 3), call=lambda f, a, b: f([a, b]))
    Case(np.max, at=[[1.0, 5.0, 5.0]], gradient=[[0.0, 0.5, 0.5]])

- First comes the rule's target, or a list of targets that are each tested in the same way.
- Then the positional arguments. Those that are differentiated are a shape (`()` is a scalar), a
  `Draw`, or an `Input(lambda rng, dtype: ...)`. Anything else is a constant, and `Const` makes a
  constant of a tuple.
- A keyword that is a list gives alternatives, and every combination of them is a variant.
- `call(f, *arguments, **keywords)` stands in for `f(*arguments, **keywords)`.
- `complex=True` adds complex arguments, and `dtypes` replaces float64 and float32.
- `order=1` or `modes=("reverse",)` is for a rule that refuses the rest.
- `at` and `gradient` pin the gradient of the summed result where differences cannot judge it.
  It holds to the rounding, or to `rtol` where the library's own value is rougher.
- `covers` names further rules that the row reaches, such as a composite's private primitive.
- `tier` says how typed code makes the row's calls: `NATIVE`, `CALLED_BACK` or, by default, not at
  all. Where they differ, `tier={NATIVE: 3, CALLED_BACK: 1}` counts them. A slower tier fails.
- `is_costly=True` is for a row whose calls are long programs. The sample takes at most its first.

With FULL_RULE_TABLE set, every backend runs everything. Otherwise some calls of each row are typed,
to check its tier, and a sample is run. The tape, which applies the rules as they are written, runs
each target's first variant in both modes. Other variants and dtypes, the second order, `auto` and
`numpy` each get a part of the targets.
"""

import copy
import importlib
import inspect
import itertools
import linecache
import os
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from types import MethodDescriptorType
from unittest import mock

import numpy as np
from solver_problems import ITERATED, PROBLEMS

import adcompiler as ad
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.pipeline import type_call
from adcompiler.testing import check_grads

BACKENDS = ("interpreter", "numpy", "auto")
BOTH_MODES = ("reverse", "forward")
NATIVE, CALLED_BACK, TAPE = "native", "called back", "tape"
_serial_numbers = itertools.count()


@dataclass
class Const:
    value: object


class Input:
    """A differentiated argument, which `make(rng, dtype)` builds."""

    def __init__(self, make):
        self.make = make


class Draw(Input):
    """Random numbers between two bounds, no two of them close, passed through `then`."""

    def __init__(self, shape, low=-1.5, high=1.5, then=None):
        self.shape, self.low, self.high, self.then = shape, low, high, then

    def make(self, rng, dtype):
        numbers = self.spread(rng)
        if np.dtype(dtype).kind == "c":
            numbers = numbers + 0.5j * self.spread(rng)
        return np.asarray(self.then(numbers) if self.then else numbers).astype(dtype)[()]

    def spread(self, rng):
        size = int(np.prod(self.shape))
        fractions = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
        return np.reshape(self.low + (self.high - self.low) * fractions, self.shape)


def positive(*shape):
    return Draw(shape, 0.4, 2.5)


def unit(*shape):
    return Draw(shape, 0.1, 0.9)


def increasing(*shape):
    return Draw(shape, then=np.sort)


def invertible(*shape):
    return Draw(shape, -1, 1, then=lambda a: a + 3 * np.eye(*shape[-2:]))


def definite(*shape):
    """Hermitian and positive definite."""
    return Draw(shape, then=lambda a: a @ a.conj().mT + np.eye(shape[-1]))


def name_of(target):
    owner = getattr(target, "__self__", None)
    name = getattr(target, "__qualname__", None) or getattr(target, "__name__", None)
    if isinstance(owner, np.ufunc):
        return f"{owner.__name__}.{target.__name__}"
    module = str(getattr(target, "__module__", "")).removeprefix("numpy").strip(".")
    prefix = "" if module in ("", "None") else module + "."
    return prefix + (name or type(target).__name__)


class Case:
    def __init__(
        self,
        targets,
        /,
        *arguments,
        call=None,
        complex=False,
        dtypes=(np.float64, np.float32),
        modes=BOTH_MODES,
        order=2,
        at=None,
        gradient=None,
        rtol=0.0,
        covers=(),
        tier=TAPE,
        is_costly=False,
        keywords=None,  # those whose names this signature takes for itself
        **options,
    ):
        self.targets = targets if isinstance(targets, list) else [targets]
        self.call, self.modes, self.order, self.gradient = call, modes, order, gradient
        self.dtypes = [*dtypes, *[np.complex128] * complex]
        self.covers, self.is_costly, self.rtol = list(covers), is_costly, rtol
        self.arguments = [Draw(a) if type(a) is tuple else a for a in arguments]
        if at is not None:
            self.arguments[:0] = map(_fixed, at)
        options |= keywords or {}
        choices = [value if type(value) is list else [value] for value in options.values()]
        self.variants = [dict(zip(options, c, strict=True)) for c in itertools.product(*choices)]
        self.tiers = tier if isinstance(tier, dict) else {tier: len(self.calls())}

    def calls(self):
        """A trial for each target and variant."""
        pairs = itertools.product(self.targets, self.variants)
        return [Trial(self, *pair, self.dtypes[0], "auto") for pair in pairs]

    def trials(self):
        is_full = bool(os.environ.get("FULL_RULE_TABLE"))
        if self.is_costly and not is_full:
            call = self.calls()[0]
            if zlib.crc32(str(call).encode()) % 5 == 0:
                yield replace(call, backend="numpy")
            return
        first, last = (self.dtypes[0], 0), (self.dtypes[:2][-1], len(self.variants) - 1)
        for target, (number, options) in itertools.product(self.targets, enumerate(self.variants)):
            lot = zlib.crc32(f"{name_of(target)} {len(self.variants)}".encode())
            leads = target is self.targets[0] and lot % 6 == 1
            sampled = {"numpy": [last] * leads, "auto": [first] * (lot % 12 == 0)}
            for dtype, backend in itertools.product(self.dtypes, BACKENDS):
                is_double = np.finfo(dtype).bits >= 64
                if is_full:
                    yield Trial(self, target, options, dtype, backend, is_double, 1 + is_double)
                elif backend == "interpreter" and number == 0 and (dtype == first[0] or lot % 2):
                    order = 1 + (is_double and lot % 6 == 1)
                    yield Trial(self, target, options, dtype, backend, is_double, order)
                elif backend == "interpreter" and is_double and (lot + number) % 4 == 1:
                    yield Trial(self, target, options, dtype, backend)
                elif (dtype, number) in sampled.get(backend, ()):
                    yield Trial(self, target, options, dtype, backend)


def _fixed(values):
    if isinstance(values, Input | Const):
        return values
    kind = 1j if np.iscomplexobj(values) else 1.0
    return Input(lambda _, dtype: np.array(values, np.result_type(dtype, kind))[()])


@dataclass
class Trial:
    case: Case
    target: object
    options: dict
    dtype: type
    backend: str
    takes_all_modes: bool = False
    order: int = 1

    def __str__(self):
        options = [f"{name}={_brief(value)}" for name, value in self.options.items()]
        pinned = ["pinned"] * (self.case.gradient is not None)
        words = [name_of(self.target), *options, *pinned, np.dtype(self.dtype).name, self.backend]
        return "-".join(words)

    def check(self):
        # The tape alone can only be chosen as the meaning of "auto".
        with mock.patch.dict(os.environ, ADCOMPILER_BACKEND=self.backend):
            self.check_on_chosen_backend()

    def point(self, rng):
        return [a.make(rng, self.dtype) for a in self.case.arguments if isinstance(a, Input)]

    def tier(self):
        """How typed code makes the call, and what keeps it from being native."""
        point, function = self.point(rng := np.random.default_rng(7)), self.function("y")
        with np.errstate(all="ignore"):
            function = self.weighted_sum(function(*copy.deepcopy(point)), rng) or function
        request = Request(function, tuple(point), {}, tuple(range(len(point))))
        typed = type_call(request, native=True)
        if typed.failure:
            return TAPE, typed.failure.reason
        called = ", ".join(sorted({call[0] for call in typed.interface.interpreted}))
        return CALLED_BACK if called else NATIVE, called

    def check_on_chosen_backend(self):
        case, point = self.case, self.point(rng := np.random.default_rng(7))
        if case.gradient is not None:
            return self.check_pinned(point)
        modes = case.modes if self.takes_all_modes else case.modes[:1]
        order = min(case.order, self.order)
        function = self.function("y")
        if self.backend != "interpreter":
            function = self.weighted_sum(function(*copy.deepcopy(point)), rng) or function
        check_grads(function, point, modes=modes, order=order)

    def weighted_sum(self, result, rng):
        """A scalar loss of real results, which is the form that `grad` compiles whole."""
        is_many = isinstance(result, tuple)
        terms, weights = [], {}
        for k, part in enumerate(result if is_many else [result]):
            is_number = type(part) is np.ndarray or np.isscalar(part)
            if not is_number or np.result_type(part).kind != "f" or not np.isfinite(part).all():
                return None
            weights[f"w{k}"] = Draw(np.shape(part), 0.5, 1.5).make(rng, np.result_type(part))
            terms.append(f"np.sum(w{k} * y{f'[{k}]' * is_many})")
        return self.function(" + ".join(terms), **weights) if terms else None

    def check_pinned(self, point):
        loss, argnums = self.function("np.sum(np.real(y))"), tuple(range(len(point)))
        with np.errstate(all="ignore"):
            expected = loss(*(x.copy() for x in point))
            value, found = ad.value_and_grad(loss, argnums)(*point)
        rtol = self.case.rtol or 100 * np.finfo(self.dtype).eps
        np.testing.assert_allclose(value, expected, rtol=rtol, atol=rtol)
        for x, gradient, pinned in zip(point, found, self.case.gradient, strict=True):
            assert (np.shape(gradient), np.result_type(gradient)) == (x.shape, x.dtype)
            np.testing.assert_allclose(gradient, pinned, rtol=rtol, atol=rtol)

    def function(self, returned, **constants):
        """A function with source that makes the call as a user would, and names its result `y`."""
        scope = {"__name__": __name__, "np": np, "f": self.target, "call": self.case.call}
        scope |= constants

        def spelled(value):
            if _is_literal(value):
                return repr(value)
            scope[name := f"constant{len(scope)}"] = value
            return name

        parameters, words = [], []
        for argument in self.case.arguments:
            if isinstance(argument, Input):
                parameters.append(f"x{len(parameters)}")
                words.append(parameters[-1])
            else:
                words.append(spelled(argument.value if isinstance(argument, Const) else argument))
        words += [f"{name}={spelled(value)}" for name, value in self.options.items()]
        if self.case.call:
            expression = f"call(f, {', '.join(words)})"
        elif isinstance(self.target, MethodDescriptorType) and words[0] in parameters:
            expression = f"{words[0]}.{self.target.__name__}({', '.join(words[1:])})"
        else:
            expression = f"f({', '.join(words)})"
        source = f"def row({', '.join(parameters)}):\n    y = {expression}\n    return {returned}\n"
        filename = f"<row {next(_serial_numbers)}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        exec(compile(source, filename, "exec"), scope)
        return scope["row"]


def _is_literal(value):
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, str)


def _brief(value):
    is_short = _is_literal(value) or type(value) is float
    text = str(value) if is_short else getattr(value, "__name__", type(value).__name__)
    return text.replace(" ", "")


def all_cases():
    paths = sorted(Path(__file__).parent.glob("cases_*.py"))
    return [case for path in paths for case in importlib.import_module(path.stem).CASES]


def identity(target):
    """Each access makes a new bound method, so those are known by their owner and name."""
    owner = getattr(target, "__self__", None)
    if owner is None or inspect.ismodule(owner) or isinstance(target, type):
        return id(target)
    return id(owner), target.__name__


def identities_with_a_row():
    """The solvers have a table of their own, since closed forms judge them."""
    targets = [target for case in all_cases() for target in (*case.targets, *case.covers)]
    return set(
        map(identity, [*targets, *ITERATED, *(x for problem in PROBLEMS for x in problem.covers)])
    )
