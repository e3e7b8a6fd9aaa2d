"""One thread compiles at a time, and no child process inherits the lock held."""

import os
import threading

compiling = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )
