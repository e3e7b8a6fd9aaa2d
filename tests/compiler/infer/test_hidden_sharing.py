"""Where typed code cannot follow an alias or an order of events, the answer is still Python's."""

import collections
import contextlib
import copy
import datetime
import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.infer.boundary.evaluation import NotConstant, evaluated

pytestmark = pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")


def chosen_then_written(x):
    a, b = np.array(x[0]), np.array(x[1])
    chosen = a if x[2] > 0 else b
    a *= x[2]
    return chosen * a


def written_chosen_and_written(x):
    a = np.array(x[0])
    a += 1
    chosen = a if x[2] > 0 else np.array(x[1])
    a *= x[2]
    return chosen * a


def held_in_a_tuple_that_is_merged(x):
    a = np.array(x[0])
    pair = (a, x[1]) if x[2] > 0 else (a, x[2])
    a *= x[2]
    return pair[0] * pair[1]


def element_kept_in_a_list(x):
    y, kept = x * 1, []
    for k in range(12):
        kept.append(y[..., k % 3])
    y[0] = x[1] ** 2
    return sum(kept)


def squeezed_then_written(x):
    y = x[:1] * 1
    view = np.squeeze(y)
    y[0] = x[1] ** 2
    return view * 1


def stretched_then_written(x):
    a = np.array(x[0])
    wide = np.broadcast_to(a, (3,))
    a *= x[1]
    return wide @ x


def viewed_twice_then_written(x):
    a = np.array(x[0])
    first, second = a.ravel(), np.asarray(a)
    first[0] *= x[1]
    return second * x[2]


def unary_plus_makes_a_number(x):
    a = np.array(x[0])
    b = +a
    a *= x[1]
    return a * b


def written_by_an_escape(x):
    a = np.array(x[0])
    np.multiply(a, x[1], out=a)
    return a * x[2]


def returned_by_an_escape(x):
    a = np.array(x[0])
    b = np.add(a, 0, out=a)
    a *= x[1]
    return a * b


def copied_with_a_view_of_all_of_it(x):
    y = x * 1
    a, b = copy.deepcopy([y, y[:]])
    a += 1
    return a @ b


def list_grows_while_it_is_zipped(x):
    items, total = [x[0], x[1]], 0.0
    for a, b in itertools.zip_longest(items, (1.0,), fillvalue=2.0):
        total += a * b
        if len(items) < 3:
            items.append(x[2])
    return total


class Tripled(list):
    def __getitem__(self, k):
        return 3 * super().__getitem__(k)


def reversing_skips_an_override(x):
    return sum(reversed(Tripled([x[0], x[1]])))


def generator_reads_what_its_consumer_writes(x):
    scale = [x[0]]
    for a, b in zip((scale[0] * k for k in (1, 2) if k), (x[1], x[2]), strict=True):
        scale[0] = a * b
    return scale[0]


def iterator_used_after_a_search(x):
    items = (v for v in x if v > 0)
    return next(items) * next(items) ** 2


def copies_of_what_may_be_one_array(x):
    a = x * 2
    pair = copy.deepcopy([a, a if x[0] > 0 else x * 3])
    pair[0][0] = x[1] ** 2
    return pair[1] @ x


@contextlib.contextmanager
def forgiving():
    try:
        yield
    except ZeroDivisionError:
        pass


def manager_swallows_an_error(x):
    y = x[0]
    with forgiving():
        y = y * x[1]
        y = y + 1 / float(x[2] - x[2])
    return y


def warning_becomes_an_error(x):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return np.log(-x[0])
    except RuntimeWarning:
        return x[1] ** 2


class Doubling(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)


def inherited_method_calls_an_override(x):
    return Doubling(a=x[0])["a"] ** 2


class Tagged(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self) + other


def function_keeps_the_subclass(x):
    return np.sum(np.asarray(np.sin(x.view(Tagged)) * x))


@pytest.mark.parametrize(
    "f",
    [
        chosen_then_written,
        written_chosen_and_written,
        held_in_a_tuple_that_is_merged,
        element_kept_in_a_list,
        squeezed_then_written,
        stretched_then_written,
        viewed_twice_then_written,
        unary_plus_makes_a_number,
        written_by_an_escape,
        returned_by_an_escape,
        copied_with_a_view_of_all_of_it,
        list_grows_while_it_is_zipped,
        reversing_skips_an_override,
        generator_reads_what_its_consumer_writes,
        iterator_used_after_a_search,
        copies_of_what_may_be_one_array,
        manager_swallows_an_error,
        warning_becomes_an_error,
        inherited_method_calls_an_override,
        function_keeps_the_subclass,
    ],
)
def test_the_value_and_gradient_are_those_of_the_plain_call(f):
    x = np.array([0.3, 0.5, 0.7])
    differences = [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    gradient = ad.value_and_grad(f, backend="numpy")
    for value, slopes in (gradient(x), gradient(x)):
        assert_allclose(value, f(x), rtol=1e-12)
        assert_allclose(slopes, differences, rtol=1e-6, atol=1e-9)


class Holder:
    def __init__(self):
        self.items = [1]


def by_another_name(holder):
    items = []
    items = holder.items
    items.append(2)


def renamed_on_the_same_line(holder):
    for items in ([], holder.items): items.append(2)  # fmt: skip  # noqa: E701


def inside_a_new_container(holder):
    table = {"items": holder.items}
    table["items"] += [2]


def by_a_bound_method(holder):
    add = holder.items.append
    add(2)


def in_a_comprehension(holder):
    return [items.append(2) for items in [holder.items]]


def by_its_class(holder):
    list.append(holder.items, 2)


def by_setting_an_attribute(holder):
    other = holder
    other.items = [2]


@pytest.mark.parametrize(
    "change",
    [
        by_another_name,
        renamed_on_the_same_line,
        inside_a_new_container,
        by_a_bound_method,
        in_a_comprehension,
        by_its_class,
        by_setting_an_attribute,
    ],
)
def test_bookkeeping_stops_before_it_changes_what_it_did_not_make(change):
    holder = Holder()
    with pytest.raises(NotConstant):
        evaluated("lambda f, holder: f(holder)", change, holder)
    assert holder.items == [1]


def builds_its_own(holder):
    own = Holder()
    own.items = list(holder.items)
    own.items.append(2)
    if not own.items:
        print("never")
    return tuple(own.items)


def test_bookkeeping_may_change_what_it_has_made():
    assert evaluated("lambda f, holder: f(holder)", builds_its_own, Holder()).result == (1, 2)


@pytest.mark.parametrize(
    "clock", [lambda: datetime.datetime.now(), datetime.date.today, lambda: UNNAMED()]
)
def test_the_time_is_no_constant(clock):
    with pytest.raises(NotConstant):
        evaluated("lambda f: f()", clock)


UNNAMED = datetime.datetime.now


def test_a_write_through_flat_reaches_an_array_of_no_dimensions():
    def f(x):
        a = np.zeros(())
        a.flat[0] = x * x
        return a.flat[-1] * x

    assert ad.grad(f, backend="numpy")(2.0) == 12.0
