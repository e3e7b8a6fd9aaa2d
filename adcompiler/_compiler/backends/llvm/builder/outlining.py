"""Moves a stretch of a function's text into a function of its own, which LLVM can treat apart.

The stretch is entered at its top, and no register that it sets is read after it. It gets the
registers that it reads as arguments, and its own copy of each alloca, which can then live in
registers. It returns the number of the label by which it left.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from adcompiler._compiler.backends.llvm.builder.modules import Effort, Module

_REGISTER = re.compile(r"%[vp]\d+")
_DEFINED = re.compile(r"^(%v\d+) = ", re.MULTILINE)
_LABEL = re.compile(r"^([\w-]+):$", re.MULTILINE)
_TARGET = re.compile(r"label %([\w-]+)")
_ALLOCA = re.compile(r"alloca (.*), align")
_ARRAY = re.compile(r"\[(\d+) x i(\d+)\]")
# These are repeated inside, so that LLVM sees how lengths are related and where pointers point.
_ADDRESSING = "getelementptr ", "add ", "sub ", "mul "
_IMPURE = "load ", "call ", "phi ", "alloca ", "sdiv ", "udiv ", "srem ", "urem "


class Part(list[Any]):
    """Lines that begin with a label, and end by jumping to the label after them."""

    def __init__(self, effort: Effort) -> None:
        self.effort = effort


def flat(lines: list[Any], of_part: Callable[[Part], str] | None = None) -> str:
    def text(item: Any) -> str:
        return of_part(item) if of_part and type(item) is Part else flat(item, of_part)

    return "\n".join(item if type(item) is str else text(item) for item in lines if item)


class Outliner:
    def __init__(
        self, module: Module, lines: list[Any], registers: Mapping[str, tuple[str, str]]
    ) -> None:
        """`registers` has the type of each, and the instruction that sets it."""
        self.module, self.lines, self.registers = module, lines, registers
        self.mentions = Counter(_REGISTER.findall(flat(lines)))
        self.constants: set[str] = set()
        for name, (_, instruction) in registers.items():
            if instruction and not instruction.startswith(_IMPURE):
                if self.constants.issuperset(_REGISTER.findall(instruction)):
                    self.constants.add(name)

    def text(self) -> str:
        return flat(self.lines, self.call)

    def needs(self, body: str) -> list[str]:
        """The registers from outside, with the operands of those that are repeated, in order."""
        own, found = set(_DEFINED.findall(body)), set()
        pending = _REGISTER.findall(body)
        while pending:
            if (name := pending.pop()) not in own and name not in found:
                found.add(name)
                if self.is_repeated(name):
                    pending += _REGISTER.findall(self.registers[name][1])
        return sorted(found, key=lambda name: (name[1], int(name[2:])))

    def is_repeated(self, name: str) -> bool:
        return name in self.constants or self.registers[name][1].startswith(_ADDRESSING)

    def call(self, part: Part) -> str:
        """Defines the part's function, and gives the lines that take its place."""
        inside = Counter(_REGISTER.findall(flat(part)))
        body = flat(part, self.call)
        first, *labels = _LABEL.findall(body)
        exits = sorted(set(_TARGET.findall(body)) - {first, *labels})
        parameters, arguments, opening, closing = [], [], [], []
        for name in self.needs(body):
            type, instruction = self.registers[name]
            alloca = _ALLOCA.match(instruction)
            if alloca or self.is_repeated(name):
                opening.append(f"{name} = {instruction}")
            if alloca and self.mentions[name] > inside[name] + 1:
                parameters.append(f"ptr {name}.outer")
                arguments.append(f"ptr {name}")
                opening.append(self.copy(alloca[1], f"{name}.outer", name))
                closing.append(self.copy(alloca[1], name, f"{name}.outer"))
            elif not alloca and not self.is_repeated(name):
                parameters.append(f"{type} {name}")
                arguments.append(f"{type} {name}")
        ways = ", ".join(f"[{number}, %{label}]" for number, label in enumerate(exits))
        lines = ["entry:", *opening, f"br label %{first}", body]
        lines += [f"{label}:\nbr label %leave" for label in exits]
        lines += ["leave:", f"%way = phi i32 {ways}", *closing, "ret i32 %way"]
        callee = f"part{len(self.module.definitions)}"
        self.module.define(callee, "dso_local i32", parameters, "\n".join(lines), "", part.effort)
        usual = exits.index(after := _TARGET.findall(body[body.rindex("\n") :])[0])
        cases = " ".join(f"i32 {k}, label %{label}" for k, label in enumerate(exits) if k != usual)
        return (
            f"{first}:\n%way.{first} = call i32 @{callee}({', '.join(arguments)})\n"
            f"switch i32 %way.{first}, label %{after} [{cases}]"
        )

    def copy(self, type: str, source: str, target: str) -> str:
        if array := _ARRAY.match(type):
            size = int(array[1]) * int(array[2]) // 8
            callee = self.module.declare("llvm.memcpy.p0.p0.i64", "void", "ptr ptr i64 i1".split())
            return f"call void {callee.name}(ptr {target}, ptr {source}, i64 {size}, i1 false)"
        load = f"{source}.value = load {type}, ptr {source}, align 1"
        return f"{load}\nstore {type} {source}.value, ptr {target}, align 1"
