"""Calls to the C library, one lane at a time."""

from adcompiler._compiler.backends.llvm.maths.builder import Kernel, Type, Value


def libm(name: str) -> Kernel:
    """The kernel that calls the C function whose double version is `name`."""

    def kernel(*arguments: Value) -> Value:
        body, type = arguments[0].body, arguments[0].type
        if type.lanes == 1:
            return _call(name, arguments)
        # A loop, so that compile time does not grow with the number of lanes.
        before, loop = body.block, f"lanes{len(body.lines)}"
        body.lines.append(f"  br label %{loop}")
        body.start(loop)
        lane = body.emit(Type(False, 32, 1), f"phi i32 [0, %{before}], [%{loop}.next, %{loop}]")
        partial = body.emit(type, f"phi {type} [poison, %{before}], [%{loop}.result, %{loop}]")
        scalar = Type(True, type.bits, 1)
        elements = tuple(body.emit(scalar, f"extractelement {x}, {lane}") for x in arguments)
        element = _call(name, elements)
        body.lines += [
            f"  %{loop}.result = insertelement {partial}, {element}, {lane}",
            f"  %{loop}.next = add {lane}, 1",
            f"  %{loop}.more = icmp ult i32 %{loop}.next, {type.lanes}",
            f"  br i1 %{loop}.more, label %{loop}, label %{loop}.done",
        ]
        body.start(f"{loop}.done")
        return Value(body, type, f"%{loop}.result")

    return kernel


def _call(name: str, arguments: tuple[Value, ...]) -> Value:
    body, type = arguments[0].body, arguments[0].type
    if type.bits == 32 and name in ("lgamma", "tgamma"):  # the float versions lose several bits
        return _call(name, (arguments[0].to_width(64),)).to_width(32)
    symbol = name + ("f" if type.bits == 32 else "")
    parameters, operands = [str(type)] * len(arguments), [str(x) for x in arguments]
    if name == "lgamma":  # the plain version writes the sign to a global
        symbol += "_r"
        body.lines.insert(0, "  %sign = alloca i32")
        parameters.append("ptr")
        operands.append("ptr %sign")
    body.definitions.setdefault(symbol, f"declare {type} @{symbol}({', '.join(parameters)})")
    # Without nobuiltin, LLVM rewrites some calls into others that round differently.
    return body.emit(type, f"call {type} @{symbol}({', '.join(operands)}) nobuiltin")
