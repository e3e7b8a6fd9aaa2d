"""The one list of passes, from a call to the program that a backend is given.

Running, `explain`, `dump` and the tests all come through here. A pass takes a program and gives
one, and may use up the one that it took.
"""

import copy
import math
import time
from collections.abc import Callable, Iterable
from functools import partial

from adcompiler._compiler.autodiff import derivatives
from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.autodiff.measured_tangents import mark_measured_tangents
from adcompiler._compiler.autodiff.nested import expanded, expect_no_rule
from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.thresholds import drop_inactive_thresholds
from adcompiler._compiler.autodiff.whole_powers import mark_whole_powers
from adcompiler._compiler.backends.llvm import settings
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.context import Decisions, Structure, Unsuitable
from adcompiler._compiler.infer.entry import Typed, specialize
from adcompiler._compiler.infer.lessons import Lessons
from adcompiler._compiler.ir.labels import label_values
from adcompiler._compiler.ir.nodes import Block
from adcompiler._compiler.ir.verify import verify
from adcompiler._compiler.modes import PULLBACK, SMALL_LENGTH, VALUE, Care, Mode
from adcompiler._compiler.passes.batching import batch_outer_products
from adcompiler._compiler.passes.branches import flatten_branches, sink_into_branches
from adcompiler._compiler.passes.buffers import separate_buffers
from adcompiler._compiler.passes.choices import index_before_choosing
from adcompiler._compiler.passes.complex_numbers.splitting import interleaved_places, split_complex
from adcompiler._compiler.passes.comprehensions import size_lists
from adcompiler._compiler.passes.contractions import contract_products
from adcompiler._compiler.passes.copy_elision import read_originals
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.dead_stores import drop_pointless_writes
from adcompiler._compiler.passes.gathered_sums import fuse_gathered_sums
from adcompiler._compiler.passes.hoisting import hoist_invariants
from adcompiler._compiler.passes.indexed_stacks import index_stacks
from adcompiler._compiler.passes.kernels import inline_kernels
from adcompiler._compiler.passes.layouts import reorder_axes
from adcompiler._compiler.passes.loop_jamming import jam
from adcompiler._compiler.passes.loop_products import hoist_products
from adcompiler._compiler.passes.masks import select_under_masks
from adcompiler._compiler.passes.partial_sums import split_sums
from adcompiler._compiler.passes.products import shrink_products
from adcompiler._compiler.passes.read_only_loops import snapshot_before_loops
from adcompiler._compiler.passes.row_blocks import run_rows_in_blocks
from adcompiler._compiler.passes.scalarisation import spell_out_small_arrays
from adcompiler._compiler.passes.segments import checkpoint_loops
from adcompiler._compiler.passes.shadows import gather_additions
from adcompiler._compiler.passes.short_axes import spell_out_short_axes
from adcompiler._compiler.passes.simplify import simplified
from adcompiler._compiler.passes.squared_sizes import smooth_squared_sizes
from adcompiler._compiler.passes.tiles import tile_chains
from adcompiler._compiler.passes.wavefronts import skew_recurrences
from adcompiler._compiler.passes.whole_writes import forward_whole_writes

Pass = Callable[[Block], Block]
_ANY = ~Structure(0)

verifies = False  # the tests set this, to check the program after every pass


def type_call(
    request: Request,
    native: bool,
    small: int = SMALL_LENGTH,
    lessons: Lessons | None = None,
    assumes_objects: bool = False,
    keeps_calls: bool = False,
    seconds: float = math.inf,
) -> Typed:
    """Lengths up to `small` become constants. Traps and escapes need `lessons` to learn from."""
    deadline = time.thread_time() + seconds

    def attempt(for_machine_code: bool, structures: Structure = _ANY, steps: int = 0) -> Typed:
        decisions = Decisions(small, copy.deepcopy(lessons or Lessons()), for_machine_code)
        decisions.traps, decisions.assumes_objects = lessons is not None, assumes_objects
        decisions.escapes = decisions.traps and not request.is_step
        decisions.structures, decisions.keeps_calls = structures, keeps_calls
        decisions.steps, decisions.deadline = steps, deadline
        clean_up = partial(_run, [_separated, _without_dead_code, snapshot_before_loops])
        try:
            typed = specialize(request, decisions, clean_up)
        except Unsuitable as unsuitable:
            return attempt(for_machine_code, structures & ~unsuitable.structures, decisions.steps)
        typed.lessons, typed.machinery = decisions.lessons, decisions.machinery
        return typed

    typed = attempt(native)
    if typed.failure and not native:
        return attempt(True)  # short loops are unrolled, which can also settle their types
    return typed


def derive(program: Block, mode: Mode, native: bool, checks_for_nan: bool = True) -> Block:
    """One program that computes the derivative, for the LLVM backend or the Python one."""
    first = 0 if mode.kind == PULLBACK else len(program.results)  # the first derivative's place
    passes: list[Pass] = [partial(drop_inactive_thresholds, wrt=mode.wrt)]
    passes.append(partial(mark_measured_tangents, wrt=mode.wrt))
    if native and not mode.care:
        passes += size_lists, select_under_masks, forward_whole_writes, index_before_choosing
        passes += fuse_gathered_sums, flatten_branches, spell_out_short_axes, contract_products
        passes += hoist_invariants, reorder_axes, skew_recurrences
        passes.append(partial(hoist_products, is_for_values=mode.kind == VALUE))
        passes.append(partial(mark_whole_powers, wrt=mode.wrt))
        if mode.kind != VALUE:
            passes.append(partial(_sunk_into_branches, mode=mode))
    elif native and mode.care is Care.WATCHFUL:  # which sees a mask only in a `where`
        passes += select_under_masks, forward_whole_writes
    if mode.directions or mode.care is Care.PATTERN:
        expect_no_rule(program)
    if mode.kind != VALUE:
        passes += [smooth_squared_sizes] if mode.directions else []
        passes += [checkpoint_loops] if mode.checkpoints else []
        passes.append(partial(derivatives.with_gradient, mode=mode, rewinds=native))
    passes.append(partial(expanded, products=Products(mode.care).inner))
    if mode.directions:
        passes.append(partial(derivatives.with_tangents, mode=mode, first=first))
    if checks_for_nan and mode.care < Care.FULL:
        passes.append(partial(derivatives.with_nan_check, first=-1 if mode.gathers else first))
    if not mode.has_values:
        passes.append(partial(derivatives.without_values, mode=mode))
    if mode.gathers:
        passes.append(derivatives.gathered)
    program = _run([*passes, _without_dead_code], program)
    return for_machine_code(program) if native else program


def derive_in_halves(program: Block, mode: Mode) -> tuple[Block, Block]:
    """The forward and the backward pass as people read them, before any work for machine code."""
    mark_measured_tangents(program, mode.wrt)
    label_values(program)
    forward, backward = derivatives.in_halves(drop_inactive_thresholds(program, mode.wrt), mode)
    if verifies:
        verify(forward, backward)
    return forward, backward


def for_machine_code(program: Block) -> Block:
    from adcompiler._compiler.backends.llvm.lanes.plans import choose_loops  # which loads LLVM

    interleaved = interleaved_places(program)
    passes: list[Pass] = [
        inline_kernels,
        split_complex,
        simplified,
        shrink_products,
        jam,
        run_rows_in_blocks,
        gather_additions,
        read_originals,
        tile_chains,
        batch_outer_products,
        partial(spell_out_small_arrays, choose=choose_loops),
        partial(index_stacks, budget=settings.memory_budget.value),
        split_sums,
        drop_pointless_writes,
    ]
    program = _run(passes, program)
    program.interleaved = interleaved
    return program


def _run(passes: Iterable[Pass], program: Block) -> Block:
    for each in passes:
        program = each(program)
        if verifies:
            verify(program)
    return program


def _separated(program: Block) -> Block:
    drop_dead(program, keep_writes=True)
    return separate_buffers(program)


def _without_dead_code(program: Block) -> Block:
    drop_dead(program)
    return program


def _sunk_into_branches(program: Block, mode: Mode) -> Block:
    inputs = [program.params[k] for k in mode.wrt]
    outputs = [program.results[k] for k in mode.outputs]
    sink_into_branches(program, active_set(program, inputs, outputs))
    return program
