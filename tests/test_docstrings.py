"""Every public call has an example in its docstring, and the example is true."""

import doctest
import inspect

import numpy as np
import pytest

import adcompiler as ad
from adcompiler import runtime
from adcompiler._api import signatures

CALLS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ad, ad.nn, ad.testing, ad.interop)
    for name in module.__all__
    if not inspect.isclass(getattr(module, name))
}
CALLS |= {
    "source": signatures.CompiledCall.source,
    "explain": signatures.CompiledCall.explain,
    "profile": signatures.GradientCall.profile,
    "sparsity": signatures.SparseFunction.sparsity,
    "runtime.pullback": runtime.pullback,
}
NEEDS = {"adcompiler.interop.to_torch": "torch", "adcompiler.interop.to_jax": "jax"}


@pytest.mark.parametrize("name", CALLS)
def test_the_example_gives_what_it_shows(name, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", "numpy")  # which is the quickest to compile
    example = doctest.DocTestParser().get_doctest(
        CALLS[name].__doc__, {"ad": ad, "np": np}, name, None, None
    )
    assert example.examples
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    report = []
    assert not doctest.DocTestRunner().run(example, out=report.append).failed, "".join(report)
