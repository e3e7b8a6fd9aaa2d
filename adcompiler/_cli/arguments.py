"""Makes example arguments from `--types`, from annotations, or else as float scalars."""

import ast
import dataclasses
import inspect
import math
import types
import typing
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._cli.errors import UsageError, one_line

FREE_LENGTH = 11  # longer than any length that is compiled in as a constant
_LIST_LENGTH = 3
_MOST_ELEMENTS = 10**8
_PYTHON_TYPES = {kind.__name__: kind for kind in (bool, int, float, complex)}
_SHORT_NAMES = "f16 f32 f64 c64 c128 i8 i16 i32 i64 u8 u16 u32 u64".split()
_DTYPES = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in _SHORT_NAMES}
_DTYPES |= {dtype.name: dtype for dtype in _DTYPES.values()}
_MOST_AXES = 32
_CALLEE, _ANY = "_arguments_", inspect.signature(lambda *args, **kwargs: None)
_ADVICE = 'write types such as "f64[:,:], f32[3], f64, int"'


def example_arguments(function: Callable[..., Any], listed: str | None) -> inspect.BoundArguments:
    signature = _signature(function)
    if signature is _ANY and listed is None:
        raise UsageError("the function has no signature to read: give --types or --args")
    examples = _Examples(getattr(inspect.unwrap(function), "__globals__", {}))
    args, kwargs = examples.of_signature(signature) if listed is None else examples.of_list(listed)
    return bound(function, args, kwargs, "--types")


def evaluated_arguments(text: str, namespace: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The text is what stands between the brackets of a call, or it gives all the arguments."""
    call = _as_call(text, "--args", 'write arguments such as "Model(3), np.ones(5)"')
    scope = {"np": np, **namespace, _CALLEE: lambda *args, **kwargs: (args, kwargs)}
    is_alone = len(call.args) == 1 and not call.keywords and not text.rstrip().endswith(",")
    is_alone = is_alone and not isinstance(call.args[0], ast.Starred)
    try:
        args, kwargs = eval(compile(ast.Expression(call), "<--args>", "eval"), scope)
        if is_alone and inspect.isfunction(args[0]):
            args = (args[0](),)
    except Exception as error:
        raise UsageError(f"cannot evaluate --args: {one_line(error)}") from None
    return args[0] if is_alone and type(args[0]) is tuple else args, kwargs


def bound(function: Any, args: Any, kwargs: dict[str, Any], option: str) -> inspect.BoundArguments:
    signature = _signature(function)
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise UsageError(f"{option} does not fit the parameters ({names}): {error}") from None


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _ANY


def _as_call(text: str, option: str, advice: str) -> ast.Call:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"{_CALLEE}({text}\n)", mode="eval")
            compile(tree, option, "eval")  # which finds a keyword that is repeated
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    else:
        if isinstance(tree.body, ast.Call) and isinstance(tree.body.func, ast.Name):
            return tree.body
    raise UsageError(f"cannot read {option} {_quoted(text)}: {advice}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


class _Examples:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.rng, self.elements = np.random.default_rng(0), 0

    def numbers(self, dtype: np.dtype, shape: tuple[int, ...] = ()) -> Any:
        """Floats lie in the domain of most functions, and integers can index most arrays."""
        self.elements += math.prod(max(length, 1) for length in shape)
        if len(shape) > _MOST_AXES:
            raise UsageError(f"an example may have at most {_MOST_AXES} axes")
        if self.elements > _MOST_ELEMENTS:
            raise UsageError("the example is too large: write : for a long axis")
        if dtype.kind in "fc":
            real, imaginary = self.rng.uniform(0.1, 0.9, (2, *shape))
            return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)[()]
        return self.rng.integers(0, 2, shape).astype(dtype) if shape else dtype.type(3)

    # Written types

    def of_list(self, text: str) -> tuple[list[Any], dict[str, Any]]:
        call = _as_call(text, "--types", _ADVICE)
        if any(keyword.arg is None for keyword in call.keywords):
            raise UsageError(f"unknown type **: {_ADVICE}")
        args = [self.of_node(node) for node in call.args]
        return args, {str(keyword.arg): self.of_node(keyword.value) for keyword in call.keywords}

    def of_node(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in _PYTHON_TYPES:
                return self.numbers(np.dtype(name)).item()
            case ast.Name(name) if name in _DTYPES:
                return self.numbers(_DTYPES[name])
            case ast.Subscript(ast.Name(name), axes) if name in _DTYPES or name in _PYTHON_TYPES:
                lengths = axes.elts if isinstance(axes, ast.Tuple) else [axes]
                return self.numbers(np.dtype(_DTYPES.get(name, name)), tuple(map(_length, lengths)))
            case ast.Tuple(items):
                return tuple(map(self.of_node, items))
            case ast.List(items):
                return list(map(self.of_node, items))
            case ast.Dict(keys, items):
                return dict(zip(map(_key, keys), map(self.of_node, items), strict=True))
        return _literal(node)

    # Annotations

    def of_signature(self, signature: inspect.Signature) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = [], {}
        for name, parameter in signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            value = parameter.default
            if value is parameter.empty:
                value = self.of_annotation(parameter.annotation, name)
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = value
            else:
                args.append(value)
        return args, kwargs

    def of_annotation(self, annotation: Any, name: str) -> Any:
        if isinstance(annotation, typing.ForwardRef):
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            return self.of_text(annotation, name)
        origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if origin in (inspect.Parameter.empty, Any):
            return self.numbers(_DTYPES["f64"])
        if origin in _PYTHON_TYPES.values():
            return self.numbers(np.dtype(origin)).item()
        if origin in [dtype.type for dtype in _DTYPES.values()]:
            return self.numbers(np.dtype(origin))
        if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
            return self.of_array(parts)
        if origin in (typing.Union, types.UnionType):
            return self.of_annotation(next(p for p in parts if p is not type(None)), name)
        if origin in (tuple, list) and parts:
            is_fixed = origin is tuple and ... not in parts
            members = parts if is_fixed else parts[:1] * _LIST_LENGTH
            return origin(self.of_annotation(member, name) for member in members)
        if isinstance(origin, type) and (
            dataclasses.is_dataclass(origin) or hasattr(origin, "_fields")
        ):
            args, kwargs = self.of_signature(inspect.signature(origin))
            return origin(*args, **kwargs)
        raise _no_example(inspect.formatannotation(annotation), name)

    def of_text(self, text: str, name: str) -> Any:
        """An annotation in quotes is one of our written types, or else Python's."""
        try:
            node = ast.parse(text, mode="eval").body
            if not isinstance(node, ast.Constant):
                return self.of_node(node)
        except (SyntaxError, UsageError):
            pass
        try:
            annotation = eval(text, dict(self.namespace))
        except Exception:
            raise _no_example(text, name) from None
        return self.of_annotation(annotation, name)

    def of_array(self, parts: tuple[Any, ...]) -> np.ndarray:
        """A float64 vector, unless the annotation gives a dtype or a rank."""
        axes = typing.get_args(parts[0]) if len(parts) == 2 else ()
        rank = len(axes) if axes and ... not in axes else 1
        scalars = [*parts[-1:], *typing.get_args(parts[-1] if parts else None)]
        dtype = next((d for d in _DTYPES.values() if d.type in scalars), _DTYPES["f64"])
        return self.numbers(np.dtype(bool) if np.bool_ in scalars else dtype, (FREE_LENGTH,) * rank)


def _length(axis: ast.expr) -> int:
    match axis:
        case ast.Slice(None, None, None):
            return FREE_LENGTH
        case ast.Constant(int(length)) if type(length) is int:
            return length
    raise UsageError(f"an axis is : or a length, not {_written(axis)}")


def _literal(node: Any) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise UsageError(f"unknown type {_written(node)}: {_ADVICE}, or use --args") from None


def _key(node: Any) -> Any:
    try:
        hash(key := _literal(node))
    except TypeError:
        raise UsageError(f"{_written(node)} cannot be the key of a dict") from None
    return key


def _written(node: Any) -> str:
    try:
        return _quoted(ast.unparse(node))[1:-1] if node else "**"
    except (RecursionError, ValueError):
        return "..."


def _no_example(annotation: str, name: str) -> UsageError:
    return UsageError(f"cannot make an example of {name}: {annotation}; give --types or --args")
