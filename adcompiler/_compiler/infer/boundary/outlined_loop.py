"""Types one loop of a function that is otherwise on the tape."""

import copy
import functools
from typing import Any

import gast

from adcompiler._compiler.infer.calls.inlining import Typer
from adcompiler._compiler.infer.context import Kwargs
from adcompiler._compiler.infer.language import syntax
from adcompiler._compiler.infer.language.variables import RESULT
from adcompiler._compiler.infer.merging import RETURNED
from adcompiler._compiler.infer.values import UNBOUND, Abstract, Frame, Maybe, Variables, literal
from adcompiler._compiler.ir.nodes import FALSE, TRUE
from adcompiler._source import loops


def run_loop(cx: Typer, scope: Any, loop: loops.OutlinedLoop, given: Kwargs) -> Abstract:
    """Gives the variables that the loop leaves. `scope` holds the function's globals and cells."""
    node = syntax.converted(loop.node)
    if isinstance(node, gast.For) and not loop.evaluates_items:
        node = _over_given_items(node)
    frame = Frame(cx.b.block, None, scope, loop.where.function, loop.names | {loops.ITEMS})
    frame.class_name, frame.captured = loop.class_name, True
    cx.trip_counter = frame, loops.TRIPS
    with cx.entering(frame):
        for name, value in given.items():
            cx.write(name, value)
        cx.state[cx.trip_counter] = literal(0)
        cx.run([node])
        left = {name: cx.state.get((frame, name), UNBOUND) for name in (*loop.leaves, loops.TRIPS)}
        if (returned := cx.flag(RETURNED)) is not FALSE:
            result = cx.state[frame, RESULT]
            left[loops.RETURNED] = result if returned is TRUE else Maybe(result, returned, False)
    return Variables.of({name: value for name, value in left.items() if value is not UNBOUND})


@functools.cache
def _over_given_items(node: Any) -> Any:
    node = copy.copy(node)
    node.iter = gast.copy_location(gast.Name(loops.ITEMS, gast.Load(), None, None), node.iter)
    return node
