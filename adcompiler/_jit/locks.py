"""One thread compiles at a time, and no child process inherits the lock held."""

import contextlib
import gc
import os
import threading
from collections.abc import Iterator

_lock = threading.RLock()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The collector rests meanwhile: it would walk the growing IR again and again."""
    with _lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
