"""Generated code that nests deeply gets its gradient in every tier, or a clear refusal."""

import ast
import runpy

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._source import nesting

X = np.linspace(0.1, 0.9, 20)


def long_sum(count):
    return " + ".join(f"x[{k % 20}] * {k}.5" for k in range(count))


def sum_gradient(count):
    return np.bincount(np.arange(count) % 20, np.arange(count) + 0.5)


def elifs(count, action):
    """With `X`, it takes the last branch but three."""
    tests = [f"x[0] > {count - 4 - k}: {action} x[{k % 20}] * {k}.5" for k in range(count)]
    return "if " + "\n    elif ".join(tests) + f"\n    else: {action} x[2]\n    return s"


def conditionals(count):
    links = [f"x[{k % 20}] * {k}.5 if x[0] > {count - 4 - k} else " for k in range(count)]
    return f"return {''.join(links)} x[2]"


def branch_gradient(count):
    return np.eye(20)[(count - 4) % 20] * (count - 3.5)


def loaded(tmp_path, body):
    (tmp_path / "generated.py").write_text(f"import numpy as np\ndef f(x):\n    {body}\n")
    return runpy.run_path(str(tmp_path / "generated.py"))["f"]


HORNER = "1 + x[19] * (" * 150 + "1" + ")" * 150
HORNER_GRADIENT = np.eye(20)[19] * np.polynomial.Polynomial(np.ones(151)).deriv()(X[19])
COMPILED = {
    "sum": (f"return {long_sum(300)}", sum_gradient(300)),
    "elif": (elifs(200, "s ="), branch_gradient(200)),
    "elif_return": (elifs(120, "return"), branch_gradient(120)),
    "conditional": (conditionals(120), branch_gradient(120)),
    "horner": (f"return {HORNER}", HORNER_GRADIENT),
}
LONGEST = {
    "sum": (f"return {long_sum(1100)}", sum_gradient(1100)),
    "elif": (elifs(400, "s ="), branch_gradient(400)),
    "conditional": (conditionals(400), branch_gradient(400)),
    "methods": ("return x" + ".copy()" * 600 + ".sum()", np.ones(20)),
    "lambda": (f"return (lambda: {long_sum(350)})()", sum_gradient(350)),
    "generator": (f"return sum({long_sum(400)} for _ in 'ab')", 2 * sum_gradient(400)),
}


@pytest.mark.parametrize(
    "name, backend", [("sum", "native"), *((name, "numpy") for name in COMPILED)]
)
def test_compiled(tmp_path, name, backend):
    body, expected = COMPILED[name]
    gradient = ad.grad(loaded(tmp_path, body), backend=backend)
    np.testing.assert_allclose(gradient(X), expected, rtol=1e-12)


@pytest.mark.parametrize("name", LONGEST)
def test_on_the_tape(tmp_path, untyped, name):
    body, expected = LONGEST[name]
    np.testing.assert_allclose(ad.grad(loaded(tmp_path, body))(X), expected, rtol=1e-12)


def test_a_long_sum_in_a_loop_that_the_tape_hands_to_the_compiler(tmp_path):
    body = f"s = eval('0.0', {{}})\n    for _ in range(9): s += {long_sum(60)}\n    return s"
    np.testing.assert_allclose(ad.grad(loaded(tmp_path, body))(X), 9 * sum_gradient(60))


@pytest.mark.parametrize("count, is_native", [(55, True), (70, False), (400, False)])
def test_explain_agrees_with_what_runs(tmp_path, count, is_native):
    body = "\n    ".join(f"if x[0] > {count - k}: return x[1] * {k}" for k in range(count + 1))
    f = loaded(tmp_path, body + "\n    return x[0]")
    assert ad.grad(f).explain(X).native == is_native
    assert ad.grad(f, backend="native" if is_native else "auto")(X)[1] == count
    if not is_native:
        with pytest.raises(ad.UnsupportedError, match="nested too deeply"):
            ad.grad(f, backend="native")(X)


def test_the_stated_limit(tmp_path, each_tier):
    def nested(levels):
        return loaded(tmp_path, f"return {'[' * levels}x[0]{']' * levels}{'[0]' * levels}")

    assert ad.grad(nested(100))(X)[0] == 1
    with pytest.raises(ad.SourceError, match="source of f nests more than 150 levels"):
        ad.grad(nested(190))(X)


@pytest.mark.parametrize(
    "body",
    [
        "return " + " - ".join(f"note({k})" for k in range(90)),
        "return " + "".join(f"note({k}) - max(note(-{k}), " for k in range(60)) + "0" + ")" * 60,
        "return " + "".join(f"note(-{k}) if note({k}) == x else " for k in range(90)) + "note(0.5)",
        "if " + "\n    elif ".join(f"note({k}) == x: note(-{k})" for k in range(90)),
    ],
    ids=["left", "right", "conditional", "elif"],
)
def test_flattened_code_does_the_same_in_the_same_order(body):
    def history(function, x):
        notes = []
        scope = {"note": lambda value: notes.append(value) or value}
        exec(compile(ast.Module([function], []), "generated", "exec"), scope)
        return scope["f"](x), notes

    (function,) = ast.parse(f"def f(x):\n    {body}").body
    flat = nesting.flattened(function)
    assert nesting.height(flat) < 50 < nesting.height(function)
    for x in range(92):
        assert history(flat, x) == history(function, x)
