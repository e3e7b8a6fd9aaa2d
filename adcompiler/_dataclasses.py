"""`dataclass` for our own classes, in a third of the time that the standard one takes.

That compiles up to six methods for each class, which made up a fifth of the time of importing the
compiler. Here it compiles only `__init__`. It is mypy, and not Python, that enforces `frozen`.
"""

import dataclasses
import operator
import reprlib
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


@reprlib.recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{x.name}={getattr(self, x.name)!r}" for x in dataclasses.fields(self) if x.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _comparisons(cls: type, is_hashable: bool) -> dict[str, Any]:
    key = operator.attrgetter("__class__", *(x.name for x in dataclasses.fields(cls) if x.compare))

    def equal(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equal, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(cls=None, /, *, eq=True, repr=True, frozen=False, slots=False):
        def finish(cls):
            cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from its signature
            cls = dataclasses.dataclass(cls, eq=False, repr=False, slots=slots)
            methods = _comparisons(cls, frozen) if eq else {}
            for name, method in (methods | ({"__repr__": _repr} if repr else {})).items():
                if vars(cls).get(name) is None:
                    setattr(cls, name, method)
            return cls

        return finish if cls is None else finish(cls)
