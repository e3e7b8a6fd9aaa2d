"""The tape: a right gradient for any Python, with types looked up as the code runs.

Each function is rewritten to call the runtime that is put together here, which records the
operations on active values. To run other code as one step of a recording, use `is_active` or
`reaches_active`, `announce_write` before any write, `keep` for a saved array, and `record_step`.

These words have one meaning throughout the package:

active     depends on a differentiated argument
step       the backward half of one recorded operation
sweep      one backward pass over the steps
slot       the position of a value's cotangent in a sweep's table
root       the array that owns the memory of a view
place      where an array lies in its root's memory
shadow     the cotangent of a root, laid out as the root is, so that views share it
saved      kept for the backward pass; a saved array is copied just before it would be overwritten
external   an array that unrecorded code handed out, and may write to again
stand-in   what a function gets in place of a part of a differentiated argument
watched    a class whose special methods are recorded even when compiled code calls them
poisoned   has an unknown derivative, which is refused only if a nonzero cotangent reaches it
journal    a checkpoint's log of operations, from which saved arrays are computed again
trusted    code of a general library, which meets an active value only if it is given one
"""

from adcompiler._stand_ins import original
from adcompiler._tape.calls import files, logged, opaque, polynomials, services, thresholds  # noqa: F401
from adcompiler._tape.calls.dispatch import RUNTIME, direct, resolve
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.calls.watching import watched
from adcompiler._tape.checkpoints import call_checkpointed, in_segments
from adcompiler._tape.driver import Pullback, stop_gradient, transposed, vjp
from adcompiler._tape.language import access, introspection, iteration, keys, operators, syntax  # noqa: F401
from adcompiler._tape.recording import is_active, state
from adcompiler._tape.refusals import raise_if_refused
from adcompiler._tape.steps import announce_write, keep, record_step

__all__ = [
    "Pullback",
    "announce_write",
    "call_checkpointed",
    "stop_gradient",
    "direct",
    "is_active",
    "keep",
    "reaches_active",
    "record_step",
    "state",
    "transposed",
    "vjp",
]

vars(RUNTIME).update(operators.OPERATORS)
for _member in (
    *(access.get_item, access.assign_item, access.open_item, access.update, access.Target),
    *(access.get_attribute, access.open_attribute, access.getter),
    *(syntax.ChainOperand, syntax.mapping, syntax.is_in, syntax.not_in, syntax.match_subject),
    *(keys.table_key, keys.compared_key),
    *(syntax.class_option, syntax.class_decorator, iteration.pairs, iteration.context),
    *(iteration.iterate, iteration.unpack, iteration.unpack_each, iteration.unpack_for_each),
    *(thresholds.tested_operand, thresholds.tested_magnitude),
    *(thresholds.tested_truth, thresholds.tested_pair),
    *(logged.logged, logged.logged_items, logged.logged_context),
    *(opaque.shown, opaque.text, raise_if_refused, resolve, slice, in_segments, original, watched),
):
    setattr(RUNTIME, _member.__name__, _member)
