"""The loop that lists where a mask is true: how typing writes it, and how a pass knows it again."""

import functools

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import BOOL, I64, ONE, TRUE, ZERO, Kind, Op, Value


def flattened(b: Builder, array: Value) -> Value:
    return b.reshape(array, [functools.reduce(b.multiply, array.shape)])


def true_positions(b: Builder, mask: Value) -> Value:
    """As `np.flatnonzero`. Each position is written, and the true ones are kept: so no branch."""
    mask = b.copy(mask)
    count = b.reduce("add", b.cast(mask, I64), range(len(mask.shape)))
    count.low = ZERO
    flags, found = flattened(b, mask), b.broadcast(ZERO, [b.add(count, ONE)])
    with b.inside(b.child(is_loop=True)) as body:
        position, kept = (body.add_param(Value(I64)) for _ in range(2))
        b.write(found, [kept], position)
        body.results = [TRUE, b.add(kept, b.cast(b.load(flags, [position]), I64))]
    b.loop(ZERO, flags.shape[0], 1, TRUE, [ZERO], body)
    return b.copy(b.view(found, [1], [ZERO], [count]))


def listed_mask(loop: Op) -> tuple[Value, Value] | None:
    """The flat mask and the buffer, if this is the loop of `true_positions`.

    The user's own stores at a carried index are checked, so no loop of theirs looks like it.
    """
    (body,) = loop.blocks
    if [op.kind for op in body.ops] != [Kind.STORE, Kind.LOAD, Kind.MAP, Kind.MAP]:
        return None
    store, load, cast, add = body.ops
    if store.args[1:] != body.params[::-1] or load.args[1:] != body.params[:1]:
        return None
    counts = cast.maps("cast") and add.maps("add") and body.results == [TRUE, *add.outs]
    return (load.args[0], store.args[0]) if counts and load.args[0].dtype == BOOL else None
