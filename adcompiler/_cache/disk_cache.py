"""The disk store for compiled code.

An entry is one file: a checksum of its name and payload, then the payload. Whatever goes wrong with
the disk reads as a missing entry. Entries get executed, so only the user's own files are trusted.
"""

import contextlib
import functools
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adcompiler._platform import Folder, is_own, is_private, open_folder

_DEFAULT_LIMIT_MB = 512
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.adcode")
_DRAFT_NAME = re.compile(r"[0-9a-f]{64}\.adcode\.[0-9a-f]{16}\.draft")
# A draft this old was left by a writer that died.
_ABANDONED_AFTER_SECONDS = 3600

# Bytes that this process may add before it measures the folder again, by folder and limit.
_allowances: dict[tuple[Path, int], int] = {}


class CacheInfo(NamedTuple):
    entries: int
    bytes: int
    limit: int
    directory: Path


def directory() -> Path:
    if chosen := os.environ.get("ADCOMPILER_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return Path(platformdirs.user_cache_dir("adcompiler", appauthor=False))


@functools.cache
def compiler_identity() -> str:
    """A hash of this package's source and of the Python and NumPy versions."""
    parts = sys.version, np.__version__, _hash_sources(Path(__file__).parents[1])
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def load(key: str) -> bytes | None:
    """The payload stored under `key`, or None if there is none that can be trusted."""
    name = _entry_name(key)
    with contextlib.suppress(OSError), open_folder(directory()) as folder:
        if not folder.is_private():
            return None
        with _closing(folder.open(name, os.O_RDONLY)) as entry:
            status = os.fstat(entry)
            if not (stat.S_ISREG(status.st_mode) and is_private(status)):
                return None
            if status.st_size > _limit():
                return None
            checksum = os.read(entry, _CHECKSUM_BYTES)
            payload = os.read(entry, status.st_size)
            if checksum == _checksum(name, payload):
                _mark_used(folder, name)
                return payload
    return None


def store(key: str, payload: bytes) -> None:
    """Keep `payload` under `key` if the disk allows it."""
    name, size, limit = _entry_name(key), _CHECKSUM_BYTES + len(payload), _limit()
    if size > limit:
        return
    with contextlib.suppress(OSError):
        _create_folder(directory())
        with open_folder(directory()) as folder:
            if folder.is_private():
                _write(folder, name, _checksum(name, payload) + payload)
                _keep_within(folder, limit, size)


def info() -> CacheInfo:
    sizes = []
    with contextlib.suppress(OSError), open_folder(directory()) as folder:
        sizes = [status.st_size for status in _files(folder, _ENTRY_NAME).values()]
    return CacheInfo(len(sizes), sum(sizes), _limit(), directory())


def clear() -> int:
    """Delete every entry, and return how many there were."""
    with contextlib.suppress(OSError), open_folder(directory()) as folder:
        for name in _files(folder, _DRAFT_NAME):
            _delete(folder, name)
        return sum(_delete(folder, name) for name in _files(folder, _ENTRY_NAME))
    return 0


def _hash_sources(package: Path) -> str:
    """Every process runs this, and `pathlib` or `os.walk` would take longer than the reading."""
    digest, start, paths = hashlib.sha256(), len(str(package)), sorted(_sources_in(str(package)))
    for path in paths:
        try:
            with open(path, "rb", buffering=0) as file:
                source = file.read()
        except OSError:  # an editor may leave a dangling link as its lock
            continue
        digest.update(os.fsencode(f"{path[start:]}\0{len(source)}\0") + source)
    # With no source to tell versions apart, share nothing with other processes.
    return digest.hexdigest() if paths else os.urandom(32).hex()


def _sources_in(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.path
            elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
                yield from _sources_in(entry.path)


def _limit() -> int:
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0, int(float(os.environ["ADCOMPILER_CACHE_MAX_MB"]) * 2**20))
    return _DEFAULT_LIMIT_MB * 2**20


def _entry_name(key: str) -> str:
    text = (compiler_identity() + key).encode(errors="surrogatepass")
    return hashlib.sha256(text).hexdigest() + ".adcode"


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _create_folder(path: Path) -> None:
    for missing in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def _write(folder: Folder, name: str, content: bytes) -> None:
    """There is no fsync: an entry that a power cut tears fails its checksum."""
    draft = f"{name}.{os.urandom(8).hex()}.draft"
    descriptor = folder.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        _mark_used(folder, draft)
        folder.replace(draft, name)
    except BaseException:
        _delete(folder, draft)
        raise


def _mark_used(folder: Folder, name: str) -> None:
    """The time is given, because the file system's own clock is too coarse to order uses."""
    with contextlib.suppress(OSError):
        folder.set_time(name, time.time_ns())


def _files(folder: Folder, pattern: re.Pattern[str]) -> dict[str, os.stat_result]:
    found = {}
    for name in filter(pattern.fullmatch, folder.names()):
        with contextlib.suppress(OSError):  # another process may have just deleted it
            status = folder.status(name)
            if stat.S_ISREG(status.st_mode) and is_own(status):
                found[name] = status
    return found


def _delete(folder: Folder, name: str) -> bool:
    with contextlib.suppress(OSError):
        folder.delete(name)
        return True
    return False


def _keep_within(folder: Folder, limit: int, added: int) -> None:
    """Measuring a large folder is slow, so do it only after adding a share of the limit."""
    account = directory(), limit
    allowance = _allowances.get(account, 0) - added
    if allowance < 0:
        share = limit // 32
        _evict(folder, limit - share)
        allowance = share
    _allowances[account] = allowance


def _evict(folder: Folder, target: int) -> None:
    for name, status in _files(folder, _DRAFT_NAME).items():
        if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
            _delete(folder, name)
    entries = _files(folder, _ENTRY_NAME)
    total = sum(status.st_size for status in entries.values())
    for name in sorted(entries, key=lambda name: entries[name].st_mtime_ns):
        if total <= target:
            break
        _delete(folder, name)
        total -= entries[name].st_size
