"""The log of what escapes have done, so that a call can start again without doing it twice.

Typed code is pure, so a run that fails is dropped and the call starts again: in other typed code,
or on the tape. Only escapes have effects. Each is logged with its inputs and its outcome, and where
the new run comes to the same fragment with the same inputs, it takes the outcome from the log.

Escapes that are given active values record their steps on the log's own tape. A new run takes those
steps over too, and links their inputs to its own values.
"""

import operator
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from adcompiler._containers import is_inexact
from adcompiler._doubts import doubt
from adcompiler._errors import Location
from adcompiler._source.fragments import Fragment
from adcompiler._tape.recording import Ref, Step, Tape
from adcompiler._tape.steps import protect, ref_of, tracked_copy
from adcompiler._tape.sweep import Sweep

Route = tuple[Any, ...]
_ROUNDING = 1e-6  # native code and the tape may differ by this much, relatively, and still agree


class Owned(NamedTuple):
    """In a result, an array to which nothing else refers."""

    array: np.ndarray


class Given(NamedTuple):
    """In a result, one of the inputs."""

    position: int


class Whole(NamedTuple):
    """In a result, a tuple that is nested too deeply to be taken apart."""

    parts: tuple[Any, ...]


class Entry:
    """One run of one fragment."""

    # What most entries lack is left to these defaults.
    error: BaseException | None = None
    given: Sequence[Any] | None = None  # the inputs as they were, unless it only showed them
    is_lenient = False  # numbers and text need not agree, as it gives nothing and names its object
    steps: Sequence[Step] = ()
    links: Sequence[tuple[Route, Ref]] = ()  # the active floats among the inputs
    written: Sequence[tuple[int, np.ndarray]] = ()  # inputs, with their new contents
    changed: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]] = ()  # others: before and after
    kept: Sequence[tuple[Route, np.ndarray]] = ()  # the inputs that it still refers to
    is_repeatable = False  # running it again does no harm

    def __init__(self, fragment: Fragment, result: Any = None) -> None:
        self.fragment, self.result = fragment, result

    @property
    def where(self) -> Location:
        code = self.fragment.code
        return Location(code.co_filename, self.fragment.cut.span.start[0], code.co_name)


class Log:
    """That of one call, over all of its runs."""

    def __init__(self) -> None:
        self.tape: Tape | None = None
        self.entries: list[Entry] = []  # of the present run
        self.pending: dict[Fragment, deque[Entry]] = {}  # of earlier ones, yet to be met again
        self.boxed: dict[int, Any] = {}  # the objects that stay in Python, by id
        self.managers: list[Any] = []  # context managers that escapes have entered and not left
        self.twins: list[tuple[np.ndarray, np.ndarray, Entry]] = []  # which must stay equal
        self.codes: dict[int, Any] = {}  # functions that are rewritten to consult the log
        self.fragments: list[Fragment] = []
        self.on_success: Callable[[], None] | None = None  # if the tape then gets through

    def rewind(self) -> None:
        """Before the call starts again."""
        queues: dict[Fragment, deque[Entry]] = defaultdict(deque)
        for entry in reversed(self.entries):
            for array, before, _ in entry.changed:
                _overwrite(array, before)
        for entry in (*self.entries, *(x for queue in self.pending.values() for x in queue)):
            if not entry.is_repeatable:
                queues[entry.fragment].append(entry)
        self.entries, self.pending, self.twins = [], dict(queues), []
        self.fragments, self.codes = list(queues), {}
        if self.tape and all(x.given is None for queue in queues.values() for x in queue):
            self.tape.close()  # nothing on it is needed
            self.tape = None
        if self.tape:
            self.tape.steps, self.tape.refusal = [], None

    def forget(self) -> None:
        """Has all but prints run again, since what they did cannot be relied on."""
        self.rewind()
        self.leave_managers()
        self.pending = {f: queue for f, queue in self.pending.items() if queue[0].given is None}

    def peek(self, fragment: Fragment, inputs: Sequence[Any]) -> Entry | None:
        if not (queue := self.pending.get(fragment)):
            return None
        entry = queue[0]
        if entry.given is None or self._agree(entry.given, inputs, entry.is_lenient):
            return entry
        return None

    def take(self, fragment: Fragment, inputs: Sequence[Any]) -> Entry | None:
        """The entry for this run of a fragment, if it has one, whose effects are now this run's."""
        if (entry := self.peek(fragment, inputs)) is None:
            return None
        self.pending[fragment].popleft()
        if not self.pending[fragment]:
            del self.pending[fragment]
        if entry.steps or entry.links:
            assert self.tape is not None
            for route, ref in entry.links:
                if (source := ref_of(self.tape, at(inputs, route))) is not None:
                    self.tape.steps.append(_link(source, ref))
            self.tape.steps += entry.steps
        for array, _, after in entry.changed:
            _overwrite(array, after)
        if entry.given is not None:  # an input that was a copy may since have been boxed
            pairs = zip(entry.given, inputs, strict=True)
            entry.given = tuple(new if id(new) in self.boxed else old for old, new in pairs)
        entry.changed = ()  # from now on only escapes read these arrays
        self.twins += [(array, at(inputs, route), entry) for route, array in entry.kept]
        return entry

    def _agree(self, old: Any, new: Any, is_lenient: bool) -> bool:
        if old is new:
            return True
        if type(old) in (tuple, list) and type(new) is type(old) and id(old) not in self.boxed:
            pairs = zip(old, new, strict=False)
            return len(old) == len(new) and all(self._agree(a, b, is_lenient) for a, b in pairs)
        if type(old) is dict and type(new) is dict and id(old) not in self.boxed:
            return self._agree([*old.items()], [*new.items()], is_lenient)
        if is_inexact(old) and is_inexact(new) and np.shape(old) == np.shape(new):
            scale = np.max(np.abs(old), initial=0.0, where=np.isfinite(old))
            return is_lenient or np.allclose(old, new, 0, _ROUNDING * scale + 1e-12, True)
        if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
            return np.array_equal(old, new)
        if id(old) in self.boxed and not isinstance(old, str | tuple | int):
            return False
        return (is_lenient and type(old) is str) or bool(old == new)

    @contextmanager
    def consulted(self) -> Iterator[None]:
        """While it lasts, code that runs on the tape skips what is pending."""
        before, current.log = current.log, self
        consulting.append(None)
        try:
            yield
        finally:
            current.log = before
            consulting.pop()

    def finish(self) -> None:
        """Once the call has succeeded."""
        for queue in self.pending.values():
            if queue[0].given is not None:
                reason = "this line ran before the call had to start again, and may have run twice"
                doubt(reason, "Later calls may avoid this.", queue[0].where)
        for array, twin, entry in self.twins:
            if not np.array_equal(array, twin, equal_nan=is_inexact(array)):
                reason = "this line kept a copy of an array, which was written afterwards"
                doubt(reason, "Later calls get this right.", entry.where)

    def close(self) -> None:
        """Lets go of the user's objects."""
        self.leave_managers()
        for held in self.entries, self.pending, self.boxed:
            held.clear()

    def leave_managers(self) -> None:
        """If the call ends in an exception that no `with` statement has seen."""
        while self.managers:
            manager = self.managers.pop()
            type(manager).__exit__(manager, *sys.exc_info())


class _Current(threading.local):
    log: Log | None = None


current = _Current()
consulting: list[None] = []  # empty while no thread consults a log, which is quick to test


def pending_log() -> Log | None:
    return log if consulting and (log := current.log) and log.pending else None


def at(inputs: Any, route: Route) -> Any:
    for key in route:
        inputs = inputs[key]
    return inputs


def restored(result: Any, inputs: Sequence[Any]) -> Any:
    """A logged result as Python gave it."""
    if type(result) is Owned:
        return tracked_copy(result.array)
    if type(result) is Whole:
        return result.parts
    if type(result) is Given:
        return inputs[result.position]
    if type(result) is tuple:
        parts = tuple(restored(part, inputs) for part in result)
        return result if all(map(operator.is_, parts, result)) else parts
    return result


def _overwrite(array: np.ndarray, contents: np.ndarray) -> None:
    protect(array)
    array[...] = contents


def _link(source: Ref, logged: Ref) -> Callable[[Sweep], None]:
    def back(sweep: Sweep) -> None:
        if (g := sweep.take(logged)) is not None:
            sweep.add(source, g)

    return back
