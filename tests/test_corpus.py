"""Every case under `corpus/`, on both backends: value, side effects, structure and gradient.

Of the whole programs, `auto` takes half and `numpy` a sixth, unless FULL_CORPUS is set.
"""

import os

import numpy as np
import pytest
from corpus_judge import CORPUS, Wrong, check, expect_result, load

pytestmark = pytest.mark.filterwarnings("ignore", "error:the compiler met a fault")

IS_FULL = bool(os.environ.get("FULL_CORPUS"))
CASES = [
    pytest.param(case, backend, id=f"{path.stem}:{case['name']}-{backend}")
    for backend, places in (("auto", (0, 2, 4)), ("numpy", (1,)))
    for path in sorted(CORPUS.glob("*/*.py"))
    for number, case in enumerate(load(path))
    if IS_FULL or path.parent.name != "programs" or number % 6 in places
]


@pytest.mark.parametrize(("case", "backend"), CASES)
def test_case(case, backend):
    check(case, backend)


def test_the_judge_rejects_a_gradient_that_is_slightly_wrong():
    case = {"fn": lambda x: np.sum(np.sin(x)), "args": lambda: (np.arange(3.0),)}
    (x,) = case["args"]()
    expect_result(case, (x,), case["fn"](x), (np.cos(x),))
    with pytest.raises(Wrong, match="along a direction"):
        expect_result(case, (x,), case["fn"](x), (1.0001 * np.cos(x),))
