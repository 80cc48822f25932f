"""Studies against closed forms, on any workers, and the likelihood that is spread over workers."""

import copy
import inspect
import io
import math
import os
import pickle
import subprocess
import sys
import threading
import time

import attrs
import joblib
import numpy as np
import pandas as pd
import pytest

import leastfav as lf
from leastfav.studies.refutation import Tally
from leastfav.testing import Normal
from tests.leastfav.testing.correct import Disc, Interval, MeanInAbsoluteError

TRUTH = {"mu": 1.0, "sigma": 2.0}
DESIGN = lf.Design(Normal(size=4), TRUTH)
COUNTS = lf.create("log_likelihood", lambda y, rate: y * np.log(rate) - rate)


def agrees(average, exact):
    return abs(average.mean - exact) < 4 * average.std_error


def noisy(*shape):
    return lambda rng: (np.zeros(shape), rng.standard_normal(shape))


def claiming(kind, bound, factor=1.0, **fields):
    guarantee = lf.Guarantee(kind=kind, bound=bound, scope="", **fields)
    return lambda y: lf.Estimate(value=factor * y, guarantee=guarantee)


def band(half_width, factor=1.0):
    guarantee = lf.Guarantee(kind="coverage", bound=0.9, scope="")
    return lambda y: Interval(
        value=factor * y,
        lower=factor * y - half_width,
        upper=factor * y + half_width,
        guarantee=guarantee,
    )


def test_a_baseline_has_an_error_and_no_claim():
    (row,) = lf.study(lambda y: {"mu": y.mean()}, DESIGN, runs=2000)
    assert agrees(row.error, 1)
    assert row.error.std_error == pytest.approx((2 / 2000) ** 0.5, rel=0.15)
    assert (row.kind, row.bound, row.coverage, row.refuted) == ("none", None, None, None)


def test_conditional_error_is_judged_by_coverage():
    table = lf.study(
        {
            "true": claiming("conditional_error", 1.96**2, confidence=0.95),
            "false": claiming("conditional_error", 1.0, confidence=0.95),
            "no level": claiming("conditional_error", 1.0),
        },
        noisy(1),
    )
    assert agrees(table["true"].coverage, 0.95)
    assert agrees(table["false"].coverage, 0.6827)
    assert [row.refuted for row in table] == [False, True, None]


def test_mean_square_error_and_its_fall_are_per_vector():
    table = lf.study(
        [
            claiming("mean_square_error", 3),
            claiming("mean_square_error", 2.7),
            claiming("fall_in_risk", 2.25, factor=0.5),
            claiming("fall_in_risk", 2.5, factor=0.5),
        ],
        noisy(5, 3),
    )
    assert all(
        agrees(row.measured, exact) for row, exact in zip(table, [3, 3, 2.25, 2.25], strict=True)
    )
    assert agrees(table["<lambda>"].error, 15)
    assert [row.refuted for row in table] == [False, True, False, True]


def test_a_skewed_fall_that_just_attains_its_bound_is_seldom_accused():
    falls = np.random.default_rng(0).chisquare(1, (1000, 100))
    outcomes = (Tally(runs[:, None], np.ones((100, 1)), -1, is_share=False) for runs in falls)
    assert sum(tally.refutes(1e-3) for tally in outcomes) <= 4


def test_a_strangers_kind_of_guarantee_is_attacked_and_stored():
    table = lf.study([MeanInAbsoluteError(), MeanInAbsoluteError(0.8)], DESIGN)
    assert [(row.kind, row.refuted) for row in table] == [
        ("absolute_error", False),
        ("absolute_error", True),
    ]
    assert agrees(table.rows[0].measured, (2 / np.pi) ** 0.5)
    assert "absolute error ≤ 0.797885" in str(lf.from_json(table.to_json()))
    with pytest.raises(lf.InputError, match="subclass Guarantee"):
        lf.Guarantee(kind="absolute_error", bound=1, scope="")


def test_the_truth_may_be_drawn_from_a_strangers_set():
    assert agrees(
        lf.study(lambda y: 0, lf.Design(Normal(), Disc(), target="mu")).rows[0].error, 0.25
    )


def test_one_bad_step_is_found_and_many_good_ones_are_not_accused():
    spike = np.where(np.arange(500) == 7, 1.5, 0.5)[:, None]
    good, bad = lf.study(
        [claiming("error_per_step", 2), claiming("error_per_step", 2, factor=spike)],
        noisy(500, 2),
        runs=200,
    )
    assert (agrees(good.measured, 2), good.refuted) == (True, False)
    assert (agrees(bad.measured, 4.5), bad.refuted) == (True, True)


def test_a_band_must_hold_for_each_entry():
    good, bad = lf.study([band(1.645), band(np.array([9, 9, 9, 1]))], noisy(4))
    assert (agrees(good.coverage, 0.9), good.refuted) == (True, False)
    assert bad.coverage.mean > 0.9
    assert (agrees(bad.measured, 0.6827), bad.refuted) == (True, True)


def test_few_runs_give_no_verdict_and_no_certain_share():
    (row,) = lf.study(band(100), noisy(1), runs=10)
    assert (row.refuted, row.coverage.mean) == (None, 1)
    assert row.coverage.std_error > 0.05
    assert "nan" not in str(lf.study([np.sum, band(1)], noisy(1), runs=1))


def test_a_hidden_state_is_judged_under_the_true_model():
    model = lf.create("state_space", transition=0, process_std="b", noise_std=1, initial_cov=1)
    design = lf.Design(model, {"b": 1}, like=np.zeros(3), target="state")
    raw, halved = lf.study([np.asarray, band(1, factor=0.5)], design, runs=300)
    assert agrees(raw.error, 3)
    assert halved.error.mean == pytest.approx(1.5)
    assert halved.coverage.mean == pytest.approx(math.erf(1))


def test_a_filter_claims_nothing_of_its_diffuse_steps():
    model = lf.create(
        "state_space", transition=[[1, 1], [0, 1]], process_std=1, observation=[1, 0], noise_std=1
    )

    def design(rng):
        slope = 1000 + rng.standard_normal(6).cumsum()
        level = np.cumsum(np.roll(slope, 1) + rng.standard_normal(6))
        return np.column_stack([level, slope]), level + rng.standard_normal(6)

    (row,) = lf.study(lf.create("robust_kalman_filter", model, 0, 0), design, runs=60)
    assert (row.kind, row.failed, row.refuted) == ("error_along_path", 0, False)
    assert row.measured.mean < 10 < 1e5 < row.error.mean


def test_a_fall_in_risk_is_from_the_unshrunk_estimate():
    noise = lf.create("conditionally_gaussian", 6, 1, 1)
    model = lf.LinearModel(np.vstack([np.eye(3)] * 2))
    estimator = lf.create(
        "shrinkage", model, lf.Ball(0), noise=noise, constant="paper", positive_part=False
    )
    (row,) = lf.study(estimator, lambda rng: (np.zeros(3), rng.standard_normal(6)))
    assert agrees(row.measured, 4 / np.pi)
    assert row.bound.mean == pytest.approx(4 / np.pi)


@pytest.mark.parametrize("design", [DESIGN, lambda rng: DESIGN(rng)], ids=["Design", "function"])
def test_each_estimate_meets_the_truth_of_its_own_target(design):
    only = lf.FiniteSet(sigma=[5], mu=[3])  # not the model's order
    estimators = [
        lf.create("maximum_likelihood", Normal(), only, target=target)
        for target in (None, "sigma", lambda mu, sigma: mu * sigma)
    ]
    table = lf.study([*estimators, lambda y: [1, 3]], design, runs=3)
    assert [row.error.mean for row in table] == [13, 9, 169, 1]
    assert table["MaximumLikelihood 2"].error.std_error == 0


def test_a_method_has_the_target_of_its_estimator():
    nodes = lf.FiniteSet(mu=[1], sigma=[2])
    minimax = lf.create("conformity_minimax", Normal(), nodes, target=lambda mu: 10 * mu)
    row = lf.study(minimax.band, lf.Design(Normal(), nodes, target="mu"), runs=2)["band"]
    assert (row.error.mean, row.coverage.mean) == (0, 1)


def test_a_series_is_read_by_its_labels():
    assert (
        lf.study(lambda y: pd.Series({"sigma": 2, "mu": 1}), DESIGN, runs=2).rows[0].error.mean == 0
    )


def test_weights_count_and_need_a_design():
    target = lf.Weighted(("mu", 10), ("sigma", 1))
    estimator = lf.create("bayes", Normal(), lf.FiniteSet(mu=[3], sigma=[5]), target=target)
    assert lf.study(estimator, DESIGN, runs=2)["Bayes"].error.mean == 409
    with pytest.raises(lf.InputError, match="Use a Design"):
        lf.study(estimator, noisy(2))


def test_a_truth_that_attains_the_bound_is_covered():
    corners = lf.FiniteSet(mu=[0.1, 0.7], sigma=[0.3, 1.9])
    minimax = lf.create("conformity_minimax", Normal(), corners, [])
    (row,) = lf.study(minimax, lf.Design(Normal(size=2), corners), runs=20)
    assert row.error.mean == pytest.approx(row.bound.mean)
    assert row.coverage.mean == 1


def test_the_truth_may_be_drawn_from_a_set():
    design = lf.Design(Normal(), lf.Box(sigma=(1, 1), mu=(-3, 3)), target="mu")
    assert agrees(lf.study(lambda y: 0, design).rows[0].error, 3)


def test_samples_are_shared_protected_and_can_be_drawn_again():
    def vandal(y):
        y[:] = 0
        return y

    designs = {"short": noisy(2), "long": noisy(3)}
    table = lf.study({"vandal": vandal, "y": np.asarray, "-y": np.negative}, designs, runs=9, rng=5)
    assert table["long", "y"].minus(table["long", "-y"]) == lf.Average(mean=0.0, std_error=0.0)
    assert table["long", "y"].errors[4] == (designs["long"](table.generator(4))[1] ** 2).sum()
    alone = lf.study({"y": np.asarray}, designs["long"], runs=6, rng=5)
    assert (alone["y"].errors == table["long", "y"].errors[:6]).all()
    fresh = lf.study(np.asarray, noisy(1), runs=3, rng=None)
    assert fresh == lf.study(np.asarray, noisy(1), runs=3, rng=fresh.seed)
    with pytest.raises(lf.InputError, match="Name the design"):
        table["y"]
    with pytest.raises(lf.InputError, match="Did you mean 'long'"):
        table["lung", "y"]


def fragile_study(**settings):
    def design(rng):
        y = rng.standard_normal(1)
        if y[0] < -1.5:
            raise OSError("no data")
        return 0, y

    def fragile(y):
        if y[0] > 1:
            raise lf.ContradictionError("too large")
        return y if y[0] < 0.5 else np.nan

    sound = claiming("conditional_error", 4, confidence=0.9)
    estimators = {"fragile": fragile, "sound": sound, "never": lambda y: 1 / 0}
    return lf.study(estimators, design, runs=100, **settings)


def test_failures_are_counted_by_cause_and_lose_nothing_else():
    table = fragile_study()
    y = np.array([table.generator(run).standard_normal() for run in range(100)])
    expected = {
        "OSError": y < -1.5,
        "ContradictionError": y > 1,
        "InputError": (y >= 0.5) & (y <= 1),
    }
    assert {failure.error: failure.runs for failure in table["fragile"].failures} == {
        error: tuple(np.flatnonzero(runs)) for error, runs in expected.items()
    }
    assert table["fragile"].error.mean == pytest.approx(np.mean(y[(y >= -1.5) & (y < 0.5)] ** 2))
    assert (table["sound"].failed, table["never"].failed) == ((y < -1.5).sum(), 100)
    assert f"first in run {(y > 1).argmax()}: too large" in str(table)


def test_a_study_is_stored_and_tabulated(tmp_path):
    (table := fragile_study()).save(tmp_path / "study.json")
    assert lf.load(tmp_path / "study.json") == pickle.loads(pickle.dumps(table)) == table
    assert str(lf.load(tmp_path / "study.json")) == str(table)
    assert "&lt;lambda&gt;" in lf.study(lambda y: y, noisy(1), runs=2)._repr_html_()
    frame = table.to_pandas()
    assert frame.loc["sound", "coverage_se"] == table["sound"].coverage.std_error
    assert frame["failed"].tolist() == [row.failed for row in table]


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (1.23456, 0.0456, "1.235 ± 0.046"),
        (1.23456e-12, 4.56e-14, "1.235e-12 ± 4.6e-14"),
        (1.23456e12, 4.56e10, "1.235e+12 ± 4.6e+10"),
        (1 / 3, 0.0, "0.333333"),
    ],
)
def test_averages_print_the_digits_that_matter(mean, error, text):
    assert str(lf.Average(mean=mean, std_error=error)) == text


@pytest.mark.parametrize(("terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_progress_shows_on_a_terminal_only(terminal, progress, monkeypatch, capsys):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    lf.study(np.asarray, noisy(1), runs=7, progress=progress)
    assert "/7" in stream.getvalue() if terminal and progress else not stream.getvalue()
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"estimators": []}, "at least one entry"),
        ({"estimators": ["bayes"]}, "entry of estimators"),
        ({"estimators": Normal}, "the class Normal"),
        ({"estimators": np.sum}, r"judge 'sum'.*shape \(\).*\(2,\)"),
        ({"estimators": np.transpose, "design": noisy(2, 3)}, r"shape \(3, 2\)"),
        ({"estimators": claiming("coverage", 0.9)}, "lower and upper"),
        ({"design": Normal()}, r"Design\(model, truth\)"),
        ({"design": lambda rng: rng.random(2)}, r"pair \(truth, y\)"),
        ({"design": lambda rng: ([0, np.nan], [1, 2])}, "truth must be finite"),
        ({"runs": 0}, "runs"),
        ({"runs": 10**9}, "the limit is"),
        ({"rng": -1}, "rng"),
        ({"progress": "no"}, "progress"),
        *(({"workers": workers}, "workers must") for workers in (0, -2, 1.5, True, "all")),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises(lf.InputError, match=words):
        lf.study(**{"estimators": np.asarray, "design": noisy(2)} | change)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: lf.Design(Normal(), [0, 1]), "by name"),
        (lambda: lf.Design(Normal(), {"mu": 0}), "sigma"),
        (lambda: lf.Design(Normal(), TRUTH | {"mu": np.nan}), r"truth\['mu'\]"),
        (lambda: lf.Design(Normal(), TRUTH, like=[1, 2]), "simulate_like"),
        (lambda: lf.Design(Normal(), TRUTH, target="state"), "state_moments"),
        (lambda: lf.ParallelModel(lf.LinearModel(1)), "ParametricModel"),
        (lambda: lf.ParallelModel(Normal(), batches=0), "batches"),
    ],
)
def test_bad_components_are_refused(build, words):
    with pytest.raises(lf.InputError, match=words):
        build()


def test_heavy_libraries_load_on_first_use():
    code = "import sys, leastfav; sys.exit(bool({'joblib', 'tqdm', 'dask'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_dask_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(lf.UnavailableError, match=r"\[dask\]"):
        lf.study(np.asarray, noisy(1), workers="dask")


def elsewhere():
    """An estimator that fails in this process."""
    here = os.getpid()
    return lambda y: y if os.getpid() != here else np.nan


def test_the_numbers_do_not_depend_on_the_workers():
    assert fragile_study(workers=2) == fragile_study(workers=1)
    assert lf.study(elsewhere(), noisy(1), runs=5).rows[0].failed == 5
    with joblib.parallel_config(n_jobs=2):
        assert lf.study(elsewhere(), noisy(1), runs=5).rows[0].failed == 0


def test_a_worker_keeps_what_an_estimator_remembers():
    class Remembers:
        solved = False

        def estimate(self, y):
            first, self.solved = not self.solved, True
            return float(first)

    assert lf.study(Remembers(), noisy(), runs=64, workers=2).rows[0].errors.sum() <= 2


def survives_a_crash(workers):
    """One estimator ends its own process on one sample."""
    expected = lf.study({"a": np.asarray, "b": np.asarray}, noisy(1), runs=40)
    fatal = expected["a"].errors[2]

    def crashes(y):
        return os._exit(1) if y[0] ** 2 == fatal else y

    table = lf.study({"a": crashes, "b": np.asarray}, noisy(1), runs=40, workers=workers)
    assert [(f.error, f.runs) for f in table["a"].failures] == [("WorkerDiedError", (2,))]
    assert (np.delete(table["a"].errors == expected["a"].errors, 2)).all()
    return table["b"] == expected["b"]


def refuses_a_lock(workers):
    lock = threading.Lock()
    with pytest.raises(lf.InputError, match="could not be sent"):
        lf.study(lambda y: lock and y, noisy(1), runs=2, workers=workers)


def test_a_crash_of_a_local_process_costs_one_estimate():
    assert survives_a_crash(2)


def test_what_cannot_be_pickled_is_refused():
    refuses_a_lock(2)


def test_a_parallel_model_gives_the_same_likelihood_and_errors():
    parallel, y = lf.ParallelModel(COUNTS, 2, batches=5), np.array([1.0, 4.0])
    for count in 1, 2, 103:
        nodes = np.linspace(0, 3, count)[:, None]
        assert (parallel.log_likelihood(y, nodes) == COUNTS.log_likelihood(y, nodes)).all()
    with pytest.raises(lf.InputError, match="rate=-1"):
        parallel.log_likelihood(y, [[1.0], [-1.0]])
    where = lf.ParallelModel(lf.create("log_likelihood", lambda y, a: float(os.getpid())), 2)
    assert os.getpid() not in where.log_likelihood(y, nodes[:4])


def test_a_parallel_model_has_just_the_abilities_of_its_model():
    parallel = pickle.loads(pickle.dumps(lf.ParallelModel(Normal(size=3), 1)))
    assert isinstance(parallel, lf.HasCdf)
    assert not isinstance(parallel, lf.HasHiddenState)
    assert inspect.getattr_static(parallel, "cdf")  # as Python 3.12 looks for an ability
    assert parallel.size == 3
    box = lf.Box(mu=(-1, 1), sigma=(0.5, 2))
    lf.testing.check_model(attrs.evolve(parallel, batches=2), box, effort=0.05)


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback. A nanny replaces one that dies."""
    import dask
    import distributed

    with (
        # Otherwise the cluster drops a worker whose replacement is not up 15 s later.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_cluster_that_loses_a_worker_midway_gives_the_same_numbers(client, tmp_path):
    expected = lf.study({"y": np.asarray}, noisy(1), runs=200)
    halfway, victim = expected["y"].errors[100], tmp_path / "victim"

    def killed_once(y):
        if y[0] ** 2 == halfway and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        time.sleep(0.002)
        return y

    before = set(client.run(os.getpid).values())
    assert lf.study({"y": killed_once}, noisy(1), runs=200, workers=client) == expected
    assert int(victim.read_text()) in before - set(client.run(os.getpid).values())


@pytest.mark.filterwarnings("ignore:`apply_async` is deprecated")  # joblib, of its own Dask backend
def test_a_cluster_is_named_in_three_ways(client):
    expected = fragile_study()
    assert fragile_study(workers="dask") == expected
    with joblib.parallel_config("dask"):
        assert fragile_study() == expected
    refuses_a_lock(client)


def test_a_parallel_model_on_a_cluster(client):
    parallel, grid = lf.ParallelModel(COUNTS, client, batches=4), lf.Box(rate=(1, 5)).grid(9)
    results = [lf.create("bayes", model, grid).estimate([1, 4]) for model in (parallel, COUNTS)]
    assert results[0] == results[1]
    assert copy.deepcopy(parallel).workers == 1


def test_a_run_that_kills_every_dask_worker_costs_one_estimate(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    assert survives_a_crash(client)
