"""The disk store gives back exactly what was stored, or nothing."""

import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from adcompiler._cache import disk_cache

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs modes, owners or limits")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    path = tmp_path / "parent" / "cache"
    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(path))
    monkeypatch.delenv("ADCOMPILER_CACHE_MAX_MB", raising=False)
    return path


def stored(key, payload=b"payload"):
    disk_cache.store(key, payload)
    assert disk_cache.load(key) == payload
    return disk_cache.directory() / disk_cache._entry_name(key)


def start(script, *args):
    prelude = "import os, signal, sys\nfrom adcompiler._cache import disk_cache\n"
    return subprocess.Popen([sys.executable, "-c", prelude + script, *args])


@pytest.mark.parametrize("key", ["", "../a/b", "nul\0", "\ud800é", "k" * 9999], ids=range(5))
def test_any_text_is_a_key(key, folder):
    assert disk_cache.load(key) is None
    stored(key, b"")
    assert list(folder.iterdir()) == [stored(key, bytes(range(256)))]


def test_reading_creates_nothing(folder):
    assert disk_cache.load("key") is None
    assert disk_cache.info() == (0, 0, 512 * 2**20, folder)
    assert disk_cache.clear() == 0
    assert not folder.parent.exists()


def test_directory_is_read_at_each_use(tmp_path, monkeypatch):
    stored("key")
    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path / "other"))
    assert disk_cache.load("key") is None
    monkeypatch.delenv("ADCOMPILER_CACHE_DIR")
    assert "adcompiler" in disk_cache.directory().parts[-2:]


def test_another_compiler_has_other_entries(monkeypatch):
    stored("key")
    monkeypatch.setattr(disk_cache, "compiler_identity", lambda: "0" * 64)
    assert disk_cache.load("key") is None


def test_identity_follows_the_source(tmp_path):
    assert disk_cache._hash_sources(tmp_path) != disk_cache._hash_sources(tmp_path)
    (tmp_path / "inner").mkdir()
    hashes = []
    for text in "x = 1", "x = 2", "x = 1":
        (tmp_path / "inner" / "module.py").write_text(text)
        hashes.append(disk_cache._hash_sources(tmp_path))
    assert hashes[0] == hashes[2] != hashes[1]


def test_damaged_entries_are_missing():
    path = stored("key")
    good = path.read_bytes()
    truncated = [good[:i] for i in range(len(good))]
    garbled = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for content in *truncated, *garbled, good + b"\0", stored("other key").read_bytes():
        path.write_bytes(content)
        assert disk_cache.load("key") is None
    stored("key")


@pytest.mark.parametrize("kind", ["link", "pipe", "folder"])
@posix_only
def test_only_plain_files_are_entries(kind, tmp_path):
    path = stored("key")
    moved = path.rename(tmp_path / "moved")
    {"link": lambda p: p.symlink_to(moved), "pipe": os.mkfifo, "folder": os.mkdir}[kind](path)
    assert disk_cache.load("key") is None
    assert disk_cache.clear() == 0
    assert path.exists()


@posix_only
def test_files_are_private_whatever_the_umask(folder):
    previous = os.umask(0)
    try:
        path = stored("key")
    finally:
        os.umask(previous)
    modes = [stat.S_IMODE(p.stat().st_mode) for p in (folder.parent, folder, path)]
    assert modes == [0o700, 0o700, 0o600]


@pytest.mark.parametrize("bit", [stat.S_IWGRP, stat.S_IWOTH])
@pytest.mark.parametrize("target", ["entry", "folder"])
@posix_only
def test_what_others_can_write_is_not_loaded(target, bit, folder):
    path = {"entry": stored("key"), "folder": folder}[target]
    path.chmod(path.stat().st_mode | bit)
    assert disk_cache.load("key") is None


@pytest.mark.parametrize("target", ["entry", "folder"])
@posix_only
def test_what_another_user_owns_is_not_loaded(target, folder, monkeypatch):
    inode = {"entry": stored("key"), "folder": folder}[target].stat().st_ino
    fstat = os.fstat

    def with_another_owner(descriptor):
        fields = list(fstat(descriptor))
        fields[stat.ST_UID] += fields[stat.ST_INO] == inode
        return os.stat_result(fields)

    monkeypatch.setattr(os, "fstat", with_another_owner)
    assert disk_cache.load("key") is None


def test_a_file_in_place_of_the_folder(folder):
    folder.parent.mkdir()
    folder.write_text("mine")
    disk_cache.store("key", b"payload")
    assert (disk_cache.load("key"), disk_cache.info().entries, disk_cache.clear()) == (None, 0, 0)
    assert folder.read_text() == "mine"


def test_a_read_only_disk_is_still_read(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, "read-only file system")

    stored("key", b"old")
    for name in "utime", "replace", "unlink", "mkdir":
        monkeypatch.setattr(os, name, refuse)
    disk_cache.store("key", b"new")
    assert disk_cache.clear() == 0
    assert disk_cache.load("key") == b"old"


OVERFLOW_THE_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
disk_cache.store("key", bytes(100_000))
"""


@posix_only
def test_a_full_disk_leaves_the_old_entry(folder):
    path = stored("key", b"old")
    assert start(OVERFLOW_THE_DISK, "SIG_IGN").wait() == 0
    assert disk_cache.load("key") == b"old"
    assert list(folder.iterdir()) == [path]


@posix_only
def test_a_killed_writer_leaves_the_old_entry_and_its_draft_is_swept(folder):
    stored("key", b"old")
    assert start(OVERFLOW_THE_DISK, "SIG_DFL").wait() == -signal.SIGXFSZ
    assert disk_cache.load("key") == b"old"
    [draft] = folder.glob("*.draft")
    stored("large", bytes(20 * 2**20))
    assert draft.exists()
    os.utime(draft, (0, 0))
    stored("large", bytes(20 * 2**20))
    assert not draft.exists()


def test_racing_processes(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_MAX_MB", "0.05")
    script = """
for step in range(300):
    key = str(step % 7)
    disk_cache.store(key, (key + sys.argv[1]).encode() * 5000)
    assert disk_cache.load(key) in [None, *((key + writer).encode() * 5000 for writer in "abc")]
    if step % 50 == 0:
        disk_cache.clear()
"""
    writers = [start(script, name) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]


def test_least_recently_used_goes_first(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_MAX_MB", "1")
    for key in "abc":
        stored(key, bytes(300_000))
    disk_cache.load("a")
    stored("d", bytes(300_000))
    disk_cache.store("too large", bytes(2**20))
    assert [key for key in [*"abcd", "too large"] if disk_cache.load(key)] == [*"acd"]


def test_the_limit_holds_after_every_store(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_MAX_MB", "0.1")
    for number in range(150):
        stored(str(number), bytes(1000))
        assert disk_cache.info().bytes <= disk_cache.info().limit
    assert disk_cache.info().entries > 90


@pytest.mark.parametrize(
    "text, megabytes", [("2", 2), ("0", 0), ("-1", 0), ("", 512), ("lots", 512), ("nan", 512)]
)
def test_limit_setting(text, megabytes, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_MAX_MB", text)
    assert disk_cache.info().limit == megabytes * 2**20


def test_other_files_are_never_deleted(folder, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_MAX_MB", "0.01")
    entry = stored("key").name
    others = {folder / name for name in ("notes.adcode", "a.draft", entry + ".bak", "0" * 64)}
    for path in others:
        path.write_bytes(bytes(20_000))
        os.utime(path, (0, 0))
    for key in "abc":
        stored(key, bytes(4000))
    assert disk_cache.clear() == 2
    assert set(folder.iterdir()) == others
