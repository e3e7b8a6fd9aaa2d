"""What typed code calls for an escape, in its forward pass and in its backward pass."""

import dis
import inspect
import traceback
import warnings
from collections.abc import Sequence
from types import GeneratorType
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._compiler.infer.boundary.interface import Escape, Interface
from adcompiler._compiler.infer.boundary.observed import Observed, Plain
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.ir.failures import CheckFailed
from adcompiler._containers import is_inexact
from adcompiler._errors import ADError, PerformanceWarning, pass_on_interruption
from adcompiler._jit.escapes import copies, results, sharing
from adcompiler._jit.escapes.learning import Surprise
from adcompiler._jit.escapes.sites import BoundSite, Site
from adcompiler._jit.executables import Scope
from adcompiler._source.fragments import MISSING, Form
from adcompiler._source.origin import is_trusted
from adcompiler._tape import recording
from adcompiler._tape.calls.dispatch import call, transformed
from adcompiler._tape.calls.logged import adopt
from adcompiler._tape.recording import Ref, Tape, fresh
from adcompiler._tape.replay import Entry, Log, at
from adcompiler._tape.steps import copy_saved, tracked_copy
from adcompiler._tape.sweep import Sweep

_FEW = 8  # an escape that is recorded no more often than this costs too little to warn of
_MANY = 2000  # escapes in one run, beyond which it is worth starting again on the tape


class _Gradients:
    """Where one run of an escape lies on the log's tape."""

    __slots__ = "first", "last", "sources", "floats", "arrays"

    def __init__(self, first: int) -> None:
        self.first = self.last = first
        self.sources: list[tuple[Ref | None, Any]] = []  # each varied operand, and its zero
        self.floats: Sequence[Ref | None] = ()
        self.arrays: Sequence[Ref | None] = ()


def _is_new_and_cleans_up(generator: Any) -> bool:
    """Of a result, which for a statement is a tuple with the variables that it leaves."""
    if type(generator) is tuple:
        return any(map(_is_new_and_cleans_up, generator))
    if type(generator) is not GeneratorType:
        return False
    code = generator.gi_code
    if is_trusted(code.co_filename) or inspect.getgeneratorstate(generator) != inspect.GEN_CREATED:
        return False
    return any(step.opname == "PUSH_EXC_INFO" for step in dis.get_instructions(code))


def is_own_fault(error: BaseException) -> bool:
    """Whether it came from the running of an escape, and not from the code that was run."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith((__package__, Log.__module__))


def _gives(escape: Escape, observed: Observed) -> Surprise:
    def teach(lessons: Lessons) -> None:
        lessons.results[escape.spot] = observed
        if not results.mentions_inputs(observed):
            lessons.results.setdefault(escape.local_spot, observed)

    return Surprise(teach)


class DryRun(CheckFailed):
    """An escape is reached in a run that must have no effects."""


class Escapes:
    """Those of one call of one variant. A second run gets the outputs of the first."""

    def __init__(
        self, interface: Interface, sites: dict[int, Site], scope: Scope, log: Log, is_native: bool
    ) -> None:
        self.log, self.is_native, self.is_dry = log, is_native, False
        for number, name in enumerate(interface.boxed, 1):
            log.boxed[-number] = scope[name]
        scope.update(escapes=self, boxed=log.boxed, MISSING=MISSING)
        for number in interface.escapes.keys() - sites.keys():
            sites[number] = Site(interface.escapes[number], scope)
        self.sites = {number: BoundSite(site, scope) for number, site in sites.items()}
        self.watched: list[Any] = []  # arrays that typed code reads, with labels and contents
        if interface.sharing:
            log.boxed.update((id(scope[name]), scope[name]) for name in interface.sharing.exposed)
            open_sites = [site for site in self.sites.values() if not site.escape.is_closed]
            may_write = not all(site.escape.is_output for site in open_sites)
            functions = [site.function for site in open_sites]
            shared = sharing.shared_arrays(interface.sharing, scope, functions, may_write)
            self.watched = [(array, label, array.copy()) for array, label in shared]
        # What an escape makes may meet active values later, if any escape may be given them.
        escapes = interface.escapes.values()
        self.records_all = any(x.varied or x.result is None for x in escapes)
        self.suits_the_tape = interface.suits_the_tape and is_native
        self.outputs: list[Any] = []  # by position, in the order in which they ran
        self.details: dict[int, tuple[BoundSite, Entry, list[Any]]] = {}  # of those with arrays
        self.gradients: dict[int, _Gradients] = {}
        self.begin()

    @property
    def has_gradients(self) -> bool:
        return any(site.escape.varied for site in self.sites.values())

    def begin(self) -> None:
        """Before each run."""
        self.position, self.undone = 0, 0
        self.sweep: Sweep | None = None

    # The forward pass

    def run(self, number: int, *slots: Any) -> Any:
        position, self.position = self.position, self.position + 1
        if position < len(self.outputs):
            return self.outputs[position]
        site, log = self.sites[number], self.log
        escape = site.escape
        if self.is_dry:
            if escape.is_output:
                return None
            raise DryRun
        if not self.is_native:
            slots = tuple(x.copy() if type(x) is np.ndarray else x for x in slots)
        is_open = not (escape.is_closed or escape.is_output)
        if escape.varied or log.pending or (is_open and (self.records_all or log.tape)):
            outputs = self._run_recorded(site, position, slots)
        else:
            inputs = site.build(*slots)
            outputs = self._outputs(site, position, self._execute(site, inputs, None), inputs)
        self.outputs.append(outputs)
        return outputs

    def _run_recorded(self, site: BoundSite, position: int, slots: tuple[Any, ...]) -> Any:
        if self.suits_the_tape and position > _MANY:
            raise Surprise.hopeless(site.escape.obstacle)
        log, state = self.log, recording.state
        tape = log.tape = log.tape or Tape()
        gradients = _Gradients(len(tape.steps))
        # This is `recording`, without the cost of a context manager.
        state.tapes, state.only = (tape,), tape
        try:
            inputs = self._activated(site, slots, tape, gradients)
            if log.pending:
                with log.consulted():
                    entry = self._adopted(site, inputs) or self._execute(site, inputs, tape)
            else:
                entry = self._execute(site, inputs, tape)
            outputs = self._outputs(site, position, entry, inputs, gradients)
        finally:
            state.tapes, state.only = (), None
        gradients.last, self.gradients[position] = len(tape.steps), gradients
        site.count += bool(site.escape.varied)
        return outputs

    def _activated(
        self, site: BoundSite, slots: tuple[Any, ...], tape: Tape, gradients: _Gradients
    ) -> tuple[Any, ...]:
        """The inputs, with the varied operands active."""
        if site.site.direct is None:
            values, places = list(slots), site.escape.varied
        else:
            values, places = list(site.build(*slots)), site.site.direct  # type: ignore[assignment]
        for k in places:
            if type(values[k]) is np.ndarray:
                ref = tape.activate_array(values[k]) if values[k].size else None
                gradients.sources.append(
                    (ref, np.broadcast_to(values[k].dtype.type(0), values[k].shape))
                )
            else:
                values[k] = values[k] if self.is_native else fresh(values[k])
                gradients.sources.append((tape.activate(values[k]), 0.0))
        return transformed(site.build)(*values) if site.site.direct is None else tuple(values)

    def _adopted(self, site: BoundSite, inputs: tuple[Any, ...]) -> Entry | None:
        if entry := self.log.take(site.fragment, inputs):
            adopt(entry, inputs)
            self.log.entries.append(entry)
            self._expect_no_error(site, entry)
        return entry

    def _execute(self, site: BoundSite, inputs: tuple[Any, ...], tape: Tape | None) -> Entry:
        escape, log, entry = site.escape, self.log, Entry(site.fragment)
        watcher = None
        if escape.is_output:
            tape = tape if log.pending else None
        else:
            entry.given, entry.is_lenient = inputs, not (escape.is_used or escape.is_closed)
            if escape.has_copies:
                entry.given = copies.snapshot(inputs, log.boxed)
                watcher = copies.Copies(inputs, log.boxed, tape)
        if tape:
            first, entry.links = len(tape.steps), self._links(site, inputs, tape)
        held = [None]
        try:
            held[0] = site.call(inputs, tape is not None, bool(log.pending))
            if tape and tape.refusal:
                raise tape.refusal
        except ADError:
            # Typed code may take for active what is not, so the tape has the last word.
            raise Surprise.hopeless(escape.obstacle) from None
        except Exception as error:
            pass_on_interruption(error)
            entry.error = error
        log.entries.append(entry)
        if doubts.pending.unplaced and escape.where:
            doubts.place([escape.where])
        if escape.is_used:
            if type(held[0]) is not site.site.usual:
                results.note_arrays(held, 0, inputs if watcher else ())
            entry.result = held[0]
            if escape.is_closed and not escape.obstacle.is_effect:
                entry.is_repeatable = results.is_value(entry.result)
        held.clear()
        if _is_new_and_cleans_up(entry.result):
            entry.is_repeatable = True  # the log would keep it alive after the user has dropped it
            raise Surprise.hopeless(escape.obstacle)
        try:
            if watcher or self.watched:
                self._note_writes(site, entry, inputs, watcher)
        finally:
            if tape:
                entry.steps = tape.steps[first:]
        if escape.cut.form >= Form.ENTER and entry.error is None:
            (log.managers.append if escape.cut.form is Form.ENTER else log.managers.remove)(*inputs)
        self._expect_no_error(site, entry)
        return entry

    def _links(self, site: BoundSite, inputs: tuple[Any, ...], tape: Tape) -> list[Any]:
        if site.site.direct is not None:
            found = [((k,), inputs[k]) for k in site.site.direct]
        else:
            found = [pair for pair in copies.parts(inputs, self.log.boxed) if is_inexact(pair[1])]
        return [(route, ref) for route, x in found if (ref := tape.ref(x)) is not None]

    def _expect_no_error(self, site: BoundSite, entry: Entry) -> None:
        if entry.error is not None:
            failure = CheckFailed(f"{type(entry.error).__name__} is raised")
            failure.where, failure.spots = site.escape.where, site.escape.handler
            raise failure

    def _note_writes(
        self, site: BoundSite, entry: Entry, inputs: tuple[Any, ...], watcher: copies.Copies | None
    ) -> None:
        """Raises Surprise if the escape has changed or kept more than typed code allows for."""
        escape, log = site.escape, self.log
        labels = set()
        if not (escape.is_closed or escape.is_output):
            stale = [x for x in self.watched if x[0].tobytes() != x[2].tobytes()]
            entry.changed = [(array, before, array.copy()) for array, _, before in stale]
            labels = {label for _, label, _ in stale}
        changed, kept = (watcher.changed(), watcher.kept()) if watcher else ([], [])
        kept = [route for route in kept if len(route) > 1 or route[0] not in escape.temporaries]
        arrays = [r[0] for r in changed if len(r) == 1 and type(inputs[r[0]]) is np.ndarray]
        others = [r for r in changed if r[0] not in arrays and r[0] not in escape.temporaries]
        entry.written = [(k, tracked_copy(inputs[k])) for k in arrays]
        entry.kept = [(r, at(inputs, r)) for r in kept if type(at(inputs, r)) is np.ndarray]
        log.twins += [(array, array.copy(), entry) for _, array in entry.kept]
        is_hopeless = any(type(at(inputs, route)) is np.ndarray for route in others)
        # Typed code may hold an array of no dimensions as a number, which cannot be shared.
        is_hopeless |= any(getattr(at(inputs, r), "ndim", None) == 0 for r in changed + kept)
        must_keep = bool(others or kept) and not escape.keeps
        entry.is_repeatable |= escape.is_closed and (must_keep or is_hopeless)

        def teach(lessons: Lessons) -> None:
            lessons.boxed.update(labels)
            lessons.writes[escape.spot] = escape.writes.union(arrays)
            lessons.keeping.update([escape.spot] * must_keep)
            lessons.hopeless = escape.obstacle if is_hopeless else None

        if labels or must_keep or is_hopeless or not escape.writes.issuperset(arrays):
            raise Surprise(teach)

    def _outputs(
        self,
        site: BoundSite,
        position: int,
        entry: Entry,
        inputs: tuple[Any, ...],
        gradients: _Gradients | None = None,
    ) -> Any:
        escape, result, tape = site.escape, entry.result, self.log.tape
        if escape.is_output:
            return None
        if not escape.writes:
            if site.site.gives_nothing and result is None:
                return position
            if type(result) is site.site.usual and (type(result) is not int or abs(result) < 2**63):
                if gradients and tape and isinstance(result, float | complex | np.inexact):
                    gradients.floats = [tape.ref(result)]
                return position, result
        flat = results.Flattened(self.log.boxed)
        try:
            if escape.result is None:
                raise results.Unexpected
            flat.add(escape.result, result)
        except results.Unexpected:
            known = escape.result or ((Plain.MISSING,) * (escape.cut.form is Form.NEXT))
            raise _gives(escape, results.widened(known, result)) from None
        flat.arrays += [tracked_copy(inputs[k]) for k in sorted(escape.writes)]
        if flat.arrays:
            self.details[position] = site, entry, flat.arrays
        if gradients and tape:
            floats = [x for x in flat.arrays if x.dtype.kind in "fc"]
            gradients.floats = list(map(tape.ref, flat.floats))
            gradients.arrays = list(map(tape.ref, floats))
        return (position, *flat.scalars) if flat.scalars else position

    def arrays(self, position: int, *lengths: int) -> tuple[Any, ...]:
        """The arrays in a result, which typed code expects to have these lengths, end to end."""
        (site, entry, arrays), found, start = self.details[position], [], 0
        for x in arrays:
            shape = tuple(lengths[start : (start := start + x.ndim)])
            if type(x) is results.Absent:
                found.append(np.zeros(shape, x.dtype))
            elif x.shape != shape:
                known = site.escape.result or ()
                observed = results.widened(known, entry.result)
                is_same = observed == known  # then the length was wrongly taken for another's
                raise _gives(site.escape, results.without_lengths(known) if is_same else observed)
            else:
                found.append(x if self.is_native else x.copy())
        return position, *found

    # The backward pass

    def _undo_to(self, step: int) -> Sweep:
        """Runs the tape's steps backward, until only this many are left."""
        tape = self.log.tape
        assert tape is not None
        if self.sweep is None:
            self.sweep, self.undone = Sweep(tape, call, False), len(tape.steps)
        if step < self.undone:
            self.sweep.run(tape.steps[step : self.undone])
            self.undone = step
        return self.sweep

    def _seed(self, last: int, refs: Sequence[Ref | None], cotangents: Sequence[Any]) -> None:
        sweep = self._undo_to(last)
        for ref, g in zip(refs, cotangents, strict=False):
            if ref is not None:
                sweep.add(ref, g.copy() if type(g) is np.ndarray else g)

    def back_arrays(self, position: int, *cotangents: Any) -> None:
        if gradients := self.gradients.get(position):
            self._seed(gradients.last, gradients.arrays, cotangents)

    def back(self, position: int, *cotangents: Any) -> Any:
        if (gradients := self.gradients.get(position)) is None:
            return None
        self._seed(gradients.last, gradients.floats, cotangents)
        sweep, found = self._undo_to(gradients.first), []
        for ref, zero in gradients.sources:
            if isinstance(ref, int):
                found.append(sweep.cotangents[ref] or zero)
            else:
                found.append(np.array(zero) if ref is None else sweep.read(ref))
        return found[0] if len(found) == 1 else tuple(found) or None

    # The end of the call

    def verify(self) -> None:
        """After a run, and before its results are used."""
        log = self.log
        for array, twin, entry in log.twins:
            if array.tobytes() != twin.tobytes():
                obstacle = self._site_of(entry).escape.obstacle
                log.forget()
                raise Surprise.hopeless(obstacle)
        log.twins = []
        if log.tape and log.tape.may_move:
            raise CheckFailed("only the tape can tell whether to give a GradientWarning")

    def _site_of(self, entry: Entry) -> BoundSite:
        return next(site for site in self.sites.values() if site.fragment is entry.fragment)

    def keep(self) -> None:
        """For a backward pass that comes after the caller's arrays may have changed."""
        if tape := self.log.tape:
            with recording.recording((tape,)):
                for readers in list(tape.saved_views.values()):
                    copy_saved(readers)

    def finish(self) -> None:
        frequent = [site for site in self.sites.values() if site.count > _FEW]
        # Lines that only use what another line has made share one warning with it.
        named = {x.escape.where for x in frequent if x.escape.obstacle.cause is None}
        for site in frequent:
            obstacle, where = site.escape.obstacle, site.escape.where
            if where and not (obstacle.is_cheap or site.site.has_warned):
                site.site.has_warned = True
                if obstacle.cause not in named - {None}:
                    named.add(obstacle.cause)
                    why = f"{obstacle.reason}. {obstacle.advice}".rstrip()
                    message = f"this line runs in Python in each iteration, because {why}"
                    warnings.warn_explicit(message, PerformanceWarning, *where[:2])
