import coverage_page
import pytest


def test_most_of_numpy_is_covered():
    assert coverage_page.covered_share(*coverage_page.numpy_coverage().values()) >= 0.95


def test_the_page_is_current():
    written = coverage_page.PAGE.read_text(encoding="utf-8")
    if coverage_page.libraries() not in written:
        pytest.skip("the page lists the names of other versions of NumPy and SciPy")
    assert written == coverage_page.render(), "run: python tests/library/coverage_page.py"


def test_most_calls_are_native():
    """`test_row_keeps_its_tier` holds each row to what it states."""
    native, total = coverage_page.native_counts()
    assert native / total >= 0.9
