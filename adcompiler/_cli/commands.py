"""Reads the command line and runs one command."""

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import adcompiler as ad
from adcompiler import testing
from adcompiler._api.argnums import BACKENDS, Selection
from adcompiler._api.gradients import Differentiable, forward_source
from adcompiler._cache import disk_cache
from adcompiler._checking.comparison import Disagreement
from adcompiler._cli.arguments import FREE_LENGTH, bound, evaluated_arguments, example_arguments
from adcompiler._cli.errors import UsageError, one_line
from adcompiler._cli.targets import find_function, load_target

FAILED, MISUSED, INTERRUPTED = 1, 2, 130
_TYPES_HELP = f"""the arguments' types, as in "f64[:,:], f32[3], f64, int". A : is an axis of any
length ({FREE_LENGTH} in the example that is made). Tuples, lists, dicts, literal values and
NAME=TYPE are allowed. Default: the annotations, or else f64"""

_ARGS_HELP = """the arguments themselves, as Python that runs in the function's module: for example
"Model(3), np.ones(5)", or the name of a function there that returns them as a tuple"""
_RUN_HELP = "call the gradient once first, which shows what the lines that Python runs give"
_GUESSED = "A parameter with no annotation was taken for a float. If it is not, pass --args."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as Python source is
    try:
        options = _parser().parse_args(argv)
        # What the user's code prints must not end up in a dump.
        with contextlib.redirect_stdout(sys.stderr):
            output, status = options.run(options)
        print(output.rstrip("\n"), flush=True)
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return FAILED
    except Exception as error:
        print(f"adcompiler: {one_line(error)}", file=sys.stderr)
        return MISUSED if isinstance(error, UsageError) else FAILED


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="adcompiler", description="Show and check the gradients of NumPy code.")
    parser.add_argument("--version", action="version", version=f"adcompiler {ad.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(run: Callable[..., Any], argnums: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if argnums:
            sub.add_argument("target", metavar="FILE.py:FUNC", help="or package.module:FUNC")
            examples = sub.add_mutually_exclusive_group()
            examples.add_argument("--types", help=_TYPES_HELP)
            examples.add_argument("--args", help=_ARGS_HELP)
            sub.add_argument(
                "--argnums",
                type=_argnums,
                help=f"positions or names to differentiate by, as in 0,2 (default: {argnums})",
            )
        return sub

    sub = command(dump, argnums="the decorator's, or 0")
    sub.add_argument("--mode", choices=["reverse", "forward"], default="reverse")
    for each in (sub, command(explain, argnums="the decorator's, or 0")):
        each.add_argument("--run", action="store_true", dest="calls", help=_RUN_HELP)
    command(profile, argnums="the decorator's, or 0")
    sub = command(check, argnums="all with floats")
    sub.add_argument("--mode", choices=["reverse", "forward", "both"], default="reverse")
    sub.add_argument("--order", type=int, default=1, help="2 checks second derivatives too")
    sub.add_argument("--backend", choices=BACKENDS, default="auto")
    sub.add_argument("--rtol", type=float, help="default: 1e-6, or 2e-3 for float32")
    command(cache).add_argument("action", choices=["info", "clear"])
    return parser


def _argnums(text: str) -> int | str | tuple[int | str, ...]:
    words = text.replace(",", " ").split()
    if not words:
        raise argparse.ArgumentTypeError("expected positions or names, as in 0,2")
    argnums = tuple(int(word) if word.removeprefix("-").isdecimal() else word for word in words)
    return argnums[0] if len(argnums) == 1 else argnums


def _call(options: argparse.Namespace) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    module, place, dotted = load_target(options.target)
    given = None if options.args is None else evaluated_arguments(options.args, vars(module))
    function = find_function(module, place, dotted, *(given[0][:1] if given else ()))
    if isinstance(function, Differentiable):
        if options.argnums is None and options.run is not check:
            options.argnums = function.argnums
        function = function.function
    if options.argnums is not None:
        try:
            Selection(function, options.argnums)
        except ValueError as error:
            raise UsageError(str(error)) from None
    found = (
        bound(function, *given, "--args") if given else example_arguments(function, options.types)
    )
    if getattr(options, "calls", False):
        ad.grad(function, options.argnums or 0)(*found.args, **found.kwargs)
    return function, found.args, found.kwargs


def dump(options: argparse.Namespace) -> tuple[str, int]:
    """print the Python that is generated for a function's derivative"""
    function, args, kwargs = _call(options)
    argnums = options.argnums or 0
    if options.mode == "reverse":
        return ad.grad(function, argnums).source(*args, **kwargs), 0
    return forward_source(function, args, argnums, **kwargs), 0


def explain(options: argparse.Namespace) -> tuple[str, int]:
    """report what is compiled to machine code, what is not, and what is saved"""
    function, args, kwargs = _call(options)
    gradient = ad.grad(function, options.argnums or 0)
    report = gradient.explain(*args, **kwargs)
    is_guess = options.args is None and options.types is None and not report.type_stable
    return "\n".join([str(report), *[_GUESSED] * is_guess]), 0


def profile(options: argparse.Namespace) -> tuple[str, int]:
    """run a gradient on example arguments and report where its time goes, by line"""
    function, args, kwargs = _call(options)
    return str(ad.grad(function, options.argnums or 0).profile(*args, **kwargs)), 0


def check(options: argparse.Namespace) -> tuple[str, int]:
    """run a function on example arguments and compare its derivatives with finite differences"""
    function, args, kwargs = _call(options)
    modes = ["reverse", "forward"] if options.mode == "both" else [options.mode]
    settings = {name: getattr(options, name) for name in ("argnums", "order", "backend", "rtol")}
    try:
        testing.check_grads(function, args, kwargs, modes=modes, **settings)
    except Disagreement as error:
        print(f"adcompiler: {str(error).splitlines()[0]}", file=sys.stderr)
        return str(error), FAILED
    checked = f"{' and '.join(modes)} mode, order {options.order}"
    return f"ok: {options.target} agrees with finite differences ({checked})", 0


def cache(options: argparse.Namespace) -> tuple[str, int]:
    """describe or empty the store of compiled code"""
    if options.action == "clear":
        removed = disk_cache.clear()
        if left := disk_cache.info().entries:
            raise PermissionError(
                f"{left} entries in {disk_cache.directory()} could not be removed"
            )
        return f"removed {removed} entries from {disk_cache.directory()}", 0
    info = disk_cache.info()
    size = f"{info.bytes / 2**20:.1f} MiB of {info.limit / 2**20:.0f} MiB"
    return f"directory  {info.directory}\nentries    {info.entries}\nsize       {size}", 0
