"""Writes each escape as a call of `python.call`, with the user's own text in it."""

import ast
import itertools
import keyword
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.guards import Parameter
from adcompiler._compiler.infer.boundary.interface import Escape
from adcompiler._compiler.infer.boundary.observed import Array, Items, Number, Observed, Plain
from adcompiler._compiler.ir.kept_calls import KeptCall
from adcompiler._compiler.ir.labels import BINARY, joined, label_values
from adcompiler._compiler.ir.nodes import WRITES, ZERO, Block, Kind, Label, Op, Value
from adcompiler._compiler.ir.templates import (
    NP,
    Attribute,
    Call,
    Item,
    Literal,
    Name,
    Slot,
    Template,
    call,
    evaluate,
    list_of,
    syntax,
    tuple_of,
)
from adcompiler._errors import Untypable
from adcompiler._jit.dump.functions import pulling
from adcompiler._jit.dump.wording import Wording
from adcompiler._source import fragments

PYTHON = Name("python")
_PLAIN = {Plain.NONE: Literal(None), Plain.MISSING: Name("MISSING"), Plain.OBJECT: Name("object")}


_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Div: "divide", ast.Pow: "power"}


def show_escapes(program: Block, wording: Wording) -> None:
    """Raises Untypable for one that only a real call can run."""
    escapes, blocks = wording.interface.escapes, [program]
    blocks += [block for op in program.walk() for block in op.blocks]
    label_values(program)
    reads = Counter(value for op in program.walk() for value in op.args)
    reads.update(value for block in blocks for value in block.results)
    for block in blocks:
        waiting: list[_Line] = []  # those that may yet become part of a later one
        for op, following in itertools.zip_longest(block.ops[:], block.ops[1:]):
            if _method(op) == "run":
                if following and _method(following) == "arrays":
                    op.outs += following.outs[1:]
                    block.ops.remove(following)
                line = _Line(op, escapes[op.callback.template.args[0].value], wording)  # type: ignore[union-attr]
                while waiting and line.absorbs(waiting[-1], reads):
                    block.ops.remove(waiting.pop().op)
                waiting.append(line)
            elif not _method(op) and (op.has_effect or op.blocks or op.kind in WRITES):
                _show(waiting)
        _show(waiting)
    if stray := next((op for op in program.walk() if _method(op)), None):
        raise Untypable("the arrays that this line gives are used apart from it", stray.where)


def _show(lines: list["_Line"]) -> None:
    while lines:
        lines.pop(0).show()


def _method(op: Op) -> str | None:
    match op.kind is Kind.CALL and op.callback.template:
        case Call(Attribute(Name("escapes"), method)):
            return method
    return None


class _Line:
    """One escape, with any earlier ones that only make its operands."""

    def __init__(self, op: Op, escape: Escape, wording: Wording) -> None:
        self.op, self.escape, self.wording = op, escape, wording
        self.function = evaluate(escape.function, wording.typed.guards.scope)
        self.shell = fragments.shell(self.function, escape.cut.span, escape.cut.form)
        self.taken = {*escape.cut.reads, *escape.cut.leaves, *_names(self.shell), *wording.aliases}
        self.variables: dict[str, Template] = {}  # of the text, over the operation's operands
        self.of_slot: dict[int, str] = {}
        self.varied, self.reads = list(escape.varied), set(escape.cut.reads)
        # By the operand that each makes: the line, and where its own operands begin.
        self.parts: dict[int, tuple[_Line, int]] = {}
        self.first_part = len(op.args)

    def refuse(self) -> Untypable:
        return Untypable(*self.escape.obstacle)

    def absorbs(self, earlier: "_Line", reads: Counter[Value]) -> bool:
        """Takes in an expression that gives an object for this alone, as `sol.y` in `sol.y[0]`."""
        own, other, args = self.escape, earlier.escape, self.op.args
        is_object = other.result == (Plain.OBJECT,) and isinstance(earlier.shell, ast.expr)
        if not is_object or other.writes or own.writes or own.cut.reads or own.is_output:
            return False
        handle = earlier.op.outs[1]
        if not isinstance(handle.name or Label(""), Label):  # the user has a variable for it
            return False
        # Python must come to the parts in the order in which they ran.
        if (
            reads[handle] != 1
            or handle not in args[: self.first_part]
            or self.reads & earlier.reads
        ):
            return False
        if max(own.cut.form, other.cut.form) > fragments.Form.WHOLE:
            return False
        self.first_part = args.index(handle)
        self.parts[self.first_part] = earlier, len(args)
        self.varied += [len(args) + k for k in earlier.varied]
        args[self.first_part] = ZERO
        args += earlier.op.args
        self.taken |= earlier.taken
        self.reads |= earlier.reads
        return True

    def source(self, root: "_Line", first: int, lines: list[str]) -> tuple[str, list[str]]:
        """Its text and that of each input, over the variables of `root`.

        Its operands begin at `first` among those of `root`. `lines` gets what has to run before it.
        """
        cut = self.escape.cut
        attributes = (x.attr for x in ast.walk(self.shell) if isinstance(x, ast.Attribute))
        if cut.global_names or any(x.startswith("__") and not x.endswith("__") for x in attributes):
            raise self.refuse()
        parts = {
            first + k: line.source(root, first + start, lines)[0]
            for k, (line, start) in sorted(self.parts.items())
        }
        inputs = self.escape.inputs.filled(lambda k: Slot(first + k)).items  # type: ignore[attr-defined]
        count = len(inputs) - len(cut.reads)
        texts = [root.text_of(x, parts) for x in inputs[:count]]
        for name, x in zip(cut.reads, inputs[count:], strict=True):
            texts.append(root.text_of(x, parts, name))
            lines += [f"{name} = {texts[-1]}"] * (texts[-1] != name)
        return ast.unparse(self.filled(texts)), texts

    def show(self) -> None:
        op, escape, cut, lines = self.op, self.escape, self.escape.cut, list[str]()
        text, texts = self.source(self, 0, lines)
        lines.append(text)
        options: dict[str, Any] = {}
        if isinstance(self.shell, ast.stmt):
            options["leaves"] = list(cut.leaves)
        if escape.result and escape.result != (Plain.NONE,):
            options["gives"] = self.type_of(escape.result)
        if self.varied:
            options["by"] = [self.of_slot[k] for k in self.varied]
        if escape.writes:
            options["writes"] = [texts[k] for k in sorted(escape.writes)]
            if not set(options["writes"]) <= self.variables.keys():
                raise self.refuse()
        given = [Name("dict").call(**self.variables)] * bool(self.variables)
        template = PYTHON.attribute("call").call("\n".join(lines), *given, **options)
        self.replace_call(op, template, _stem(text))

    def replace_call(self, op: Op, template: Template, stem: str) -> None:
        """`stem` names the results, unless the user has."""
        if not op.outs:
            op.attr = KeptCall(template, "output", targets=tuple_of([]))
            return
        back, *outs = op.outs
        stem = next((x.name for x in outs if x.name and not isinstance(x.name, Label)), stem)
        back.name = Label(f"back_{stem}")
        for out in outs:
            out.op = op
            if not out.name or isinstance(out.name, Label):
                out.name = Label(stem if out.is_float or out.shape or len(outs) == 1 else "part")
        floats = sum(out.is_float for out in outs)
        cotangents = tuple_of(map(Slot, range(len(self.varied))))
        backward = pulling(Slot(0).call(*map(Slot, range(1, 1 + floats))), cotangents)
        is_recorded = any(x.varied for x in self.wording.interface.escapes.values())
        op.attr = KeptCall(
            template,
            "escape",
            backward=backward if is_recorded else None,
            varied=tuple(self.varied),
            targets=tuple_of([*map(Slot, range(1, len(op.outs))), Slot(0)]),
            weak=tuple(k for k, out in enumerate(op.outs) if k and not (out.shape or out.is_float)),
            checked=tuple(k for k, out in enumerate(op.outs) if out.shape and self.is_always_there),
            has_pullback=True,
        )

    @property
    def is_always_there(self) -> bool:
        """Whether no array in the result is one of several alternatives."""

        def is_fixed(observed: Observed) -> bool:
            if len(observed) > 1:
                return not any(isinstance(x, Array | Items) for x in observed)
            return all(map(is_fixed, getattr(observed[0], "parts", ())))

        return is_fixed(self.escape.result or (Plain.NONE,))

    def variable(self, value: Template, wanted: str, is_exact: bool = False) -> Name:
        name = wanted if wanted.isidentifier() and not keyword.iskeyword(wanted) else "operand"
        while not is_exact and (name in self.taken or name in self.variables):
            if self.variables.get(name) == value:
                break
            name += "_"
        self.variables[name] = value
        return Name(name)

    def text_of(self, given: Template, parts: dict[int, str], own_name: str = "") -> str:
        """An input, over new variables for all in it that the module's globals do not hold."""
        whole = self.wording(given, keeps_conversions=True)

        def part(x: Template) -> Template | None:
            exact = own_name if x is whole else ""
            match x:
                case Item(Attribute(owner, "objects"), Slot(k)) if owner == self.wording.python:
                    if k in parts:
                        return syntax("({})", Name(parts[k]))
                    name = exact or self.op.args[k].name or "obj"
                    return self.variable(owner.item(Slot(k)), name, bool(exact))
                case Slot(k) | Call(Name("bool" | "int" | "float" | "complex"), (Slot(k),)):
                    pass
                case Call(Attribute(Name("np"), kind), (Slot(k),)) if kind in np.sctypeDict:
                    x = Slot(k)
                case Parameter(name):
                    return self.variable(call("Shared", x), exact or name, bool(exact))
                case _:
                    return None
            if k in self.of_slot and (self.op.args[k].shape or k in self.varied):
                return Name(self.of_slot[k])
            variable = self.variable(x, exact or self.op.args[k].name or "operand", bool(exact))
            self.of_slot[k] = variable.name
            return variable

        return str(whole.rewritten(part))

    def filled(self, texts: list[str]) -> Any:
        """The fragment, with its operands and its globals as the module knows them."""
        local = {*self.escape.cut.reads, *self.escape.cut.leaves, *_bound_names(self.shell)}
        known: dict[str, Any] = {"_ad_iter_": "iter", "_ad_next_": "next"}
        if self.escape.cut.form is fragments.Form.NEXT:
            known["_ad_missing_"] = self.wording(Name("MISSING"))
        known |= {f"{fragments.OPERAND}{k}": text for k, text in enumerate(texts)}
        for name in set(_names(self.shell)) - local:
            if name in self.function.__globals__:
                known[name] = self.wording.of_global(self.escape.function, name)

        class Fill(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> Any:  # noqa: N802
                is_known = node.id in known
                return ast.parse(str(known[node.id]), mode="eval").body if is_known else node

            def visit_Subscript(self, node: ast.Subscript) -> Any:  # noqa: N802
                self.generic_visit(node)
                node.slice = _with_colons(node.slice)
                return node

        return Fill().visit(self.shell)

    def type_of(self, observed: Observed) -> Template:
        def one(x: Any) -> Template:
            match x:
                case Number(kind):
                    name = kind.__name__
                    return NP.attribute(name) if issubclass(kind, np.generic) else Name(name)
                case Array(dtype, lengths):
                    blank = Value(np.dtype(dtype), [Value(np.dtype(int))] * len(lengths))
                    return Literal(blank.type_name)
                case Items(parts):
                    return tuple_of(map(self.type_of, parts))
                case Plain():
                    return _PLAIN[x]
            raise self.refuse()

        return one(observed[0]) if len(observed) == 1 else list_of(map(one, observed))


def _stem(text: str) -> str:
    """A name for what the text gives, from the function that it calls or from its operands."""

    def word(node: Any) -> str:
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                return name.strip("_")
            case ast.Subscript(value=inner) | ast.UnaryOp(operand=inner) | ast.Expr(value=inner):
                return word(inner)
            case ast.Call(func=called):
                return f"{word(called)}_result".lstrip("_")
            case ast.BinOp(left=left, op=op, right=right):
                between, noun = BINARY.get(_OPERATORS.get(type(op), ""), ("_", "result"))
                return joined(word(left), between, word(right)) or noun
        return ""

    return word(ast.parse(text).body[-1]) or "result"


def _with_colons(index: ast.expr) -> ast.expr:
    match index:
        case ast.Tuple(elts):
            return ast.Tuple(list(map(_with_colons, elts)))
        case ast.Call(ast.Name("slice"), [_, _, _] as bounds):
            return ast.Slice(*(None if getattr(x, "value", 0) is None else x for x in bounds))
    return index


def _names(tree: ast.AST) -> Iterator[str]:
    return (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def _bound_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(getattr(node, "name", None), str):
            yield node.name  # type: ignore[attr-defined]
