import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own cache of compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
