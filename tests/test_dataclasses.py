"""Our quick `dataclass` compares, hashes and prints as the standard one does."""

import dataclasses

import pytest

from adcompiler import _dataclasses


def behaviour(dataclass, **options):
    @dataclass(**options)
    class Point:
        x: int
        note: str = dataclasses.field(default="", compare=False, repr=False)

    @dataclass(**options)
    class Child(Point):
        pass

    points = Point(1), Point(1, "noted"), Point(2), Child(1)
    equalities = [point == points[0] for point in (*points, (1,))]
    return equalities, Point.__hash__ and len(set(points)), repr(points[1])


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"eq": False}, {"slots": True}])
def test_it_agrees_with_the_standard_one(options):
    ours, standard = _dataclasses.dataclass, dataclasses.dataclass
    assert behaviour(ours, **options) == behaviour(standard, **options)
