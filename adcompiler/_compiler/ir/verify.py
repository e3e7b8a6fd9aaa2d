"""A printer and a checker for the IR, for tests and for debugging passes."""

from adcompiler._compiler.ir.nodes import BOOL, I64, VIEWS, WRITES, Block, Kind, Op, Value, flows


def show(program: Block) -> str:
    names: dict[Value, str] = {}
    lines: list[str] = []

    def name(value: Value) -> str:
        if value.const is not None:
            return repr(value.const)
        return names.setdefault(value, f"{value.name}%{len(names)}")

    def typed(value: Value) -> str:
        dims = f"[{', '.join(map(name, value.shape))}]" if value.shape else ""
        return f"{name(value)}: {value.dtype}{dims}"

    def block_lines(block: Block, indent: str) -> None:
        lines.append(f"{indent}({', '.join(map(typed, block.params))}):")
        for op in block.ops:
            attr = "" if op.attr is None else f"<{getattr(op.attr, 'name', op.attr)}>"
            call = f"{op.kind}{attr}({', '.join(map(name, op.args))})"
            outs = ", ".join(map(typed, op.outs))
            lines.append(f"{indent}  {outs} = {call}" if outs else f"{indent}  {call}")
            for inner in op.blocks:
                block_lines(inner, indent + "    ")
        lines.append(f"{indent}  -> {', '.join(map(name, block.results))}")

    block_lines(program, "")
    return "\n".join(lines)


def verify(program: Block, *later: Block) -> None:
    """Raises AssertionError unless the program, with its buffers separated, is well formed.

    The `later` blocks may read its outermost values, as a backward pass does.
    """
    visible: set[Value] = set()
    for block in (program, *later):
        try:
            _check_block(block, visible)
        except AssertionError as error:
            raise AssertionError(f"{error} in\n{show(block)}") from None


_TAKES_BUFFER = VIEWS | WRITES | {Kind.LOAD, Kind.SNAPSHOT, Kind.FREEZE, Kind.LENGTH}


def _check_block(block: Block, visible: set[Value]) -> list[Value]:
    """Adds the block's values to `visible`, and gives them."""
    own = list(block.params)
    visible.update(own)
    for op in block.ops:
        reads = [x for x in op.reads if x not in op.outs] if op.kind is Kind.CALL else op.reads
        assert _are_defined(reads, visible), f"{op.kind} {op.attr} reads an undefined value"
        _check_types(op)
        for inner in op.blocks:
            visible.difference_update(_check_block(inner, visible))
        assert visible.isdisjoint(op.outs), "a value is defined twice"
        visible.update(op.outs)
        own += op.outs
    assert _are_defined(block.results, visible), "a result is not defined"
    return own


def _are_defined(values: list[Value], visible: set[Value]) -> bool:
    return all(value.const is not None or value in visible for value in values)


def _check_types(op: Op) -> None:
    kind, args = op.kind, op.args
    if kind in (Kind.IF, Kind.CHECK) or op.maps("where"):
        assert args[0].dtype == BOOL, f"a condition of {kind} is not a bool"
    if kind in (Kind.MAP, Kind.MATMUL):
        dtypes = {arg.dtype for arg in args[op.maps("where") :]}
        assert len(dtypes) == 1, f"{op.attr} mixes dtypes"
    if kind in (Kind.LOAD, Kind.STORE):
        index = args[1 : 1 + len(args[0].shape)]
        assert all(i.dtype == I64 and not i.shape for i in index), "a bad index"
    if kind in (Kind.STORE, Kind.ASSIGN):
        assert args[0].dtype == args[-1].dtype, f"{kind} mixes dtypes"
    if kind in WRITES:
        assert args[0].in_buffer, f"{kind} writes an immutable array"
    assert not any(a.in_buffer for a in args[kind in _TAKES_BUFFER :]), f"{kind} reads a buffer"
    for source, target in flows(op):
        same = (source.dtype, len(source.shape)) == (target.dtype, len(target.shape))
        assert same and not source.in_buffer, f"{kind} passes on the wrong type"
