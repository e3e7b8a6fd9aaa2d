"""How a notebook shows generated source and reports. The user's text is always escaped."""

import html
from typing import Any

# It has its own colours, so that it can be read on a dark page too.
_FRAME = '<pre style="background: #f8f8f8; color: #222; padding: 0.6em; overflow-x: auto">{}</pre>'


def highlighted(code: str) -> str:
    import pygments  # IPython depends on it
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    formatter = HtmlFormatter(nowrap=True, noclasses=True, style="default")
    return pygments.highlight(code, PythonLexer(), formatter).removesuffix("\n")  # type: ignore[no-any-return]


def page(lines: list[str]) -> str:
    return _FRAME.format("\n".join(lines))


def bold(text: str) -> str:
    return f"<b>{html.escape(text)}</b>"


class Source(str):
    """The text of a module. It is a string, which IPython shows as code."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return page([highlighted(str(self))])

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)
