import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav import checks, toolkit


@pytest.mark.parametrize(
    "value",
    [
        [1, None, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, pd.NA, 3], dtype="Int64"),
        pd.Series([1, pd.NA, 3], dtype=object),
        pd.array([1, None, 3], dtype="Float32"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_kind_of_gap_is_nan_where_allowed_and_named_elsewhere(value):
    np.testing.assert_array_equal(checks.as_array(value, "y", missing=True), [1, np.nan, 3])
    with pytest.raises(lf.InputError, match=r"y\[1\] is nan"):
        checks.as_array(value, "y")


@pytest.mark.parametrize(
    "value",
    [None, [], [1j], [[1], [1, 2]], ["x"], [np.inf], np.array(["2020"], dtype="M8[Y]"), {}],
    ids=repr,
)
def test_what_is_not_numbers_is_named(value):
    with pytest.raises(lf.InputError, match=r"^y "):
        checks.as_array(value, "y", missing=True)


def test_an_array_is_neither_aliased_nor_locked():
    given = np.zeros(2)
    kept, borrowed = checks.as_array(given, "y"), checks.as_array(given, "y", copy=False)
    given[0] = 1
    assert (kept[0], kept.flags.writeable, borrowed.flags.writeable) == (0, False, False)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_covariances_are_forgiven_rounding_only(scale):
    samples = np.random.default_rng(0).normal(size=(3, 8))
    accepted = checks.as_covariance((scale * np.cov(samples.T)).astype(np.float32), "cov")
    assert (accepted == accepted.T).all()
    with pytest.raises(lf.InputError, match="smallest eigenvalue is -"):
        checks.as_covariance(scale * np.array([[1, 2], [2, 1]]), "cov")
    with pytest.raises(lf.InputError, match="symmetric"):
        checks.as_covariance(scale * np.array([[1, 0], [0.5, 1]]), "cov")


@pytest.mark.parametrize("value", [True, "1", [1, 2], None, np.nan])
def test_a_number_is_one_finite_number(value):
    with pytest.raises(lf.InputError, match=r"^size "):
        checks.as_number(value, "size")


def test_a_missing_extra_gives_the_command():
    with pytest.raises(lf.UnavailableError, match=r'pip install "\.\[pandas\]"'):
        toolkit.import_extra("no_such_module", "pandas")


def test_an_unlicensed_mosek_offers_the_free_solver():
    if toolkit.conic_solver() == "MOSEK":
        pytest.skip("MOSEK is licensed here")
    assert toolkit.conic_solver() == "CLARABEL"
    with pytest.raises(lf.UnavailableError, match="clarabel"):
        toolkit.conic_solver("mosek")
