"""Shrinks a failing program by its syntax, for those that Hypothesis did not draw."""

import ast
import re

from fuzz.judge import EVERYTHING, Plan, judge


def headline(error):
    """What went wrong, without the particulars."""
    return re.sub(r": off by.*|, not .*", "", f"{type(error).__name__}: {error}".split("\n")[0])


def failure(source, plan):
    try:
        judge(source, plan)
    except Exception as error:
        return headline(error)
    return None


def smaller(source):
    """Each program that lacks one statement, or has an operand in the place of an operation."""
    tree = ast.parse(source)
    for node in list(ast.walk(tree.body[-1])):
        for field, old in ast.iter_fields(node):
            for new in _replacements(old) if not isinstance(node, ast.While) else ():
                setattr(node, field, new)
                yield ast.unparse(tree) + "\n"
            setattr(node, field, old)


def _replacements(old):
    if isinstance(old, ast.BinOp):
        yield from (old.left, old.right)
    elif isinstance(old, ast.IfExp):
        yield from (old.body, old.orelse)
    elif isinstance(old, ast.Call):
        yield from old.args[:1]
    elif isinstance(old, list) and old and isinstance(old[0], ast.stmt):
        for k, statement in reversed(list(enumerate(old))):
            if not isinstance(statement, ast.Pass):
                yield old[:k] + old[k + 1 :] or [ast.Pass()]
            if isinstance(statement, ast.If | ast.For):
                yield old[:k] + statement.body + old[k + 1 :]


def shrink(source, plan=EVERYTHING):
    wanted = failure(source, plan)
    if wanted is None:
        return "It does not fail."
    if way := re.search(r"(gradient|jvp|pullback|hvp) on (numpy|auto)", wanted):
        plan = Plan((), ())._replace(**{way[1]: (way[2],)})
    elif "interpreter" in wanted or "finite" in wanted:
        plan = Plan((), (), hvp=("numpy",) * ("hvp" in wanted))
    if failure(source, plan) != wanted:
        plan = plan._replace(other_lengths=True)
    position = 0
    while position < len(candidates := list(smaller(source))):
        if failure(candidates[position], plan) == wanted:
            source = candidates[position]
        else:
            position += 1
    return f"{source}# {wanted}"
