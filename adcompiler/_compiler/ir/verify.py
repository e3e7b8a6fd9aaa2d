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


def verify(program: Block) -> None:
    """Raises AssertionError unless the program, with its buffers separated, is well formed."""

    def expect(condition: bool, problem: str) -> None:
        if not condition:
            raise AssertionError(f"{problem} in\n{show(program)}")

    def check_types(op: Op) -> None:
        if op.kind in (Kind.IF, Kind.CHECK) or op.maps("where"):
            expect(op.args[0].dtype == BOOL, f"a condition of {op.kind} is not a bool")
        if op.kind in (Kind.MAP, Kind.MATMUL):
            operands = op.args[1:] if op.maps("where") else op.args
            expect(len({arg.dtype for arg in operands}) == 1, f"{op.attr} mixes dtypes")
        if op.kind in (Kind.LOAD, Kind.STORE):
            index = op.args[1 : 1 + len(op.args[0].shape)]
            expect(all(i.dtype == I64 and not i.shape for i in index), "a bad index")
        if op.kind in (Kind.STORE, Kind.ASSIGN):
            expect(op.args[0].dtype == op.args[-1].dtype, f"{op.kind} mixes dtypes")
        if op.kind in WRITES:
            expect(op.args[0].in_buffer, f"{op.kind} writes an immutable array")
        takes_buffer = op.kind in VIEWS | WRITES | {
            Kind.LOAD,
            Kind.SNAPSHOT,
            Kind.FREEZE,
            Kind.LENGTH,
        }
        expect(not any(a.in_buffer for a in op.args[takes_buffer:]), f"{op.kind} reads a buffer")
        for source, target in flows(op):
            same = (source.dtype, len(source.shape)) == (target.dtype, len(target.shape))
            expect(same and not source.in_buffer, f"{op.kind} passes on the wrong type")

    def check_block(block: Block, visible: set[Value]) -> None:
        visible = visible | set(block.params)
        for op in block.ops:
            known = all(v.const is not None or v in visible for v in op.reads)
            expect(known, f"{op.kind} {op.attr} reads a value that is not defined")
            check_types(op)
            for inner in op.blocks:
                check_block(inner, visible)
            expect(visible.isdisjoint(op.outs), "a value is defined twice")
            visible.update(op.outs)
        known = all(v.const is not None or v in visible for v in block.results)
        expect(known, "a result is not defined")

    check_block(program, set())
