"""Calls: a function with source is inlined, and a library's is replaced by its typed form."""

import functools
import inspect
import types
import typing
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import gast
import numpy as np

from adcompiler._advice import Advice, advice_about
from adcompiler._compiler.infer.boundary import inputs, kinds, purity, runtime
from adcompiler._compiler.infer.boundary.guards import PARENT, Guards, Test
from adcompiler._compiler.infer.calls import (
    decorators,
    library,
    nested,
    recursion,
    subroutines,
    tabulation,
)
from adcompiler._compiler.infer.calls.public_api import MARKED
from adcompiler._compiler.infer.calls.table import HANDLERS
from adcompiler._compiler.infer.context import Conflict, Dead, Decisions, Kwargs, Restart, Structure
from adcompiler._compiler.infer.heap import Heap
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    cursors,
    iteration,
    objects,
    reflection,
    subclasses,
    syntax,
    thresholds,
)
from adcompiler._compiler.infer.language.regions import each_option
from adcompiler._compiler.infer.language.statements import Statements
from adcompiler._compiler.infer.language.variables import RESULT
from adcompiler._compiler.infer.numeric import conversion
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Bound,
    Boxed,
    Closure,
    Either,
    Fields,
    Frame,
    Intrinsic,
    Mark,
    Mixed,
    Num,
    Ref,
    Static,
    Stream,
    Tup,
    Unread,
    describe,
    describe_call,
    describe_one,
    is_foreign,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import I64
from adcompiler._compiler.ir.templates import Template, call
from adcompiler._errors import ADError, Obstacle, Untypable
from adcompiler._library import registry, signatures
from adcompiler._library.python import emulated
from adcompiler._source.origin import is_trusted
from adcompiler._source.source import enclosing_class

if typing.TYPE_CHECKING:
    from adcompiler._compiler.infer.calls.keeping import Keeper

_RULE = call("rule_of", PARENT)
_DEEPEST_CALLS = 40
_MOST_UNROLLED_CALLS = 48  # of a function in itself, after which a subroutine is tried
# In our own definitions these shape the code, so they are made constants.
_AXIS_PARAMETERS = {"axis", "axes", "axis1", "axis2", "source", "destination", "decimals"}


class Typer(Statements):
    active_calls: tuple[recursion.Activation, ...] = ()
    open_forms: tuple[tuple[int, int], ...] = ()  # each library call being typed, and by which form

    def __init__(self, guards: Guards, decisions: Decisions) -> None:
        super().__init__(guards, decisions)
        self.heap = Heap(self)

    def call(self, function: Abstract, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        function = self.admit(function)
        if isinstance(function, Bound):
            target, first, named = function.items
            if isinstance(target, Either):
                methods = [replace(function, items=(x, first, named)) for x in target.options]
                either = replace(target, options=tuple(methods))
                return each_option(self, either, lambda x: self.call(x, args, kwargs))
            return self.call(target, [*first.items, *args], {**named.entries, **kwargs})  # type: ignore[attr-defined]
        if isinstance(function, Intrinsic):
            return self.handle(function.function, "a method", args, kwargs)
        if isinstance(function, Closure):
            return self.inline(function, args, kwargs)
        if isinstance(function, Mark):
            return self.handle(MARKED[function.name], function.name, args, kwargs)
        if is_foreign(function) and type(function.path.obj) is purity.MEMOISED:  # type: ignore[attr-defined]
            if registry.lookup(function.path.obj) is None:  # type: ignore[attr-defined]
                return tabulation.call_memoised(self, function, args, kwargs)
            function = Static(function.path.obj, function.path)  # type: ignore[attr-defined]

        def typed(function: Abstract, *given: Abstract) -> Abstract:
            named = dict(zip(kwargs, given[len(args) :], strict=True))
            return self.call_object(self.force(function), given[: len(args)], named)

        form, given = constants.call_form(kwargs), (*args, *kwargs.values())
        unrolls = purity.is_pure(getattr(function, "obj", None))
        return constants.typed_or_evaluated(self, typed, form, function, *given, unrolls=unrolls)

    def call_object(self, function: Abstract, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        if isinstance(function, Static) and callable(function.obj):
            outer = self.open_forms
            if hasattr(self, "frame") and self.frame.function.path is not None:
                self.open_forms = ()  # the user's code may use a definition that has called it
            try:
                return self.call_known(function, args, kwargs)
            except Untypable as error:
                error.advise(advice_about(function.obj))
                raise
            finally:
                self.open_forms = outer
        if method := objects.special(self, function, "__call__"):
            return self.call(method, args, kwargs)
        self.refuse(f"calling {describe_one(function)} has no native form")

    def handle(self, handler: Any, name: str, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        if not signatures.accepts(handler, 1 + len(args), tuple(kwargs)):
            self.refuse(f"{name} has no native form for these arguments")
        ready = self.admit if hasattr(handler, "takes_foreign") else self.force
        if handler is reflection.is_instance and getattr(args[0], "optional", False):
            return reflection.optional_is_instance(self, *args)  # type: ignore[arg-type]
        named = {keyword: ready(value) for keyword, value in kwargs.items()}
        return handler(self, *map(ready, args), **named)  # type: ignore[no-any-return]

    def call_known(self, function: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        target, path = function.obj, function.path
        rule = registry.lookup(target)
        if path is not None:
            self.guards.state(Test.RULE, call("rule_kind", path.var), runtime.rule_kind(target))
        if isinstance(rule, registry.Custom):
            if path is None:
                self.refuse(f"{describe(function)} has a rule of its own, and a library calls it")
            if not self.rules and (self.isolated or not self.decisions.is_plain):
                pullback = self.inputs.follow(path, _RULE.attribute("pullback"))
                return nested.call_with_rule(self, describe(function), pullback, args, kwargs)
            rule = None
        if rule is None and (caller := decorators.caller_of(target)):
            return caller(self, function, args, kwargs)
        if result := subclasses.call_builtin(self, target, args, kwargs):
            return result
        spelling = library.main_spelling(function, rule)
        forms = library.forms(self, spelling, rule)
        if not forms:
            return self.call_ordinary(function, args, kwargs)
        if path is not None:
            self.guards.fact(path.var)
        if args and (target is np.asarray or target is np.array) and "subok" not in kwargs:
            args = [conversion.as_by_asarray(self, self.loaded(args[0])), *args[1:]]
        is_open = hasattr(HANDLERS.get(id(target)), "takes_foreign")
        for x in (*args, *kwargs.values()) if target is not typing.cast else ():
            if is_open and is_foreign(x):
                continue
            if isinstance(x, Boxed | Either) or (isinstance(x, Mixed) and x.merge):
                self.force(x)  # before any of the forms is blamed
        if self.decisions.keeps_calls and (self.in_users_code or self.keeper.shows(target)):
            run = functools.partial(library.call, self, spelling, forms, args, kwargs)
            with self.keeper.looking_inside(bool(getattr(rule, "writes", None))):
                return self.keeper.of_library(spelling, args, kwargs, run)
        return library.call(self, spelling, forms, args, kwargs)

    def inline_definition(
        self, function: Any, args: Sequence[Abstract], kwargs: Kwargs
    ) -> Abstract:
        """NumPy's own function tends to lay its result out as its arguments are."""
        result = self.inline(Static(function), args, kwargs)
        if all(map(self.is_in_c_order, (*args, *kwargs.values()))):
            return result
        if isinstance(result, Ref) and isinstance(self.state.get(result), Tup):
            self.state[result] = _in_any_order(self.state[result])
        return _in_any_order(result)

    def through_numpys_source(
        self, source: Any, args: Sequence[Abstract], kwargs: Kwargs
    ) -> Abstract:
        run = functools.partial(self.inline, Static(source), args, kwargs)
        return library.through_source(self, source, run)

    def is_in_c_order(self, x: Abstract) -> bool:
        x = self.state.get(x, x)
        if isinstance(x, Unread):
            x = self.inputs.loaded.get(x.path, x)
        if isinstance(x, Tup):
            return all(map(self.is_in_c_order, x.items))
        return not isinstance(x, Arr) or x.ordered or len(x.value.shape) < 2

    def call_ordinary(self, function: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        target = function.obj
        if result := constants.of_pure_call(self, function, args, kwargs):
            return result
        if isinstance(target, type):
            return objects.instantiate(self, function, args, kwargs)
        if not isinstance(target, types.FunctionType):
            self.refuse(f"{describe_call(function)} has no native form")
        if mark := getattr(target, "typed_as", None):
            return self.handle(MARKED[mark], describe_call(function), args, kwargs)
        if objects.is_generated_new(target) and args:
            return objects.new_tuple(self, function, args, kwargs)
        if objects.is_generated_init(target, args):
            return objects.initialise(self, function, args, kwargs)
        if (names := objects.compared_fields(target, args)) is not None:
            how = Static(objects.COMPARISONS[target.__name__]), Tup(tuple(map(Static, names)))
            return self.call(Static(emulated.compare_fields), [*how, *args], kwargs)
        if str(target.__globals__.get("__name__")).startswith(_OUR_MACHINERY):
            self.refuse(f"{describe_call(function)} has no native form")
        if kinds.package_of(target) == "scipy" and self.is_in_the_users_own_code():
            return library.through_source(self, target, lambda: self.inline(function, args, kwargs))
        return self.inline(
            Static(target) if kinds.is_definition(target) else function, args, kwargs
        )

    def is_in_the_users_own_code(self) -> bool:
        return self.in_users_code and not is_trusted(self.frame.function.obj.__code__.co_filename)

    # Inlining

    def bind_arguments(
        self, function: Any, args: Sequence[Abstract], kwargs: Kwargs, factories: bool = False
    ) -> Kwargs:
        """With `factories`, a dataclass's defaults are left out."""
        if isinstance(function, Closure):
            spec = function.node.args
            only, ordinary, named = (
                [param.id for param in params]
                for params in (spec.posonlyargs, spec.args, spec.kwonlyargs)
            )
            rest, more = (param and param.id for param in (spec.vararg, spec.kwarg))
        else:
            only, ordinary, named, rest, more = _parameters(function.obj.__code__)
        positional = [*only, *ordinary]
        given = dict(zip(positional, args, strict=False))
        extra = {key: x for key, x in kwargs.items() if key not in ordinary and key not in named}
        if (len(args) > len(positional) and not rest) or (extra and not more):
            self.mismatch(function)
        for key in kwargs:
            if key not in extra:
                given[key] = kwargs[key] if key not in given else self.mismatch(function)
        for key in (*positional, *named):
            if key not in given:
                default = self.default(function, key, positional) or self.mismatch(function)
                given.update({} if factories else {key: default})
        if rest:
            given[rest] = Tup(tuple(args[len(positional) :]))
        if more:
            given[more] = containers.new_dict(self, extra)
        return given

    def mismatch(self, function: Any) -> Abstract:
        if isinstance(function, Static) and function.path is None:
            self.refuse(f"{describe_call(function)} has no native form for these arguments")
        raise Dead("the arguments do not fit the function")

    def default(self, function: Any, name: str, positional: list[str]) -> Abstract | None:
        """An int that a module's function defaults to is an option, so it is a constant."""
        if isinstance(function, Closure):
            defaults = function.items[0]
            return defaults.entries.get(name) if isinstance(defaults, Fields) else None
        if (found := self.default_step(function, name, positional)) is None:
            return None
        value, step = found
        if function.path is None and type(value) is list:  # a library never changes its own
            return containers.adopt(self, value)
        if function.path and type(value) is int and "<" not in function.obj.__code__.co_qualname:
            path = self.guards.step(function.path, step)
            self.guards.same_type(path)
            return inputs.constant(self.guards.fact(path.var))
        return objects.reach(self, function, step)

    def default_step(
        self, function: Any, name: str, positional: list[str]
    ) -> tuple[Any, Template] | None:
        if name in positional:
            holder, key = "__defaults__", positional.index(name) - len(positional)
            if -key > len(function.obj.__defaults__ or ()):
                return None
        else:
            holder, key = "__kwdefaults__", name  # type: ignore[assignment]
            if name not in (function.obj.__kwdefaults__ or ()):
                return None
        return getattr(function.obj, holder)[key], PARENT.attribute(holder).item(key)

    def inline(
        self, function: Static | Closure, args: Sequence[Abstract], kwargs: Kwargs
    ) -> Abstract:
        given = self.bind_arguments(function, args, kwargs)
        if isinstance(function, Closure):
            node, parent, source = function.node, function.frame, function.frame.function
        else:
            try:
                node, parent, source = syntax.tree_of(function.obj), None, function
            except ADError:
                self.lacks_source = True
                self.refuse(
                    f"the source of {describe(function)} cannot be found", advice=Advice.NO_SOURCE
                )
            thresholds.mark_tests(function.obj)
        for name in _AXIS_PARAMETERS & given.keys() if source.path is None else ():
            if isinstance(axis := self.force(given[name]), Num | Tup):
                given[name] = containers.adopt(self, containers.known_axis(self, axis))
        if isinstance(node, gast.AsyncFunctionDef):
            self.refuse("a coroutine has no native form")
        names, global_names, is_generator = syntax.scope_of(node)
        site = self.site

        def new_frame(given: Kwargs) -> Frame:
            frame = Frame(
                self.b.block, None, source, _name(node), names, global_names, parent, site, node
            )
            frame.class_name = parent.class_name if parent else enclosing_class(source.obj)
            frame.first_argument = next(iter(given.values()), None) if args else None
            frame.first_op = len(self.b.block.ops)
            frame.is_bookkeeping = bool(self.evaluable and source.path)
            return frame

        def run(given: Kwargs, on_yield: Any = None, halted: Any = iteration.never) -> Abstract:
            frame = new_frame(given)
            frame.on_yield, frame.halted = on_yield, halted
            return self.run_body(frame, node, given)

        def in_steps() -> Abstract:
            return cursors.of_generator(self, new_frame(given), node, given, self.run_body)

        def generate(visit: Callable[[Abstract], None], halted: Callable[[], Any]) -> None:
            consumer, calls = self.frame, self.active_calls

            def on_yield(item: Abstract) -> None:
                own, self.active_calls = self.active_calls, calls
                try:
                    with self.within(consumer):
                        visit(item)
                finally:
                    self.active_calls = own

            run(given, on_yield, halted)

        if is_generator:
            catches = any(isinstance(part, gast.Try | gast.With) for part in gast.walk(node))
            return Stream(
                generate, self.b.block, catches=catches, definition=node, in_steps=in_steps
            )
        return self.call_users(source, parent, node, given, run) if source.path else run(given)

    def call_users(
        self, source: Static, parent: Frame | None, node: Any, given: Kwargs, run: subroutines.Body
    ) -> Abstract:
        """Inlines the function, unless it is known to need a subroutine."""
        decisions, key = self.decisions, (node, parent, id(source.obj))
        if key in self.recursions:
            return self.recursions[key].invoke(source, given)  # type: ignore[no-any-return]
        if decisions.recursive.get(node):
            own = self.recursions[key] = subroutines.Recursion(self, source, _name(node), given)
            first = len(self.grown)
            try:
                return own.run(given, run)
            except Untypable as error:
                if isinstance(error, Conflict) or not error.may_trap:
                    raise
                self.heap.admit(self.grown[first:])  # the calls' own stack cannot hold a list
                decisions.recursive[node] = False
                decisions.recursion_obstacles[node] = error.obstacle
                raise Restart from None
            finally:
                del self.recursions[key]
        if decisions.keeps_calls and self.active_calls:
            return self.keeper.of_user(source, node, given, run)
        if parent is not None or decisions.shared.get(node) is False or not self.active_calls:
            return run(given)
        if node in decisions.shared:
            return self.sharing.call(self, source, node, given, run)
        return self.sharing.inlined(self, node, lambda: run(given))

    def cursor_for(self, iterator: Any) -> Abstract:
        self.may_use(Structure.EMULATED)
        return cursors.in_place_of(self, iterator)

    def shown_as(self, function: Any, args: Sequence[Abstract], run: Callable[[], Any]) -> Any:
        if self.decisions.keeps_calls and self.in_users_code:
            return self.keeper.of_library(Static(function), args, {}, run, needs_a_loop=True)
        return run()

    @functools.cached_property
    def keeper(self) -> "Keeper":
        from adcompiler._compiler.infer.calls.keeping import Keeper  # only a dump needs it

        return Keeper(self)

    @functools.cached_property
    def sharing(self) -> subroutines.Sharing:
        return subroutines.Sharing()

    @functools.cached_property
    def unrolled_calls(self) -> Counter[Any]:
        """For each function, how often it has been inlined in itself."""
        return Counter()

    def run_body(self, frame: Frame, node: Any, given: Kwargs) -> Abstract:
        outer, depth = self.active_calls, self.b.block.depth
        new = recursion.Activation(node, depth, given, frame.site[-1:] and frame.site[-1])
        if frame.function.path is not None or kinds.package_of(frame.function.obj) == "numpy":
            same = [call for call in outer if call.node is node]
            is_open = same and same[-1].depth != depth
            is_open = is_open and not recursion.comes_to_an_end(self, new, same)
            self.unrolled_calls[node] += bool(same)
            is_large = (
                len(outer) > _DEEPEST_CALLS or self.unrolled_calls[node] > _MOST_UNROLLED_CALLS
            )
            if same and (is_open or is_large) and not frame.on_yield and frame.function.path:
                if node not in self.decisions.recursive:
                    self.decisions.recursive[node] = True
                    raise Restart
            if len(outer) > _DEEPEST_CALLS:
                self.refuse(
                    f"calls are nested more than {_DEEPEST_CALLS} deep", advice=Advice.TOO_LARGE
                )
            if is_open:
                for x in given.values():  # a count that the inputs decide may settle the depth
                    for symbol in (
                        linear.terms(x.value) if isinstance(x, Num) and x.value.dtype == I64 else ()
                    ):
                        if symbol is not None:
                            self.inputs.specialise(symbol, most=_DEEPEST_CALLS // 2)
                known = self.decisions.recursion_obstacles.get(node)
                cause = f", and {known.reason}" if known else ""
                self.refuse(
                    f"{frame.name} is recursive, to a depth that depends on the values{cause}",
                    advice=known.advice if known else "",
                )
        self.active_calls = (*outer, new)
        doubts = len(self.escapes), self.computed_keys
        is_cache = node in syntax.caching_functions and frame.function.path is not None
        if is_cache:
            cache = Obstacle(f"{frame.name} keeps a cache", self.b.where, advice=Advice.CACHE)
            self.caches.append(cache)
        try:
            with self.entering(frame):
                for name, value in given.items():
                    self.write(name, value)
                if isinstance(node, gast.Lambda):
                    return self.passed(node.body)
                self.run([*node.body, _RETURN])
                if is_cache and not syntax.caching_functions[node]:
                    if doubts == (len(self.escapes), self.computed_keys):
                        self.caches.remove(cache)  # each key that it looked for was a constant
                if (frame, RESULT) not in self.state:
                    raise Dead("no way through the function returns")
                return self.state[frame, RESULT]
        finally:
            self.active_calls = outer


def _name(node: Any) -> str:
    return getattr(node, "name", "<lambda>")


_RETURN = gast.Return(None, lineno=0)
_OUR_MACHINERY = tuple(
    f"adcompiler.{name}" for name in ("_api", "_tape", "_jit", "_library.engine", "testing")
)


def _in_any_order(x: Abstract) -> Abstract:
    if isinstance(x, Tup):
        return replace(x, items=tuple(map(_in_any_order, x.items)))
    return Arr(x.value, False) if isinstance(x, Arr) and len(x.value.shape) > 1 else x


def _parameters(code: types.CodeType) -> tuple[list[str], list[str], list[str], Any, Any]:
    names, only, count = list(code.co_varnames), code.co_posonlyargcount, code.co_argcount
    later = iter(names[count + code.co_kwonlyargcount :])
    rest = next(later) if code.co_flags & inspect.CO_VARARGS else None
    more = next(later) if code.co_flags & inspect.CO_VARKEYWORDS else None
    return (
        names[:only],
        names[only:count],
        names[count : count + code.co_kwonlyargcount],
        rest,
        more,
    )
