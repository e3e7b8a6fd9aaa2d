"""Where a journal begins and ends: around a call, or around some trips of a loop."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from adcompiler._tape.calls.dispatch import direct, resolve
from adcompiler._tape.journal import Journal
from adcompiler._tape.recording import state
from adcompiler._tape.steps import keep


@contextlib.contextmanager
def _checkpoint() -> Iterator[None]:
    """Under several tapes the saved arrays are themselves active, so they are all kept."""
    tape = state.only
    if tape is None or tape.journal:
        yield
        return
    journal = tape.journal = Journal(tape, keep)
    tape.steps.append(journal.release)
    try:
        yield
    finally:
        journal.drop_saved()
        tape.journal = None
        tape.steps.append(journal.replay)


@direct
def call_checkpointed(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with _checkpoint():
        return resolve(f)(*args, **kwargs)


def in_segments(items: Iterable[Any]) -> contextlib.closing[Any]:
    """A loop's items. Each segment has one more trip than the last, so n trips make sqrt(2 n)."""

    def trips() -> Generator[Any, None, None]:
        length = left = 0
        with contextlib.ExitStack() as segment:
            for item in items:
                if not left:
                    segment.close()
                    segment.enter_context(_checkpoint())
                    length = left = length + 1
                left -= 1
                yield item

    return contextlib.closing(trips())
