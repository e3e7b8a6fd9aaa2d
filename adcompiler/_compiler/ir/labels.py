"""Makes up names for the values that the user has not named, from how they are computed."""

import re

from adcompiler._compiler.ir.nodes import AT, BOOL, Block, Kind, Label, Op, Value

_LONGEST, _LONGEST_PART = 24, 12
# For each function: the word between its two operands, and the noun for when they are too long.
BINARY = {
    "add": ("_plus_", "total"),
    "subtract": ("_minus_", "difference"),
    "multiply": ("_", "product"),
    "mulz": ("_", "product"),
    "divide": ("_over_", "ratio"),
    "power": ("_to_", "power"),
    "greater": ("_above_", "is_above"),
    "greater_equal": ("_at_least_", "is_above"),
    "less": ("_below_", "is_below"),
    "less_equal": ("_at_most_", "is_below"),
    "equal": ("_equals_", "is_equal"),
    "not_equal": ("_is_not_", "differs"),
    "bitwise_and": ("_and_", "both"),
    "bitwise_or": ("_or_", "either"),
}
_UNARY = {"negative": "minus", "absolute": "abs", "invert": "not", "norm_root": "norm"}
_REDUCTIONS = {"add": ("sum", "total"), "maximum": ("max", "highest"), "minimum": ("min", "lowest")}
_NOUNS = {noun for _, noun in BINARY.values()} | {"term", "filled", "chosen", "value", "array"}
_FACTORS = {0.5: "half", 2.0: "twice"}
_SAME = Kind.BUFFER, Kind.SNAPSHOT, Kind.FREEZE


def label_values(block: Block, results_too: bool = False) -> None:
    """Integer scalars stay nameless. A result's label would become that of its cotangent."""
    for op in block.walk():
        if op.kind is Kind.LOOP:
            (body,) = op.blocks
            for param, result, final in zip(body.params, body.results, op.outs, strict=True):
                if _lacks_name(param) and param is not body.params[0]:
                    noun = "total" if result.made_by("add") else "state"
                    param.name = final.name = final.name or Label(noun)
        for out in op.outs:
            if _lacks_name(out) and (results_too or out not in block.results):
                out.name = Label(describe(op, out))


def _lacks_name(value: Value) -> bool:
    return not value.name and (bool(value.shape) or value.dtype.kind not in "iu")


def describe(op: Op, out: Value) -> str:
    first = _word(op.args[0]) if op.args else ""
    match op.kind:
        case Kind.MAP:
            return _of_map(op)
        case Kind.MATMUL:
            return joined(first, "_", _word(op.args[1])) or "product"
        case Kind.REDUCE if out.dtype == BOOL:
            return "all_hold" if op.reduction.function == "minimum" else "any_holds"
        case Kind.REDUCE:
            stem, noun = _REDUCTIONS[op.reduction.function]
            return joined(stem, "_", first) or noun
        case Kind.TRANSPOSE:
            return joined(first, "_", "T") or "transposed"
        case Kind.LOAD:
            index = "".join(_word(k) or "i" for k in op.args[1:])
            return joined(first, "_", index) or "element"
        case Kind.VIEW if AT in op.subscripts:
            return joined(first, "_", _word(op.args[1]) or "i") or "row"
        case Kind.VIEW if len(op.args) > 1:
            return joined(first, "_", "part") or "part"
        case Kind.VIEW | Kind.RESHAPE:
            return first or "reshaped"
        case Kind.CALL:
            stem = getattr(op.attr, "label", "") or (
                "drawn" if op.callback.effect == "draw" else ""
            )
            if not stem or stem == "getitem":
                return (joined(first, "_", "picked") or "picked") if stem else "result"
            both = joined(first, "_", _word(op.args[1])) if len(op.args) == 2 else ""
            return joined(stem, "_", both) or joined(stem, "_", first) or stem
        case Kind.GROWABLE:
            return "items"
        case Kind.IF:
            return "holds" if out.dtype == BOOL else "chosen"
    return first if op.kind in _SAME and first[:1].isalpha() else "array" if out.shape else "value"


def _of_map(op: Op) -> str:
    name, first, last = str(op.function), _word(op.args[0]), _word(op.args[-1])
    if name == "cast" and op.args[0].type_name == "i64":
        return "count"
    if name in ("cast", "copy", "stop_gradient", "broadcast"):
        return first if first[:1].isalpha() else "filled" if op.outs[0].shape else "value"
    if name == "where":
        return "chosen"
    if name == "square":
        return joined(first, "_", "squared") or "squared"
    if name not in BINARY:
        stem = _UNARY.get(name, re.sub(r"\W+", "_", getattr(op.inner_loop, "name", name)))
        return joined(stem, "_", first if first[:1].isalpha() else last) or f"{stem}_value"
    between, noun = BINARY[name]
    if op.is_adjoint and op.outs[0].is_float:
        return "term"
    if op.args[0] is op.args[1] and noun == "product":
        return joined(first, "_", "squared") or "squared"
    constant = next((arg.const for arg in op.args if arg.const is not None), None)
    other = last if op.args[0].const is not None else first
    if constant is not None and noun == "product":
        return joined(_FACTORS.get(constant, "scaled"), "_", other) or "scaled"
    if name == "divide" and op.args[0].const is not None:
        return joined("inverse", "_", other) or "inverse"
    if op.args[0].const is not None:
        first = "one" if op.args[0].const == 1 else ""
    return joined(first, between, last) or noun


def _word(value: Value) -> str:
    if value.const is None:
        is_vague = value.name in _NOUNS or len(value.name) > _LONGEST_PART
        return "" if isinstance(value.name, Label) and is_vague else value.name
    is_whole = not value.is_complex and 0 <= value.const < 1000 and value.const % 1 == 0
    return str(int(value.const)) if is_whole else ""


def joined(first: str, between: str, last: str) -> str:
    name = f"{first}{between}{last}"
    return name if first and last and len(name) <= _LONGEST and name.isidentifier() else ""
