"""Runs a call's forward pass once, for any number of backward passes."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from adcompiler import _suspicions as suspicions
from adcompiler._compiler.ir.failures import CheckFailed, LanesStalled, NanFound, StackFull
from adcompiler._compiler.modes import PULLBACK, VALUE, Care, Mode
from adcompiler._errors import Untypable
from adcompiler._jit.executables import Native
from adcompiler._jit.invocation import Invocation


class _Paused(NamedTuple):
    executable: Native
    state: Any  # owns the stacks
    inputs: list[Any]  # into which the stacks may point


class Pullbacks:
    """Where the program cannot pause, or a backward pass meets a NaN, both passes run again.

    The call's inputs must stay as they are.
    """

    def __init__(self, call: Invocation) -> None:
        self.call, self.mode = call, call.mode(PULLBACK)
        self._paused: _Paused | None = None
        self._tried: set[Mode] = set()
        self._is_paused_well = False  # and no backward pass has failed since

    def pausing_mode(self) -> Mode | None:
        variant, mode = self.call.variant, self.mode
        if variant.kind is not Native or mode in variant.at_poles or suspicions.current_trace():
            return None
        care = Care.WATCHFUL if mode in variant.needs_care else Care.NONE
        mode = mode._replace(pauses=True, care=care, checkpoints=mode in variant.over_budget)
        try:
            variant.executable(mode)
        except Untypable:
            return None
        return mode

    def forward(self) -> tuple[Any, ...]:
        """The program's results. A refusal of the backward pass comes before any effect."""
        if (results := self._pause()) is not None:
            return results
        self.call.variant.executable(self.mode)
        return self.call.run(self.call.mode(VALUE))

    def _pause(self) -> tuple[Any, ...] | None:
        call = self.call
        while (mode := self.pausing_mode()) and mode not in self._tried:
            self._tried.add(mode)
            executable = call.variant.executable(mode)
            assert isinstance(executable, Native)
            try:
                *results, state = call.execute(executable, call.inputs())
            except StackFull:
                call.variant.over_budget.add(self.mode)
            except (NanFound, LanesStalled):
                call.variant.needs_care.add(self.mode)
            else:
                self.adopt(executable, state)
                return tuple(results)
        return None

    def adopt(self, executable: Native, state: Any) -> None:
        """Goes on from a forward pass that has run on the call's present inputs."""
        self._paused, self._is_paused_well = _Paused(executable, state, self.call.inputs()), True

    def backward(self, seeds: Sequence[Any]) -> tuple[Any, ...]:
        """The gradients. Raises CheckFailed or Untypable."""
        if not suspicions.current_trace():
            if not self._is_paused_well:
                self._pause()  # in another mode, if the failure has shown a need for care
            if paused := self._paused:
                with contextlib.suppress(CheckFailed):
                    return self.call.execute(paused.executable.resume, [paused.state, *seeds])
                self._is_paused_well = False
        return self.call.run(self.mode, seeds)
