"""Types one loop of a function that is otherwise run by the interpreter."""

from typing import Any

import gast

from adcompiler._specialize import containers, syntax
from adcompiler._specialize.context import Kwargs
from adcompiler._specialize.interpreter import Interpreter
from adcompiler._specialize.values import Abstract, Frame, Static


def run_loop(cx: Interpreter, function: Static, loop: Any, variables: Kwargs) -> Abstract:
    """Gives a dict of the variables that the loop assigns and that are used after it."""
    raise NotImplementedError
