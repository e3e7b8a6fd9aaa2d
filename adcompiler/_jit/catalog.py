"""Finds the variant for a call: in memory, then on disk, and last by typing the function."""

import contextlib
import dataclasses
import functools
import inspect
import pickle
import time
import types
from collections.abc import Callable
from typing import Any

from adcompiler._advice import Advice
from adcompiler._cache import disk_cache
from adcompiler._cache.locks import compiling
from adcompiler._compiler.infer.boundary.guards import Guard
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.modes import SMALL_LENGTH
from adcompiler._errors import Untypable, unexpected
from adcompiler._jit import budget, serialisation
from adcompiler._jit.executables import Scope
from adcompiler._jit.fingerprints import Unportable, fingerprint
from adcompiler._jit.variants import Typing, Variant, portable
from adcompiler._library import registry

# After this many variants of a function, small lengths are no longer constants.
_GENERALISE_AFTER = 8
MOST_VARIANTS = 40
_MOST_FUNCTIONS = 512


class Catalog:
    """The variants of one function, for one choice of arguments and backend."""

    def __init__(self, owner: Any, options: tuple[Any, ...], backend: str) -> None:
        self.owner, self.options, self.backend = owner, options, backend
        self.variants: list[Variant] = []

    def find(
        self, request: Request, allowance: Callable[[], float]
    ) -> tuple[Variant, Scope] | None:
        """None if there are too many variants already, or the guards do not hold twice running."""
        call = request.function, request.args, request.kwargs
        for variant in (seen := self.variants):
            if scope := variant.bind(*call):
                return variant, scope
        with compiling:
            if self.variants is not seen:
                return self.find(request, allowance)
            if len(seen) >= MOST_VARIANTS:
                return None
            if not (seconds := allowance()):
                raise Untypable("compiling it takes long", advice=Advice.MORE_TIME)
            with budget.counted():
                variant = self.from_disk(request) or self.typed(request, Lessons(), seconds)
            self.variants = [variant, *seen]
        return (variant, scope) if (scope := variant.bind(*call)) else None

    def retype(self, variant: Variant, request: Request, lessons: Lessons, seconds: float) -> None:
        """Replaces a variant with one that has learnt from its failure."""
        with compiling, budget.counted():
            if variant in self.variants:
                if lessons.hopeless:
                    typing = Typing([], lessons, obstacle=lessons.hopeless)
                    better = self.filed(typing, variant.guards, is_certain=True)
                else:
                    better = self.typed(request, lessons, seconds)
                self.variants = [better if own is variant else own for own in self.variants]

    @functools.cached_property
    def key(self) -> str | None:
        with contextlib.suppress(Unportable):
            settings = self.options, self.backend, __debug__, sorted(registry.user_targets)
            return f"typings {fingerprint(self.owner)} {settings}"
        return None

    def stored(self) -> list[Typing]:
        data = self.key and disk_cache.load(self.key)
        return pickle.loads(data) if data else []  # type: ignore[no-any-return]

    def from_disk(self, request: Request) -> Variant | None:
        for typing in self.stored():
            if guards := typing.recognise(request):
                return Variant(typing, guards, self.backend)
        return None

    @property
    def small(self) -> int:
        return SMALL_LENGTH if len(self.variants) < _GENERALISE_AFTER else 1

    def typed(self, request: Request, lessons: Lessons, seconds: float) -> Variant:
        from adcompiler._compiler.infer.context import OutOfTime
        from adcompiler._compiler.pipeline import type_call

        native = self.backend != "numpy"
        typed = type_call(named(request), native, self.small, lessons, seconds=seconds)
        typing = Typing([], typed.lessons or lessons, interface=typed.interface)
        if typed.failure is not None:
            typing.obstacle = typed.failure.obstacle
            typed.failure.__traceback__ = None  # Its frames hold the caller's variables.
        elif typed.program is not None:
            try:
                typing.program = serialisation.dump(typed.program)
            except RecursionError as error:
                typing.interface, typing.obstacle = None, unexpected(error).obstacle
        variant = self.filed(typing, list(typed.guards.stated.values()), typed.is_certain)
        if isinstance(typed.failure, OutOfTime):
            variant.shortfall = budget.Shortfall(seconds, time.process_time())
        return variant

    def filed(self, typing: Typing, guards: list[Guard], is_certain: bool) -> Variant:
        if self.key and is_certain:
            with contextlib.suppress(Unportable):
                typing.guards = portable(guards)
                others = [old for old in self.stored() if old.guards != typing.guards]
                disk_cache.store(self.key, pickle.dumps([typing, *others][:MOST_VARIANTS]))
        return Variant(typing, guards, self.backend)


def underlying(function: Any) -> Any:
    is_ours = hasattr(type(function), "typed_as") or hasattr(type(function), "transformation")
    if is_ours and hasattr(function, "function"):
        return underlying(function.function)
    if type(function) is functools.partial:
        return underlying(function.func)
    return underlying(function.__func__) if type(function) is types.MethodType else function


def named(request: Request) -> Request:
    """With a name for each positional argument, for messages and for generated code."""
    try:
        parameters = list(inspect.signature(request.function).parameters.values())
    except (TypeError, ValueError):  # a compiled function may have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names += [f"arg{k}" for k in range(len(names), len(request.args))]
    return dataclasses.replace(request, names=names[: len(request.args)])


def owner_of(function: Any) -> Any:
    """What tells functions apart well enough to file them. The guards do the rest."""
    function = underlying(function)
    if type(function) is types.FunctionType:
        return function.__code__
    return function if registry.lookup(function) or isinstance(function, type) else type(function)


def catalog_for(request: Request, backend: str) -> Catalog:
    options = (
        tuple(request.active),
        request.has_aux,
        request.has_tangents,
        request.callbacks,
        tuple(sorted(request.trapped)),
        request.loop and request.loop.key,
    )
    owner = owner_of(request.function)
    return _catalog(_Same(owner), options, backend, registry.generation["rules"])


class _Same:
    """Compares by identity: equal code objects may come from different files."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj

    def __hash__(self) -> int:
        return id(self.obj)

    def __eq__(self, other: Any) -> bool:
        return self.obj is other.obj


@functools.lru_cache(_MOST_FUNCTIONS)
def _catalog(owner: _Same, options: tuple[Any, ...], backend: str, generation: int) -> Catalog:
    return Catalog(owner.obj, options, backend)


forget = _catalog.cache_clear
