"""joblib's other backends, the limit on threads, and the choice of a conic solver."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import MagicMock

import joblib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401 - so that the list of libraries stays the same
from threadpoolctl import threadpool_info, threadpool_limits

import leastfav as lf
from leastfav.toolkit import conic
from leastfav.toolkit.parallel.threads import single_threaded


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    """Set from a thread that has ended, since the one that sets a limit keeps control of it."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    yield blas_threads()
    limit.restore_original_limits()


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_limits_leave_the_threads_as_they_were(two_threads, first_to_leave):
    blocks = [single_threaded(), single_threaded()]
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        turns = list(zip([one, other], blocks, strict=True))
        for thread, block in turns:
            thread.submit(block.__enter__).result()
            assert blas_threads() == {1}
        for thread, block in turns[first_to_leave], turns[1 - first_to_leave]:
            thread.submit(block.__exit__, None, None, None).result()
        assert blas_threads() == two_threads


def test_limits_nest(two_threads):
    with single_threaded():
        with pytest.raises(KeyError), single_threaded():
            raise KeyError
        assert blas_threads() == {1}
    assert blas_threads() == two_threads


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_other_backends_give_the_same_numbers(backend, two_threads):
    def place():
        return os.getpid(), threading.get_ident()

    def study(**workers):
        return lf.study(
            {"mean": lambda y: y.mean()}, lambda rng: (0, rng.normal(size=3)), **workers
        )

    here, nodes = place(), np.arange(9.0)[:, None]
    model = lf.create("log_likelihood", lambda y, a: float(a) * (place() != here))
    with joblib.parallel_config(backend):
        assert study(runs=70, workers=2) == study(runs=70)
        assert (lf.ParallelModel(model, 2).log_likelihood([1.0], nodes) == nodes[:, 0]).all()
    assert blas_threads() == two_threads


@pytest.mark.filterwarnings("ignore:.*fork")
def test_multiprocessing_refuses_what_cannot_be_pickled():
    lock = threading.Lock()
    with joblib.parallel_config("multiprocessing"), pytest.raises(lf.InputError, match="be sent"):
        lf.study(lambda y: lock and y, lambda rng: (0, 1), runs=2, workers=2)


@pytest.mark.parametrize(
    ("features", "chosen"), [({"pts"}, "CLARABEL"), ({"pts", "pton"}, "MOSEK")]
)
def test_mosek_is_chosen_only_with_a_licence_for_cones(monkeypatch, features, chosen):
    def check_out(feature):
        if feature not in features:
            raise OSError(1008, "no such feature")

    mosek = MagicMock(Error=OSError, feature=SimpleNamespace(pts="pts", pton="pton"))
    mosek.Env().__enter__().checkoutlicense = check_out
    monkeypatch.setitem(sys.modules, "mosek", mosek)
    monkeypatch.setattr(conic, "_mosek_obstacle", conic._mosek_obstacle.__wrapped__)
    assert conic.conic_solver() == chosen
