"""Removes what nothing reads, including carried values, buffers and stacks."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from adcompiler._compiler.ir.nodes import FOREVER, WRITES, Block, Kind, Op, flows


def live_set(blocks: Iterable[Block], keep_writes: bool = False) -> set[Any]:
    """The values, operations and stacks on which results and effects depend."""
    needs: dict[Any, list[Any]] = defaultdict(list)
    pending: list[Any] = []

    def scan(block: Block, owner: Op | None) -> None:
        for op in block.ops:
            needs[op].append(owner)
            for out in op.outs:
                needs[out] += (op, *(() if op.kind is Kind.GROWABLE else out.shape))
            if op.blocks:
                needs[op] += op.args[:3]
                for source, target in flows(op):
                    needs[target].append(source)
                for inner in op.blocks:
                    scan(inner, op)
                if op.kind is Kind.LOOP:
                    needs[op].append(op.blocks[0].results[0])
                    for param, final in zip(op.blocks[0].params[1:], op.outs[1:], strict=True):
                        needs[param] += param.shape
                        needs[final].append(param)
                    if op.args[1].const == FOREVER:
                        pending.append(op)  # it may never end
                continue
            needs[op] += op.reads
            if op.kind in WRITES:
                needs[op.args[0].root].append(op)
                pending.extend([op] * keep_writes)
            elif op.kind is Kind.PUSH:
                needs[op.stack].append(op)
            elif op.kind is Kind.POP:
                needs[op].append(op.stack)
            elif op.has_effect:
                pending.append(op)

    for block in blocks:
        scan(block, None)
        pending += block.results
    live: set[Any] = set()
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs.get(item, ())
    return live


def drop_dead(*blocks: Block, keep_writes: bool = False) -> set[Any]:
    """Edits the blocks, which may read each other's values. Gives what is live.

    Until buffers are separated, a write may reach other arrays, so `keep_writes` is needed.
    """
    live = live_set(blocks, keep_writes)

    def sweep(block: Block) -> None:
        block.ops = [op for op in block.ops if op in live]
        block.known.clear()
        for op in block.ops:
            if op.kind is Kind.LOOP:
                (body,) = op.blocks
                keep = [True] + [param in live for param in body.params[1:]]
                op.args[2:] = _kept(op.args[2:], keep)
                body.params = _kept(body.params, keep)
            elif op.blocks:
                keep = [out in live for out in op.outs]
            else:
                continue
            op.outs = _kept(op.outs, keep)
            for inner in op.blocks:
                inner.results = _kept(inner.results, keep)
                sweep(inner)

    for block in blocks:
        sweep(block)
    return live


def _kept(items: list[Any], keep: list[bool]) -> list[Any]:
    return [item for item, wanted in zip(items, keep, strict=True) if wanted]
