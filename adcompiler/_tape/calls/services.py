"""The tape's meaning of what rules ask of an engine."""

import functools
from typing import Any

from adcompiler._library import engine
from adcompiler._library.registry import Function
from adcompiler._tape import driver
from adcompiler._tape.calls import dispatch, opaque, solvers, sparse_patterns
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.checkpoints import call_checkpointed
from adcompiler._tape.recording import is_active, recording, state
from adcompiler._tape.refusals import refuse


def _vjp(function: Function, x: Any) -> tuple[Any, Function]:
    value, back = driver.vjp(function, (x,), {}, (0,))

    def unrecorded(cotangent: Any) -> Any:
        with recording(()):
            return back(cotangent)[0]

    unrecorded.recorded = functools.partial(_first, back)  # type: ignore[attr-defined]
    return value, unrecorded


def _first(back: Function, cotangent: Any) -> Any:
    return back(cotangent)[0]


_SERVICES: dict[Function, Function] = {
    engine.is_active: is_active,
    engine.reaches_active: reaches_active,
    engine.derivative_order: lambda: len(state.tapes),
    engine.stop_gradient: driver.stop_gradient,
    engine.call: dispatch.call,
    engine.vjp: _vjp,
    engine.gradient: solvers.gradient,
    engine.tangent: solvers.tangent,
    engine.switches: solvers.switches,
    engine.unrecorded: solvers.unrecorded,
    engine.run_solver: functools.partial(solvers.run_solver, False),
    engine.run_integrator: functools.partial(solvers.run_solver, True),
    engine.recomputed: lambda function, /, *args: call_checkpointed(function, args, {}),
    engine.poisoned: opaque.poisoned,
    engine.refusal: refuse,
    engine.note_zeros: sparse_patterns.note_zeros,
    engine.may_hold_kept_zeros: sparse_patterns.may_hold_kept_zeros,
}
engine.on_tape.update(_SERVICES)
for _service, _own in _SERVICES.items():
    dispatch.handles(_service)(_own)
