"""Turns the examples in a package's docstrings into objectives, so that nobody here chooses them.

An example is used if it gives floats that the package has computed from floats. Those arguments
become the objective's, and the statements that lead to the result become its body. It adds up the
results at `POINTS` places near the example's own, as a fit to a small data set does.

For the packages in `examples.toml`, its examples are used instead.
"""

import ast
import contextlib
import doctest
import hashlib
import importlib
import io
import itertools
import pkgutil
import re
import sys
import textwrap
import time
import tomllib
from pathlib import Path

import numpy as np

POINTS = 50
SPREAD = 1e-5  # relative, from one point to the next
MOST_RESULTS = 4  # of a tuple, a dict or an object
SLOWEST = 0.02  # seconds for an example, which keeps the sweep to minutes
_HAS_EFFECTS = re.compile(r"http|open\(|plot|show\(|download|fetch|random|read|write|save|\bos\.")
_SKIPPED_MODULES = re.compile(r"(^|\.)(__\w+|tests?|examples?|\w*plot\w*|\w*numba\w*|setup)(\.|$)")

_WRITTEN = tomllib.loads(Path(__file__).with_name("examples.toml").read_text(encoding="utf-8"))

_CASE = """\
import importlib

import numpy as np

_home = vars(importlib.import_module({module!r}))
globals().update({{name: x for name, x in _home.items() if not name.startswith("__")}})
{setup}
import numpy as _np

ARGS = ({values},)


def objective({parameters}):
    _total = 0.0
    for _k in range({points}):
        _scale = 1.0 + {spread} * _k
{body}
        _total = _total + {results}
    return _total
"""


def modules_of(package):
    found = [importlib.import_module(package)]
    for info in pkgutil.walk_packages(getattr(found[0], "__path__", ()), package + "."):
        if not _SKIPPED_MODULES.search(info.name):
            with contextlib.suppress(Exception):  # it may need an optional package
                found.append(importlib.import_module(info.name))
    return found


def examples_of(package):
    """Each name, module and source, in a fixed order that has nothing to do with the contents."""
    if package in _WRITTEN:
        return [(name, package, [source]) for name, source in _WRITTEN[package].items()]
    found = {}
    for module in modules_of(package):
        with contextlib.suppress(Exception):  # a docstring may be badly formed
            for test in doctest.DocTestFinder().find(module):
                name = test.name.removeprefix(module.__name__).strip(".") or module.__name__
                found[test.name] = name, module.__name__, [x.source for x in test.examples]
    order = sorted(found, key=lambda name: hashlib.sha256(name.encode()).digest())
    return [found[name] for name in order]


def is_floats(x):
    if type(x) in (list, tuple):
        return bool(x) and all(type(item) in (int, float) for item in x) and float in map(type, x)
    is_array = type(x) is np.ndarray and x.dtype == float and x.size > 0
    return (is_array or isinstance(x, float)) and bool(np.isfinite(x).all())


def scaled(x, factors):
    """An argument of the same types, with each float times its factor."""
    if type(x) in (list, tuple):
        return type(x)(map(scaled, x, factors))
    if isinstance(x, np.ndarray):
        return x * factors
    return x * float(factors) if isinstance(x, float) else x


def float_parts(x, text, depth=2):
    """Expressions for the floats in a result."""
    if isinstance(x, float):
        return [text] if np.isfinite(x) else []
    if isinstance(x, np.ndarray):
        return [f"_np.sum({text} ** 2)"] if is_floats(np.asarray(x)) else []
    if isinstance(x, tuple | list):
        members = [(item, f"{text}[{k}]") for k, item in enumerate(x)]
    elif isinstance(x, dict):
        members = [(item, f"{text}[{key!r}]") for key, item in x.items() if type(key) is str]
    else:
        members = [(item, f"{text}.{name}") for name, item in getattr(x, "__dict__", {}).items()]
    parts = [part for item, way in members if depth for part in float_parts(item, way, depth - 1)]
    return parts[-MOST_RESULTS:]


class Parameters(ast.NodeTransformer):
    """Makes a parameter of each argument that is a float or holds floats."""

    def __init__(self, made):
        self.made, self.scope, self.values = made, {}, []

    def rewritten(self, node, scope):
        self.scope = scope
        return ast.unparse(self.visit(ast.parse(ast.unparse(node))))

    def visit_Call(self, node):
        node.func = self.visit(node.func)
        node.args = [self.argument(part) for part in node.args]
        for keyword in node.keywords:
            keyword.value = self.argument(keyword.value)
        return node

    def argument(self, node):
        text = ast.unparse(node)
        is_given = not (isinstance(node, ast.Starred) or names_in(node) & self.made)
        if not (is_given and is_floats(value := eval(text, self.scope))):
            return self.visit(node)
        name = f"_x{len(self.values)}"
        self.values.append(text)
        if type(value) in (list, tuple):
            return ast.parse(f"[_item * _scale for _item in {name}]").body[0].value
        return ast.parse(f"{name} * _scale").body[0].value


def names_in(node):
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


class Example:
    """Runs an example's statements in turn, and remembers which of them the package is behind."""

    def __init__(self, module):
        self.module, self.scope = module, {"np": np} | vars(importlib.import_module(module))
        self.setup, self.steps, self.made = [], [], set()

    def is_packages(self, node):
        """Whether it is a call of the package, or an operation on what that has made."""
        if isinstance(node, ast.Call):
            home = getattr(eval(ast.unparse(node.func), self.scope), "__module__", None) or ""
            return home.partition(".")[0] == self.module.partition(".")[0]
        is_operation = isinstance(node, ast.Attribute | ast.BinOp | ast.Subscript | ast.Name)
        return is_operation and bool(names_in(node) & self.made)

    def outermost(self, statement):
        if isinstance(statement, ast.Expr | ast.Assign):
            with contextlib.suppress(Exception):
                return next(filter(self.is_packages, ast.walk(statement.value)), None)

    def run(self, statement):
        result, text = self.outermost(statement), ast.unparse(statement)
        if result and isinstance(statement, ast.Assign):
            self.made |= names_in(statement.targets[0])
            self.steps.append((statement, names_in(statement.targets[0]), dict(self.scope)))
        elif result and isinstance(statement.value, ast.Call) and eval(text, self.scope) is None:
            changed = names_in(statement.value.func)  # a method that gives nothing has an effect
            self.steps.append((statement, changed, dict(self.scope)))
        exec(text, self.scope)
        self.setup.append(text)

    def body_for(self, result, parameters):
        needed, lines = names_in(result), [f"_result = {parameters.rewritten(result, self.scope)}"]
        for statement, changed, scope in reversed(self.steps):
            if needed & changed:
                needed |= names_in(statement)
                lines.insert(0, parameters.rewritten(statement, scope))
        return textwrap.indent("\n".join(lines), " " * 8)

    def case_for(self, result, points):
        """The text of a module with `objective` and `ARGS`, if the result makes a fair one."""
        parameters = Parameters(self.made)
        fields = {
            "module": self.module,
            "setup": "\n".join(self.setup),
            "results": " + ".join(float_parts(eval(ast.unparse(result), self.scope), "_result")),
            "body": self.body_for(result, parameters),
            "values": ", ".join(parameters.values),
            "parameters": ", ".join(f"_x{k}" for k in range(len(parameters.values))),
            "spread": SPREAD,
        }
        exec(_CASE.format(points=2, **fields), case := {})
        objective, args = case["objective"], case["ARGS"]
        value, start = objective(*args), time.process_time()
        is_repeatable = value == objective(*args)
        is_quick = time.process_time() - start < 2 * SLOWEST
        moved = objective(*(scaled(x, np.full(np.shape(x), 1.001)) for x in args))
        is_fair = is_repeatable and is_quick and value != moved
        return _CASE.format(points=points, **fields) if is_fair else None


def last_case(module, sources, points):
    """From the last statement that gives one, as it builds on those before."""
    example, found = Example(module), None
    with contextlib.suppress(Exception):  # what follows a failed statement may depend on it
        for source in itertools.takewhile(lambda text: not _HAS_EFFECTS.search(text), sources):
            for statement in ast.parse(source).body:
                if result := example.outermost(statement):
                    with contextlib.suppress(Exception):
                        found = example.case_for(result, points) or found
                example.run(statement)
    return found


def write_cases(package, folder, count, points=POINTS):
    """One file for each of the package's first `count` examples that give an objective."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(sys.stdout):
        for name, module, sources in examples_of(package):
            if count and sources and (source := last_case(module, sources, points)):
                (folder / f"{package}-{name}.py").write_text(source, encoding="utf-8")
                count -= 1
