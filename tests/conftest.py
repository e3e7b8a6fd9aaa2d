import gc
import signal
import sys

import pytest

from adcompiler._compiler import pipeline

pipeline.verifies = True
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own cache of compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ADCOMPILER_COMPILE_SECONDS", "inf")  # nor depends on the machine's speed
        yield


def pytest_runtest_logfinish():
    """What a test leaves behind is never scanned again, which took seconds at a time."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `adcompiler WORDS...` in `tmp_path`, and gives its status, output and errors."""
    from adcompiler._cli import main

    def run(*words):
        status = main(words)
        return status, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield run
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in repr(getattr(module, "__spec__", None)):
            del sys.modules[name]


@pytest.fixture
def untyped(monkeypatch):
    """Sends every call to the tape, as if nothing could be typed."""
    from adcompiler._api import tiers

    monkeypatch.setattr(tiers.Tiers, "typed", lambda self, request, use: None)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "numpy")


@pytest.fixture(params=["untyped", "typed"])
def each_tier(request):
    if request.param == "untyped":
        request.getfixturevalue("untyped")


@pytest.fixture
def three_threads():
    import adcompiler as ad

    previous = ad.get_num_threads()
    ad.set_num_threads(3)
    yield
    ad.set_num_threads(previous)
