"""The state of one attempt to type a function, and what is learnt from one attempt to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from adcompiler._compiler.infer.boundary.guards import Guards, Path
from adcompiler._compiler.infer.boundary.inputs import Inputs, LinearForm, is_definition
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Frame,
    Maybe,
    Mixed,
    Record,
    Ref,
    Shrinking,
    Site,
    Unread,
    is_foreign,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.ir.nodes import FALSE, FOREVER, ZERO, Block, Callback, Kind, Value
from adcompiler._compiler.ir.templates import Template
from adcompiler._errors import Location, Untypable

# How a loop is typed, from the first choice to the last.
WHOLE, PEELED, PEELED_AND_ENTERED, SHRINKING, UNROLLED = range(5)
MOST_UNROLLED = 128

Kwargs = dict[str, Abstract]


class Restart(Exception):
    """A decision has changed, so typing starts again."""


class Dead(Exception):
    """The code at hand raises. Typed code checks that it is not reached."""


class Raised(Dead):
    """The code at hand raises this very class, so a handler around it can be typed."""

    def __init__(
        self, reason: str, error: type, instance: Abstract | None, block: Block, definition: Any
    ) -> None:
        super().__init__(reason)
        self.error, self.instance, self.block = error, instance, block
        # The frame, if it is one of ours. The function that it stands for may raise another class.
        self.definition = definition


class Conflict(Untypable):
    """A value has two types. Peeling a loop may part them; with no `loop`, any that changed one."""

    def __init__(self, *fields: Any, loop: Site | None = None) -> None:
        super().__init__(*fields)
        self.loop = loop
        self.next_form: dict[Any, int] = {}  # for `failed_forms`, if it arose in a library's code


class OpenLoop(NamedTuple):
    """One whose body is being typed."""

    site: Site
    start: Value
    stop: Value
    depth: int


@dataclass
class Decisions:
    small: int  # lengths up to this are constants
    clamps_slices: bool  # a slice may reach past the ends, and is not just checked to lie within
    tuned: bool  # short loops are unrolled for speed
    has_tangents: bool = False  # forward mode will run on the program
    paths: dict[Template, Path] = field(default_factory=dict)
    solved: dict[Path, LinearForm] = field(default_factory=dict)
    loops: dict[Site, int] = field(default_factory=dict)
    growing: dict[Site, Abstract | None] = field(default_factory=dict)  # with its scalars' types
    popped: set[Site] = field(default_factory=set)
    read_lists: set[Path] = field(default_factory=set)
    # For a library call, how many of its forms could not be typed.
    failed_forms: dict[tuple[Site, int], int] = field(default_factory=dict)
    raising_else: set[Site] = field(default_factory=set)


class Context:
    """The interpreter derives from this, so that what it calls can call it back."""

    frame: Frame

    def __init__(self, guards: Guards, decisions: Decisions) -> None:
        self.b = Builder(pure=False)
        self.guards, self.decisions = guards, decisions
        self.inputs = Inputs(self.b, guards, decisions.small, decisions.solved)
        # Keyed by a Ref, or by a Scope and a name. Values are replaced, never changed.
        self.state: dict[Any, Abstract] = {}
        self.site: Site = ()
        self.behind: Location | None = None  # the line at hand, if it is in a library
        self.writes = 0
        # The containers and floats in the differentiated arguments. An outlined loop knows of none.
        self.differentiated: set[Ref | Value] = set()
        self.unstable: set[Site] = set()  # loops that changed the kind of a number
        self.indices: dict[Value, OpenLoop] = {}
        self.open_loops: list[OpenLoop] = []
        self.generators: dict[Template, None] = {}  # those of the caller's that are drawn from
        self.generators_made = 0
        self.called_back: dict[Callback, str] = {}  # with the name of the function
        self.checkpoints = 0  # how many regions are open
        self.rules = 0  # how many users' rules are running; inside one, a call is a plain call
        self.open_handlers = 0  # of the `try` and `with` statements around the code at hand
        self.handled: Raised | None = None  # inside an `except` clause
        self.warning_filters: Any = None  # the innermost `catch_warnings`
        self.lacks_source = False
        self.repeatable = True  # given the generators' states, a second run draws the same

    def call(self, function: Abstract, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        raise NotImplementedError

    def bind_arguments(
        self, function: Any, args: Sequence[Abstract], kwargs: Kwargs, factories: bool = False
    ) -> Kwargs:
        raise NotImplementedError

    def attribute(self, owner: Abstract, name: str) -> Abstract:
        raise NotImplementedError

    def known_items(self, x: Abstract) -> Abstract:
        raise NotImplementedError

    def iterate(self, iterable: Abstract, visit: Callable[[Abstract], None]) -> None:
        raise NotImplementedError

    def refuse(self, reason: str, is_cheap: bool = False) -> NoReturn:
        raise Untypable(reason, self.b.where, self.behind, is_cheap)

    def conflict(self, reason: str) -> NoReturn:
        raise Conflict(reason, self.b.where, self.behind)

    def check(self, condition: Value, reason: str, error: type[CheckFailed] = CheckFailed) -> None:
        if condition is FALSE:
            raise Dead(reason)
        self.b.check(condition, reason, error)

    def raise_(self, error: type, reason: str = "", instance: Abstract | None = None) -> NoReturn:
        """Python is certain to raise `error` here."""
        frame = getattr(self, "frame", None)
        definition = frame if frame and is_definition(frame.function.obj) else None
        reason = reason or f"{error.__name__} is raised"
        raise Raised(reason, error, instance, self.b.block, definition)

    def admit(self, x: Abstract) -> Abstract:
        """As `force`, but it lets a foreign object through."""
        x = self.inputs.load(x.path) if isinstance(x, Unread) else x
        return x if is_foreign(x) else self.force(x)

    def changes(self) -> list[tuple[Any, ...]]:
        """The path of each outside object that has been written, and the name of a global."""
        changed: list[tuple[Any, ...]] = []
        for key, contents in self.state.items():
            owner, *name = key if type(key) is tuple else (key,)
            if owner.path is not None and contents is not self.inputs.initials.get(key):
                changed.append((owner.path, *(name if type(owner.path.obj) is dict else ())))
        return changed

    def force(self, x: Abstract) -> Abstract:
        """Makes a value ready for use."""
        if isinstance(x, Unread):
            x = self.inputs.load(x.path)
        if isinstance(x, Maybe):
            self.check(x.present, "a value is None" if x.optional else "a variable is unbound")
            return self.force(x.value)
        if isinstance(x, Shrinking):
            rank = len(x.lengths)
            return Arr(self.b.view(x.padded, [1] * rank, [ZERO] * rank, x.lengths), rank == 1)
        if isinstance(x, Mixed):
            raise Conflict(x.reason, self.b.where, self.behind, x.is_cheap, loop=x.loop or ())
        return x

    def contents(self, owner: Ref | Record) -> Any:
        if isinstance(owner, Record):
            return self.force(owner.items[0])
        if owner.appended_only:
            assert owner.path is not None
            self.decisions.read_lists.add(owner.path)
            raise Restart
        return self.force(self.state.get(owner) or self.inputs.initial(owner))

    def update(self, owner: Abstract, contents: Abstract) -> None:
        if not isinstance(owner, Ref) or owner.frozen:
            self.conflict("a container is changed while a name may or may not refer to it")
        self.writes += 1
        self.state[owner] = contents

    def agree(self, first: Value, second: Value) -> bool:
        """Whether two integers are equal, or are equal now and can be guarded to stay so."""
        return first is second or self.inputs.assume_zero(
            linear.combine(linear.terms(first), linear.terms(second), -1)
        )

    def known_integer(self, value: Value, purpose: str) -> int:
        """A constant, if need be by fixing the inputs or unrolling the loops that it comes from."""
        if value.const is not None:
            return int(value.const)
        if value in self.indices:
            self.unroll(self.indices[value], purpose)
        if self.inputs.specialise(value):
            raise Restart
        if value.kind is Kind.MAP:
            for operand in value.operands:
                if not operand.is_float:
                    self.known_integer(operand, purpose)
        self.refuse(f"{purpose} is not known before the call")

    def span(self, loop: OpenLoop) -> int | None:
        """How far a loop's index goes in this call, if the inputs decide that."""
        form = linear.combine(linear.terms(loop.stop), linear.terms(loop.start), -1)
        return self.inputs.present_value(form)

    def unroll(self, loop: OpenLoop, purpose: str) -> NoReturn:
        is_long = loop.stop.const != FOREVER and abs(self.span(loop) or 0) > MOST_UNROLLED
        if is_long or self.decisions.loops.get(loop.site) == UNROLLED:
            self.refuse(f"{purpose} changes from trip to trip")
        self.decisions.loops[loop.site] = UNROLLED
        raise Restart

    def loops_within(self, block: Block | None) -> list[OpenLoop]:
        return [loop for loop in self.open_loops if loop.depth > (block.depth if block else 0)]
