"""Built-in functions that look at their caller's frame, or turn values into text."""

import functools
import re
import string
import sys
import warnings
from types import CodeType
from typing import Any

import numpy as np

from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._tape.calls import opaque
from adcompiler._tape.calls.dispatch import call, construct, direct, handles
from adcompiler._tape.calls.reach import named_in, reachable
from adcompiler._tape.calls.watching import watch_members
from adcompiler._tape.recording import is_active
from adcompiler._tape.refusals import refuse

_function: Any
for _function in (super, globals, dir, breakpoint, sys._getframe, sys.exc_info, warnings.warn):
    direct(_function)

_NUMPY_FORMATTERS: tuple[Any, ...] = (np.array2string, np.array_repr, np.array_str)
_NUMPY_FORMATTERS += (np.format_float_positional, np.format_float_scientific)
for _function in (str, repr, format, ascii, *_NUMPY_FORMATTERS):
    handles(_function)(functools.partial(opaque.call_formatter, _function))

handles(type.__call__)(construct)

_FIELD_WITH_LOOKUP = re.compile(r"\{[^{}:!]*[.\[]")


@handles(str.format)
def _format(template: str, /, *args: Any, **kwargs: Any) -> str:
    if _FIELD_WITH_LOOKUP.search(template):
        return call(string.Formatter().vformat, template, args, kwargs)
    return opaque.call_formatter(str.format, template, *args, **kwargs)


@handles(str.format_map)
def _format_map(template: str, fields: Any, /) -> str:
    return call(string.Formatter().vformat, template, (), fields)


@handles(print)
def _print(*values: Any, **options: Any) -> None:
    watch_members(*values)
    if options.get("file") is not None:  # from which it could be read back
        opaque.call_formatter(repr, values)
    print(*values, **options)


def _variables(depth: int) -> dict[str, Any]:
    found = sys._getframe(depth + 1).f_locals
    return {name: value for name, value in found.items() if not name.startswith(RUNTIME_NAME)}


@handles(locals, vars)
def _vars(*owner: Any) -> Any:
    return vars(*owner) if owner else _variables(1)


def _evaluator(function: Any) -> Any:
    def evaluate(source: Any, globals: Any = None, locals: Any = None) -> Any:
        if globals is None:
            globals = sys._getframe(1).f_globals
            locals = _variables(1) if locals is None else locals
        code = source
        if not isinstance(source, CodeType):
            text = source.lstrip() if function is eval else source
            code = compile(text, "<string>", function.__name__)
        exposed = list(reachable([*named_in(code, globals), *named_in(code, locals or {})]))
        is_indirect = not {"locals", "vars", "globals", "eval"}.isdisjoint(code.co_names)
        if is_indirect or any(map(is_active, exposed)):
            raise refuse(
                f"cannot differentiate {function.__name__} of code that needs a gradient",
                "Write the code as a function in a file.",
            )
        return opaque.run_unrecorded(function, (source, globals, locals), {}, exposed)

    return evaluate


handles(eval)(_evaluator(eval))
handles(exec)(_evaluator(exec))
