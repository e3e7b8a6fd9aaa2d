"""What it takes to hand a running function's call to the compiler, and what its calls have cost."""

import inspect
from dataclasses import dataclass
from types import CodeType

ORIGINAL_NAME = "_ad_original_"  # in a rewritten function, the one that it stands for
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(eq=False)
class OutlinedFunction:
    last_steps: int = 0  # that the tape recorded in the last call that returned
    all_steps: int = 0
    compilations: int = 0


outlined_functions: list[OutlinedFunction] = []


def describe_function(code: CodeType) -> int | None:
    """Its number in `outlined_functions`, or None if a call of it is not one piece of work."""
    if code.co_flags & _SUSPENDS:
        return None
    outlined_functions.append(OutlinedFunction())
    return len(outlined_functions) - 1


def call_parts(code: CodeType) -> list[str]:
    """Expressions for the function, its arguments and its keywords, at the start of its body."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    only_named = [next(names) for _ in range(code.co_kwonlyargcount)]
    keywords = [f"{name!r}: {name}" for name in only_named]
    positional += [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    keywords += [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    args = "".join(f"{name}, " for name in positional)
    return [ORIGINAL_NAME, f"({args})", f"{{{', '.join(keywords)}}}"]
