"""Values worked out independently, and the demos that show them."""

import numpy as np
import pytest
from scipy import stats

import leastfav as lf
from leastfav.cli import main
from leastfav_conformity import EDF, ConformityMinimax, Likelihood
from leastfav_models import LocationScale
from tests.leastfav_conformity import examples as ex


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize(
    ("ratio", "value", "risk", "state_risk", "state_b"),
    [
        (0.1, [-0.0000435, 0.1204337], 0.011095164, 21.0522126, 0.1503155),
        (0.5, [-0.0001295, 0.1163493], 0.010468401, 13.8354586, 0.1184526),
        (0.9, [-0.0026498, 0.1000000], 0.009992979, 10.1686331, 0.1020503),
    ],
)
def test_kalman_example(ratio, value, risk, state_risk, state_b, solver):
    given = ex.KALMAN, ex.KALMAN_BOX.grid(a=21, b=21), [Likelihood(ratio=ratio)]
    result = ConformityMinimax(*given, solver=solver).estimate(ex.KALMAN_Y)
    assert result.value == pytest.approx(value, abs=2e-7)
    assert result.risk == pytest.approx(risk, rel=2e-7)
    if solver is None:
        state = ConformityMinimax(*given, target=lf.State(slice(1, None))).estimate(ex.KALMAN_Y)
        assert state.value.shape == (1000,)
        assert state.risk == pytest.approx(state_risk, rel=1e-7)
        assert state.parameters.estimate[1] == pytest.approx(state_b, abs=2e-7)


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize(
    ("index", "values", "risks"),
    [
        (Likelihood, [2.118758, 2.036070, 2.005770], [0.03339978, 0.00717545, 0.00097654]),
        (EDF, [2.446404, 2.26428, 2.11771], [0.20015721, 0.073401, 0.020181]),
    ],
)
def test_multiplicative_example(index, values, risks, solver):
    estimator = ConformityMinimax(ex.PRODUCT, ex.PRODUCT_BOX.grid(201), index(), solver=solver)
    path = estimator.path(ex.PRODUCT_Y, ratio=[0.1, 0.5, 0.9])
    assert path.value.ravel() == pytest.approx(values, abs=5e-6)
    assert path.risk == pytest.approx(risks, rel=5e-6)


def test_nile_region():
    table = ConformityMinimax(ex.NILE, ex.NILE_BOX).estimate(ex.NILE_Y).parameters
    assert table.lowest == pytest.approx([13.25, 91.75], abs=0.25)
    assert table.highest == pytest.approx([88.75, 155.5], abs=0.25)
    assert table.maximum_likelihood**2 == pytest.approx([1469.1, 15099], rel=1e-4)


@pytest.mark.parametrize("ratio", [0.01, 0.5, 0.99])
def test_a_gaussian_mean_has_a_closed_form(ratio):
    y = np.random.default_rng(0).normal(size=25)
    model, box = LocationScale(loc="mu", scale=1.0), lf.Box(mu=(-1.5, 1.5))
    result = ConformityMinimax(model, box, Likelihood(ratio=ratio, pointwise=True)).estimate(y)
    assert result.value == pytest.approx([y.mean()], abs=1e-6)
    assert result.risk == pytest.approx(-2 * np.log(ratio) / 25, rel=1e-5)


@pytest.mark.parametrize("size", [200, 1000])
def test_edf_on_a_long_sample_is_not_beaten_by_one_conforming_node(size):
    rng = np.random.default_rng(size)
    y, grid = 2 * rng.random(size) + 0.1 * rng.normal(size=size), ex.PRODUCT_BOX.grid(1001)
    result = ConformityMinimax(ex.PRODUCT, grid, EDF(ratio=0.5)).estimate(y)
    nodes = grid.nodes[::10]
    distances = np.array(
        [
            stats.ks_1samp(y, lambda x, a=a: ex.PRODUCT.cdf(x, a[None])[0], method="asymp")[0]
            for a in nodes
        ]
    )
    conforming = nodes[distances <= distances.max() / 2]
    assert 0.02 < np.square(conforming - result.value).max() <= result.risk
    assert result.risk - result.risk_lower <= 1e-6 * result.risk


@pytest.mark.parametrize("name", ["nile", "kalman", "multiplicative"])
def test_demo_prints_a_guarantee_and_json_that_loads(name, capsys):
    assert main(["demo", name, "--json"]) == 0
    report = lf.from_json(capsys.readouterr().out)
    assert "The mean square error, given this sample, is at most" in report.text
    assert lf.from_json(report.to_json()) == report


def test_nile_is_the_default_demo(capsys):
    assert main(["demo"]) == 0
    assert "level_std  52.0" in capsys.readouterr().out
