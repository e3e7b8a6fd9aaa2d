"""The state of one attempt to type a function, and what is learnt from one attempt to the next."""

import enum
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.guards import Guards, Path
from adcompiler._compiler.infer.boundary.inputs import Inputs
from adcompiler._compiler.infer.boundary.integers import LinearForm
from adcompiler._compiler.infer.boundary.interface import Escape
from adcompiler._compiler.infer.boundary.kinds import is_definition
from adcompiler._compiler.infer.cells import Cells
from adcompiler._compiler.infer.lessons import Lessons, local_spot
from adcompiler._compiler.infer.numeric.float_errors import CheckingBuilder
from adcompiler._compiler.infer.trails import Fork, Trail
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Boxed,
    Either,
    Frame,
    Gathered,
    Handle,
    Maybe,
    Mixed,
    Num,
    Padded,
    Record,
    Ref,
    Site,
    Unread,
    describe_one,
    is_foreign,
)
from adcompiler._compiler.infer.visits import Visit
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._compiler.ir.nodes import FALSE, FOREVER, TRUE, ZERO, Block, Callback, Kind, Value
from adcompiler._compiler.ir.templates import Template
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location, Obstacle, Untypable
from adcompiler._source.fragments import Cut, Form

if TYPE_CHECKING:
    from adcompiler._compiler.infer.heap import Heap
    from adcompiler._compiler.infer.language.catching import Catcher
    from adcompiler._compiler.infer.language.row_writes import Written

# How a loop is typed, from the first choice to the last.
WHOLE, PEELED, PEELED_AND_ENTERED, PADDED, UNROLLED = range(5)
MOST_UNROLLED = 128

Kwargs = dict[str, Abstract]


class Restart(Exception):
    """A decision has changed, so typing starts again."""


class Grows(Restart):
    """A list needs buffers. If it was made just before a loop, only that loop is typed again."""

    def __init__(self, items: Ref) -> None:
        self.items = items


class Unrolls(Restart):
    """A loop has to be unrolled, so only that loop is typed again."""

    def __init__(self, loop: "OpenLoop") -> None:
        self.loop = loop


class Structure(enum.Flag):
    """The ways to hold data as the program runs. Each can be given up for a whole function."""

    EMULATED = enum.auto()  # deques, heaps, and dicts and sets with computed keys
    SUBCLASSES = enum.auto()  # instances of subclasses of dict, list, float and ndarray
    RECORDS = enum.auto()  # objects and dicts in a list of unknown length
    GATHERED = enum.auto()  # the caller's long lists and linked objects, as columns
    HEAP = enum.auto()  # containers that are changed where typing cannot tell them apart


class Unsuitable(Exception):
    """The function does what a structure does not allow, so it is typed afresh without that."""

    def __init__(self, structures: Structure) -> None:
        self.structures = structures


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

    def __init__(
        self, *fields: Any, site: Site, loop: Site | None = None, merge: Site | None = None
    ) -> None:
        super().__init__(*fields)
        self.site, self.loop, self.merge = site, loop, merge
        self.next_form: dict[Any, int] = {}  # for `failed_forms`, if it arose in a library's code


class GiveUp(Untypable):
    """The function is past a limit, so neither a trap nor an escape would help."""

    may_trap = may_escape = False


class OutOfTime(GiveUp):
    """More time might be enough."""


class NeedsOriginals(Untypable):
    """The code could tell a copy from the object itself, and an escape is given copies."""

    may_escape = False


class Split(Exception):
    """An operation has met a tagged union, and has to be typed for each of its options."""

    def __init__(self, either: Either) -> None:
        self.either = either


class Recipe(NamedTuple):
    """An operation on values that do not change."""

    form: Callable[..., Template]
    operands: Sequence[Abstract]


class OpenLoop(NamedTuple):
    """One whose body is being typed."""

    site: Site
    start: Value
    stop: Value
    depth: int


@dataclass
class HeapPlan:
    """See `heap.py`. A column's key is its pool and its name."""

    members: set[Any] = field(default_factory=set)  # classes, and the sites of lists and dicts
    merged_pools: dict[Site, Any] = field(default_factory=dict)  # of lists that meet
    names: dict[Any, dict[Any, None]] = field(default_factory=dict)  # of each pool's columns
    elements: dict[Any, Abstract] = field(default_factory=dict)  # what columns are known to hold
    varied: set[Any] = field(default_factory=set)  # columns whose arrays are not all one
    ragged: set[Any] = field(default_factory=set)  # columns and lists' sites; see `ragged.py`
    row_writes: set[tuple[Path, str]] = field(default_factory=set)  # a table, and an attribute


@dataclass
class Decisions:
    small: int  # lengths up to this are constants
    lessons: Lessons
    for_machine_code: bool  # short loops are unrolled for speed
    traps: bool = False  # a branch that cannot be typed may be left so until it is taken
    escapes: bool = False  # Python may run what cannot be typed
    assumes_objects: bool = False  # an escape that has not run gives an object; for `explain`
    has_tangents: bool = False  # forward mode will run on the program
    keeps_calls: bool = False  # for a dump; see `calls/keeping.py`
    machinery: Lessons = field(default_factory=Lessons)  # what it finds; see `calls/machinery.py`
    library_names: dict[Value, str] = field(default_factory=dict)  # of its definitions' variables
    is_plain: bool = False  # the program is run for its value alone
    paths: dict[Template, Path] = field(default_factory=dict)
    solved: dict[Path, LinearForm] = field(default_factory=dict)
    loops: dict[Site, int] = field(default_factory=dict)
    visits: dict[Site, Visit] = field(default_factory=dict)  # the last of each loop
    growing: dict[Site, Abstract | None] = field(default_factory=dict)  # with its scalars' types
    structures: Structure = Structure(0)  # those that may be used
    heap: HeapPlan = field(default_factory=HeapPlan)
    links: set[str] = field(default_factory=set)  # as in `Inputs`
    indexed: dict[Path, None] = field(default_factory=dict)  # dicts searched by computed keys
    buffered: set[Site] = field(default_factory=set)  # lists that unrolling is not tried for
    tables: set[Site] = field(default_factory=set)  # dicts and sets with computed keys
    cursors: set[Site] = field(default_factory=set)  # iterators that keep their place
    cells: set[Site] = field(default_factory=set)  # as `needed` in `Cells`
    popped: set[Site] = field(default_factory=set)
    read_lists: set[Path] = field(default_factory=set)
    # For a library call, how many of its forms could not be typed.
    failed_forms: dict[tuple[Site, int], int] = field(default_factory=dict)
    strict_filters: set[Any] = field(default_factory=set)  # `catch_warnings` that do not just hide
    raising_else: set[Site] = field(default_factory=set)
    trapped: dict[Site, Obstacle] = field(default_factory=dict)  # sides of branches
    tabulated: set[Site] = field(default_factory=set)  # operations that go straight to a table
    unevaluable: set[Site] = field(default_factory=set)  # calls that typing cannot just run
    # By a function's node: whether it is a subroutine, or has been tried as one and is not.
    recursive: dict[Any, bool] = field(default_factory=dict)
    recursion_obstacles: dict[Any, Obstacle] = field(default_factory=dict)  # why it is not
    shared: dict[Any, bool] = field(default_factory=dict)
    rigid: set[Site] = field(default_factory=set)  # loops that peeling and unrolling do not help
    # Branches on the inputs' sizes that give arrays of two shapes, and whether each is guarded.
    size_tests: dict[Site | None, bool] = field(default_factory=dict)
    unions: set[Site] = field(default_factory=set)  # where two types merge into a tagged union
    conflicts: set[tuple[Site, str]] = field(default_factory=set)  # those that nothing resolves
    cuts: dict[tuple[Any, Form], tuple[Any, Cut | None]] = field(default_factory=dict)
    steps: int = 0  # expressions typed, in all attempts
    deadline: float = math.inf  # by the thread's own clock


class Context:
    """The typer derives from this, so that what it calls can call it back."""

    frame: Frame
    heap: "Heap"

    def __init__(self, guards: Guards, decisions: Decisions) -> None:
        self.b = CheckingBuilder(pure=False)
        self.guards, self.decisions = guards, decisions
        self.inputs = Inputs(
            self.b, guards, decisions.small, decisions.solved, decisions.lessons.boxed
        )
        # Keyed by a Ref, or by a Scope and a name. Values are replaced, never changed.
        self.state: dict[Any, Abstract] = {}
        self.site: Site = ()
        self.behind: Location | None = None  # the line at hand, if it is in a library
        self.writes = 0
        self.arenas: dict[Any, Value] = {}  # by dtype, the buffers of `ragged.py`
        self.row_writes: dict[tuple[Path, str], Written] = {}
        self.grown: list[Ref] = []  # the lists that are held in buffers of their own
        self.late_lists: list[Block] = []  # the home of each that was read before its first item
        self.gathers: dict[tuple[Value, Value, Block, int], Any] = {}  # by array, index and time
        # The containers and floats in the differentiated arguments. An outlined loop knows of none.
        self.differentiated: set[Ref | Value] = set()
        self.changed: set[Any] = set()  # the keys of the state that have been written
        self.sides: tuple[Site, ...] = ()  # of the user's branches around the code at hand
        self.traps: list[Obstacle] = []
        self.caches: list[Obstacle] = []  # the user's functions that look for a stored result
        self.computed_keys = 0  # how many look-ups have had a key that may not be a constant
        self.questions = 0  # traps, and escapes that have not run: places where a run would teach
        self.escapes: dict[Callback, tuple[int, Escape]] = {}
        self.exposed: dict[Path, None] = {}  # outside objects that escapes are given
        self.uses_handles = False  # whether a boxed object is looked up as the program runs
        self.evaluable = 0  # how many open calls typing may yet run, in preference to an escape
        self.recursions: dict[Any, Any] = {}  # the subroutines whose bodies are being typed
        self.uncached: list[Any] = []  # the functions with `lru_cache` that are being inlined
        self.isolated = 0  # how many nested programs are open, in which nothing can escape
        self.unstable: set[Site] = set()  # loops that changed the kind of a number
        self.freezing: set[Site] = set()  # loops that pass on one of several containers
        self.indices: dict[Value, OpenLoop] = {}
        self.resizing: list[OpenLoop] = []  # those around the code at hand that pad their arrays
        self.open_loops: list[OpenLoop] = []
        self.generators: dict[Template, None] = {}  # those of the caller's that are drawn from
        self.generators_made = 0
        self.called_back: dict[Callback, str] = {}  # with the name of the function
        self.checkpoints = 0  # how many regions are open
        self.inner_derivatives = 0  # how many are being taken of the code that is being typed
        self.rules = 0  # how many users' rules are running; inside one, a call is a plain call
        self.cells = Cells(self.b, decisions.cells)
        self.open_handlers = 0  # of the `try` and `with` statements around the code at hand
        self.catcher: Catcher | None = None  # the innermost, unless a `with` lies in between
        self.trail: Trail | None = None  # through a statement whose exceptions are compiled in
        self.handled: Raised | None = None  # inside an `except` clause
        self.warning_filters: Any = None  # the innermost `catch_warnings`
        self.structures = Structure(0)  # those that are in use
        self.recorded: set[type] = set()  # the classes of the objects that buffers hold
        self.indexes: dict[Path, Abstract] = {}  # the position of each key of an `indexed` dict
        self.sets: dict[Abstract, Site] = {}  # where each set of constants was made
        self.set_recipes: dict[Abstract, Recipe] = {}
        self.lacks_source = False
        self.repeatable = True  # given the generators' states, a second run draws the same

    def call(self, function: Abstract, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
        raise NotImplementedError

    def bind_arguments(
        self, function: Any, args: Sequence[Abstract], kwargs: Kwargs, factories: bool = False
    ) -> Kwargs:
        raise NotImplementedError

    def shown_as(self, function: Any, args: Sequence[Abstract], run: Callable[[], Any]) -> Any:
        """What `run` gives. If it makes a loop, a dump shows this call in its place."""
        raise NotImplementedError

    def attribute(self, owner: Abstract, name: str) -> Abstract:
        raise NotImplementedError

    def builtin_attribute(self, instance: Abstract, name: str) -> Abstract | None:
        raise NotImplementedError

    def cursor_for(self, iterator: Any) -> Abstract:
        raise NotImplementedError

    def looked_up(self, form: Any, operands: Sequence[Abstract]) -> Abstract | None:
        raise NotImplementedError

    def known_items(self, x: Abstract) -> Abstract:
        raise NotImplementedError

    def iterate(self, iterable: Abstract, visit: Callable[[Abstract], None]) -> None:
        raise NotImplementedError

    @contextmanager
    def trapping(self, errors: frozenset[str]) -> Iterator[None]:
        """Nothing escapes where floating-point errors are trapped, as Python would not know."""
        outer, self.b.trapped = self.b.trapped, errors
        self.isolated += bool(errors)
        try:
            yield
        finally:
            self.isolated -= bool(errors)
            self.b.trapped = outer

    def refuse(self, reason: str, is_cheap: bool = False, advice: str = "") -> NoReturn:
        raise Untypable(reason, self.b.where, self.behind, is_cheap, advice=advice)

    def may_use(self, structure: Structure) -> bool:
        self.structures |= structure & self.decisions.structures
        return structure in self.decisions.structures

    def conflict(
        self,
        reason: str,
        loop: Site | None = None,
        merge: Site | None = None,
        advice: str = Advice.TWO_TYPES,
    ) -> NoReturn:
        if (self.site, reason) in self.decisions.conflicts:
            self.refuse(reason, advice=advice)
        obstacle = Obstacle(reason, self.b.where, self.behind, advice=advice)
        raise Conflict(*obstacle, site=self.site, loop=loop, merge=merge)

    @property
    def in_users_code(self) -> bool:
        """As opposed to a library's definition."""
        return hasattr(self, "frame") and self.frame.function.path is not None

    @property
    def is_untried(self) -> bool:
        """Whether there is something to try before an escape.

        The code at hand may lie in a branch that has not been seen to run, or in a call that is
        only bookkeeping.
        """
        taken = self.decisions.lessons.taken
        return bool(self.evaluable) or any(local_spot(side) not in taken for side in self.sides)

    def check(self, condition: Value, reason: str, error: type[CheckFailed] = CheckFailed) -> None:
        if condition is FALSE:
            raise Dead(reason)
        self.b.check(condition, reason, error)

    def require(self, condition: Value, error: type, reason: str) -> None:
        """A check where Python raises exactly `error`, so that a handler can be compiled in."""
        if condition is FALSE:
            self.raise_(error, reason)
        fork = self.trail.fork(self.site) if self.trail and condition is not TRUE else None
        if self.trail and fork and self.trail.decided_side(fork) is not None:
            self.check(self.b.negate(condition), reason)
            self.raise_(error, reason)
        self.avoid(condition, reason, fork, False, self.definition is None)

    def avoid(
        self, holds: Value, reason: str, fork: Fork | None, side: bool, is_exact: bool
    ) -> None:
        """Checks that a side which raises is not taken. `is_exact` if the class is known."""
        block, catcher, count = self.b.block, self.catcher, len(self.b.block.ops)
        spots: tuple[str, ...] = ()
        if is_exact and catcher and not catcher.is_compiled:
            spots, catcher.could_help = (catcher.spot,), True
        self.b.check(holds, reason, spots=spots)
        if self.trail and fork and is_exact and len(block.ops) > count:
            self.trail.note(block.ops[-1], block, fork, side)

    @contextmanager
    def following(self, trail: Trail | None) -> Iterator[None]:
        outer, self.trail = self.trail, trail
        try:
            yield
        finally:
            self.trail = outer

    @contextmanager
    def catching(self, catcher: "Catcher | None") -> Iterator[None]:
        outer, self.catcher = self.catcher, catcher
        try:
            yield
        finally:
            self.catcher = outer

    @property
    def definition(self) -> Frame | None:
        """The frame at hand, if it is one of ours that stands for a library's function."""
        frame = getattr(self, "frame", None)
        return frame if frame and is_definition(frame.function.obj) else None

    def raise_(self, error: type, reason: str = "", instance: Abstract | None = None) -> NoReturn:
        """Python is certain to raise `error` here."""
        reason = reason or f"{error.__name__} is raised"
        raise Raised(reason, error, instance, self.b.block, self.definition)

    def admit(self, x: Abstract) -> Abstract:
        """As `force`, but it lets a foreign object through."""
        x = self.loaded(x)
        return x if is_foreign(x) else self.force(x)

    def loaded(self, x: Abstract) -> Abstract:
        return self.inputs.load(x.path) if isinstance(x, Unread) else x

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
        if isinstance(x, Num):
            return self.cells.current(x) if x.zero_d else x
        if isinstance(x, Maybe):
            self.check(x.present, "a value is None" if x.optional else "a variable is unbound")
            return self.force(x.value)
        if isinstance(x, Padded):
            rank = len(x.lengths)
            return Arr(self.b.view(x.padded, [1] * rank, [ZERO] * rank, x.lengths), rank == 1)
        if isinstance(x, Ref) and x.has_moved:
            raise Unsuitable(Structure.HEAP)
        if isinstance(x, Mixed):
            self.heap.admit([x])
            if x.loop is None and x.merge is None:
                self.refuse(x.reason, x.is_cheap, x.advice)
            self.conflict(x.reason, x.loop or (), x.merge, x.advice)
        if isinstance(x, Boxed):
            raise Untypable(*x.obstacle._replace(where=self.b.where, behind=self.behind))
        if isinstance(x, Either):
            raise Split(x)
        return x

    def cell_of(self, x: Num) -> Value | None:
        """The memory of an array of no dimensions, if all its names can be made to read that."""
        if self.cells.is_late(x) and self.cells.of[x].site not in self.decisions.cells:
            self.decisions.cells.add(self.cells.of[x].site)
            raise Restart
        return self.cells.array_of(x)

    def contents(self, owner: Ref | Record) -> Any:
        if isinstance(owner, Gathered):
            self.refuse(
                f"{describe_one(owner)} from a long list is needed as a whole, not just its numbers"
            )
        if isinstance(owner, Handle):
            return self.heap.fields(owner)
        if isinstance(owner, Record):
            return self.force(owner.items[0])
        if owner.has_moved:
            raise Unsuitable(Structure.HEAP)
        if owner.appended_only:
            assert owner.path is not None
            self.decisions.read_lists.add(owner.path)
            raise Restart
        contents = self.state.get(owner) or self.inputs.initial(owner)
        if isinstance(contents, Either) and owner.cls.obj is dict and owner.path is None:
            self.make_table(owner.site)  # its keys depend on the path
        return self.force(contents)

    def make_table(self, site: Site) -> None:
        """Starts again with a hash table for the dict or set that is made there, if that may be."""
        if site not in self.decisions.tables and Structure.EMULATED in self.decisions.structures:
            self.decisions.tables.add(site)
            raise Restart

    def update(self, owner: Abstract, contents: Abstract) -> None:
        if isinstance(owner, Handle):
            return self.heap.update(owner, contents)
        if not isinstance(owner, Ref) or owner.frozen:
            self.refuse_change(owner)
        self.writes += 1
        self.changed.add(owner)
        self.state[owner] = contents

    def refuse_change(self, owner: Abstract) -> NoReturn:
        """Of a container that has lost its identity in a merge or in a list's buffers."""
        if isinstance(owner, Gathered):
            raise Unsuitable(Structure.GATHERED)
        self.heap.admit([owner])
        if isinstance(owner, Ref | Record) and owner.cls.obj in self.recorded:
            raise Unsuitable(Structure.RECORDS)
        self.unstable |= self.freezing  # once they are unrolled, each name has one object
        self.conflict("a container is changed while a name may or may not refer to it", advice="")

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

    def is_long(self, loop: OpenLoop) -> bool:
        """Whether unrolling it is out of the question."""
        span = self.span(loop)
        return span is None or abs(span) > MOST_UNROLLED or loop.site in self.decisions.rigid

    def unroll(self, loop: OpenLoop, purpose: str) -> NoReturn:
        is_long = loop.stop.const != FOREVER and abs(self.span(loop) or 0) > MOST_UNROLLED
        is_settled = self.decisions.loops.get(loop.site) == UNROLLED
        if is_long or is_settled or loop.site in self.decisions.rigid:
            self.refuse(f"{purpose} changes between iterations")
        self.decisions.loops[loop.site] = UNROLLED
        raise Unrolls(loop)

    def has_read_too_early(self, since: int) -> bool:
        """Whether a region has to be typed again, now that a list from outside it has an item."""
        return any(home.depth <= self.b.block.depth for home in self.late_lists[since:])

    def loops_within(self, block: Block | None) -> list[OpenLoop]:
        return [loop for loop in self.open_loops if loop.depth > (block.depth if block else 0)]
