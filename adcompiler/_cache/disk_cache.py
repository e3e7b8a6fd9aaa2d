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

_DEFAULT_LIMIT_MB = 512
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.adcode")
_DRAFT_NAME = re.compile(r"[0-9a-f]{64}\.adcode\.[0-9a-f]{16}\.draft")
# A draft this old was left by a writer that died.
_ABANDONED_AFTER_SECONDS = 3600
# Never follow a link, and never wait on a pipe that has an entry's name.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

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
    with contextlib.suppress(OSError), _open_folder() as folder:
        if not _is_private(os.fstat(folder)):
            return None
        with _closing(os.open(name, _READ_FLAGS, dir_fd=folder)) as entry:
            status = os.fstat(entry)
            if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
                return None
            if status.st_size > _limit():
                return None
            checksum = os.read(entry, _CHECKSUM_BYTES)
            payload = os.read(entry, status.st_size)
            if checksum == _checksum(name, payload):
                _mark_used(entry)
                return payload
    return None


def store(key: str, payload: bytes) -> None:
    """Keep `payload` under `key` if the disk allows it."""
    name, size, limit = _entry_name(key), _CHECKSUM_BYTES + len(payload), _limit()
    if size > limit:
        return
    with contextlib.suppress(OSError):
        _create_folder(directory())
        with _open_folder() as folder:
            if _is_private(os.fstat(folder)):
                _write(folder, name, _checksum(name, payload) + payload)
                _keep_within(folder, limit, size)


def info() -> CacheInfo:
    sizes = []
    with contextlib.suppress(OSError), _open_folder() as folder:
        sizes = [status.st_size for status in _files(folder, _ENTRY_NAME).values()]
    return CacheInfo(len(sizes), sum(sizes), _limit(), directory())


def clear() -> int:
    """Delete every entry, and return how many there were."""
    with contextlib.suppress(OSError), _open_folder() as folder:
        for name in _files(folder, _DRAFT_NAME):
            _delete(folder, name)
        return sum(_delete(folder, name) for name in _files(folder, _ENTRY_NAME))
    return 0


def _hash_sources(package: Path) -> str:
    digest = hashlib.sha256()
    paths = sorted(package.rglob("*.py"))
    for path in paths:
        with contextlib.suppress(OSError):  # such as an editor's dangling lock link
            source = path.read_bytes()
            digest.update(os.fsencode(f"{path.relative_to(package)}\0{len(source)}\0") + source)
    # With no source to tell versions apart, share nothing with other processes.
    return digest.hexdigest() if paths else os.urandom(32).hex()


def _limit() -> int:
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0, int(float(os.environ["ADCOMPILER_CACHE_MAX_MB"]) * 2**20))
    return _DEFAULT_LIMIT_MB * 2**20


def _entry_name(key: str) -> str:
    text = (compiler_identity() + key).encode(errors="surrogatepass")
    return hashlib.sha256(text).hexdigest() + ".adcode"


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _open_folder() -> contextlib.AbstractContextManager[int]:
    """Files are reached through this descriptor, so the folder checked is the folder used."""
    return _closing(os.open(directory(), os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)))


def _create_folder(path: Path) -> None:
    for missing in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def _write(folder: int, name: str, content: bytes) -> None:
    """There is no fsync: an entry that a power cut tears fails its checksum."""
    draft = f"{name}.{os.urandom(8).hex()}.draft"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            _mark_used(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        _delete(folder, draft)
        raise


def _mark_used(descriptor: int) -> None:
    """The time is given, because the file system's own clock is too coarse to order uses."""
    now = time.time_ns()
    with contextlib.suppress(OSError):
        os.utime(descriptor, ns=(now, now))


def _files(folder: int, pattern: re.Pattern[str]) -> dict[str, os.stat_result]:
    found = {}
    for name in filter(pattern.fullmatch, os.listdir(folder)):
        with contextlib.suppress(OSError):  # another process may have just deleted it
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                found[name] = status
    return found


def _delete(folder: int, name: str) -> bool:
    with contextlib.suppress(OSError):
        os.unlink(name, dir_fd=folder)
        return True
    return False


def _keep_within(folder: int, limit: int, added: int) -> None:
    """Measuring a large folder is slow, so do it only after adding a share of the limit."""
    account = directory(), limit
    allowance = _allowances.get(account, 0) - added
    if allowance < 0:
        share = limit // 32
        _evict(folder, limit - share)
        allowance = share
    _allowances[account] = allowance


def _evict(folder: int, target: int) -> None:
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
