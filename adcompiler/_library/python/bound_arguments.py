"""What `inspect.Signature.bind` gives, which decorators use to check and convert arguments."""

from typing import Any

from adcompiler._library.engine import StandIn


class BoundArguments(StandIn):
    def __init__(self, signature: Any, method: str, args: Any, kwargs: dict[str, Any]) -> None:
        """The real method runs while typing, on a label for each argument."""
        by_position = {str(k): x for k, x in enumerate(args)}
        labels = getattr(signature, method)(*by_position, **{name: name for name in kwargs})
        self.signature = signature
        self.arguments: dict[str, Any] = {}
        for name, label in labels.arguments.items():
            if isinstance(label, tuple):
                self.arguments[name] = tuple([by_position[each] for each in label])
            elif isinstance(label, dict):
                self.arguments[name] = {key: kwargs[key] for key in label}
            else:
                self.arguments[name] = kwargs[name] if label == name else by_position[label]

    def apply_defaults(self) -> None:
        complete: dict[str, Any] = {}
        for name, parameter in self.signature.parameters.items():
            if name in self.arguments:
                complete[name] = self.arguments[name]
            elif parameter.default is not parameter.empty:
                complete[name] = parameter.default
            elif parameter.kind.name.startswith("VAR"):
                complete[name] = () if parameter.kind.name == "VAR_POSITIONAL" else {}
        self.arguments = complete

    args = property(lambda self: self._as_call()[0])
    kwargs = property(lambda self: self._as_call()[1])

    def _as_call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments go by position, up to the first that is missing or has to be named."""
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        is_positional = True
        for name, parameter in self.signature.parameters.items():
            kind = parameter.kind.name
            if name not in self.arguments or kind in ("KEYWORD_ONLY", "VAR_KEYWORD"):
                is_positional = False
            if name in self.arguments:
                value = self.arguments[name]
                if is_positional:
                    args += value if kind == "VAR_POSITIONAL" else [value]
                else:
                    kwargs.update(value if kind == "VAR_KEYWORD" else {name: value})
        return tuple(args), kwargs
