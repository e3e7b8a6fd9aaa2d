"""Breaking a dump's long lines keeps their meaning."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adcompiler._jit.dump.layout import wrapped

FORMS = [
    "({} + {} - {})",
    "({} * {} + {})",
    "({} - ({} - {}))",
    "(({} + {}) * {})",
    "({} if {} else {})",
    "({} and {} or {})",
    "({} < {} < {})",
    "({} <= ({} is not {}))",
    "call({}, *{}, key={})",
    "({})({}, **{})",
    "owner[{}].method({}, {})",
    "({}, {}, {})",
    "[{}, ({},), {}]",
    "{{{}: {}, 'key: ': {}}}",
    "call({} for x in {} if {})",
]
LEAVES = st.sampled_from(["x", "a_rather_long_name_for_a_value", "größe_λ", "()"]) | st.text(
    "ab ,()#=+'\"\\\n\té", max_size=150
).map(repr)
EXPRESSIONS = st.recursive(
    LEAVES, lambda x: st.builds(str.format, st.sampled_from(FORMS), x, x, x), max_leaves=15
)
STATEMENTS = ["y = {}", "y['= '] += {}", "y, z = {0}, {0}", "return {}", "if {}:\n        pass"]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(STATEMENTS), EXPRESSIONS, st.booleans())
def test_the_tree_is_unchanged(statement, expression, has_spare_brackets):
    expression = expression if has_spare_brackets else ast.unparse(ast.parse(expression))
    source = f"def f():\n    {statement.format(expression)}"
    assert ast.dump(ast.parse(wrapped(source))) == ast.dump(ast.parse(source))


A, B, C = "a" * 40, "b" * 40, "c" * 40


@pytest.mark.parametrize(
    ("line", "inside"),
    [
        (f"y = {A} + {B} * 2 - {C}", [A, f"+ {B} * 2", f"- {C}"]),
        (f"y = {A} + 1 if {B} else {C} + 1", [f"{A} + 1", f"if {B}", f"else {C} + 1"]),
        (f"y = f({A}, {B}, key={C})", [f"{A},", f"{B},", f"key={C},"]),
        (f"y = '{A}\\n{B} {C}{C}'", [f"'{A}\\n'", f"'{B} '", f"'{C}{C}'"]),
    ],
)
def test_a_line_breaks_at_its_loosest_operators(line, inside):
    assert [x.strip() for x in wrapped(line).split("\n")[1:-1]] == inside
