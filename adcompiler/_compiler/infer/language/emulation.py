"""Makes the classes of `_library/python/emulated.py` take the place of Python's containers."""

import collections
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Raised, Restart, Structure
from adcompiler._compiler.infer.language import containers, objects
from adcompiler._compiler.infer.values import (
    Abstract,
    Lazy,
    Record,
    Ref,
    Static,
    Stream,
    describe,
    is_heap_list,
    literal,
    python_number,
)
from adcompiler._library.python import emulated, emulated_random


def _made(cls: Any, cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    # Bookkeeping is better run while typing, which keeps its result a constant.
    if cx.frame.is_bookkeeping or not cx.may_use(Structure.EMULATED):
        cx.refuse(f"{cls.emulates.__name__} has no native form here")
    return objects.instantiate(cx, Static(cls), args, kwargs)


handles(collections.deque)(partial(_made, emulated.Deque))
handles(random.Random)(partial(_made, emulated_random.Random))
handles(collections.Counter)(partial(_made, emulated.Counter))


@handles(collections.defaultdict)
def _defaultdict(cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    holds_containers = args and any(getattr(args[0], "obj", None) is x for x in (list, dict))
    return _made(emulated.Groups if holds_containers else emulated.DefaultDict, cx, *args, **kwargs)


@handles(emulated.buffered)
def _buffered(cx: Context, items: Abstract) -> Abstract:
    if is_heap_list(items):
        return items
    is_own = isinstance(items, Ref) and items.cls.obj is list and items.path is None
    if isinstance(items, Record) or getattr(items, "frozen", False):
        cx.heap.admit([items])
    if not (is_own and cx.may_use(Structure.EMULATED)):
        cx.refuse(f"{describe(items)} cannot be rearranged, since it is not a list made here")
    assert isinstance(items, Ref)
    decisions = cx.decisions
    is_ready = items.growth and items.site in decisions.popped
    decisions.buffered.add(items.site)
    decisions.popped.add(items.site)
    decisions.growing.setdefault(items.site, None)
    if not is_ready:
        if (
            items.growth
            or items.born is not cx.b.block
            or cx.in_users_code
            or not _is_ours(cx, items)
        ):
            raise Restart
        containers.move_to_buffers(cx, items)
    return items


def _is_ours(cx: Context, items: Ref) -> bool:
    """Whether the definition at hand has just made it, so that nothing has used it yet."""
    return items.site[:-1] == cx.frame.site


@handles(emulated.view)
def _view(cx: Context, owner: Any, length: Abstract, item: Abstract) -> Abstract:
    call: Callable[..., Abstract] = partial(cx.call, item)
    sources = ((owner, containers.size_of(cx, owner)),)
    return Lazy(
        containers.integer(cx, length), lambda k: call([python_number(k)], {}), sources=sources
    )


@handles(emulated.is_mapping)
def _is_mapping(cx: Context, source: Abstract) -> Abstract:
    if isinstance(source, Lazy | Stream):
        return literal(False)
    return cx.call(Static(hasattr), [source, Static("keys")], {})


@handles(emulated.fail)
def _fail(cx: Context, error: Any) -> Abstract:
    raise Raised(f"{error.obj.__name__} is raised", error.obj, None, cx.b.block, None)
