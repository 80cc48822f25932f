"""What the plots draw is read back from the axes, and compared with values found independently."""

import io
import os
import pickle
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import leastfav as lf
from leastfav import toolkit
from leastfav.cli import demo, main
from leastfav_conformity import EDF, ConformityMinimax, Likelihood
from leastfav_conformity.plots import plot_edf, plot_prior
from leastfav_conformity.plots.surface import surface
from leastfav_models import LocationScale, NonlinearRegression, StateSpace
from leastfav_shrinkage import ConditionallyGaussian, Shrinkage
from leastfav_shrinkage.plots import plot_improvement, plot_shrinkage
from leastfav_wasserstein import RobustKalmanFilter, WassersteinBall, WassersteinMinimax

PROBLEMS = Path(__file__).parent.parent / "docs" / "examples" / "problems"
NONE = lf.Guarantee(kind="none", scope="a test")
Y = np.random.default_rng(0).normal(1, 2, 20)
MEAN, NORMAL = LocationScale(loc="mu", scale=2.0), LocationScale(loc="mu", scale="sigma")
LINE, PLANE = lf.Box(mu=(-3, 5)), lf.Box(sigma=(0.5, 6), mu=(-3, 5))
HALF = Likelihood(ratio=0.5)
ROBUST = WassersteinMinimax(lf.LinearModel(1), WassersteinBall(1, 2), WassersteinBall(1, 2))
SHRINKAGE = Shrinkage(ConditionallyGaussian(4, 1, 4), lf.Ball(3))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax, label):
    return next(a for a in ax.get_children() if str(a.get_label()).startswith(label))


def line(ax, label):
    return drawn(ax, label).get_xydata().T


def band(ax, label):
    """x, and the lowest and highest point of the shading at each."""
    x, y = drawn(ax, label).get_paths()[0].vertices.T
    ends = pd.Series(y).groupby(x).agg(["min", "max"])
    return ends.index.to_numpy(), *ends.to_numpy().T


def printed(ax):
    """Every piece of text as it is rendered. Mathematics would come apart into letters."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    texts = ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    return {(text.text or "").lstrip("\u200b") for text in texts}


def test_a_plot_makes_its_own_axes_and_leaves_the_settings_alone():
    plt.close("all")
    plt.switch_backend("agg")
    before = dict(mpl.rcParams)
    ax = SHRINKAGE.estimate([0, 3, 0, 0]).plot()
    assert ax is plt.gca()
    plt.close(ax.figure)
    assert dict(mpl.rcParams) == before


def test_a_fit_is_drawn_from_left_to_right_in_its_band(ax):
    model = NonlinearRegression(lambda x, b: b * x, np.arange(20.0), noise_std=2.0)
    fit = ConformityMinimax(model, lf.Box(b=(-1, 1))).band(Y, lf.Prediction([7.0, 1.0, 3.0]))
    ax.set_ylabel("mine")
    assert lf.from_json(fit.to_json()).plot(ax) is ax
    order = [1, 2, 0]
    np.testing.assert_allclose(line(ax, "estimate"), [[1, 3, 7], fit.value[order]])
    np.testing.assert_allclose(band(ax, "95% band")[1:], [fit.lower[order], fit.upper[order]])
    assert ax.get_ylabel() == "mine"


def test_a_filtered_state_has_its_own_bound(ax):
    model = StateSpace(
        transition=0.9 * np.eye(2), process_cov=np.eye(2), observation=[1, 2], noise_cov=1,
        initial_cov=1,
    )  # fmt: skip
    result = RobustKalmanFilter(model, 0.2, 0.2).estimate(np.stack([Y, -Y])[..., None])
    result.plot(ax, column=1, series=1)
    _, lower, upper = band(ax, "±")
    np.testing.assert_allclose(line(ax, "column 1")[1], result.value[1, :, 1])
    np.testing.assert_allclose((upper - lower) ** 2 / 4, result.state_risks[1, :, 1])
    assert ax.get_title("right") == "series 1 of 2"


def test_a_long_band_is_thinned_but_never_narrowed(ax):
    x, reach = np.arange(50_000), np.random.default_rng(0).exponential(size=50_000)
    lf.plots.curve(ax, x, 0 * x, lf.plots.Limits.around(0 * x, reach, "band"))
    corners, lower, upper = band(ax, "band")
    assert len(corners) <= 4000
    assert (np.interp(x, corners, upper) >= reach).all()
    assert (np.interp(x, corners, lower) <= -reach).all()


def test_written_limits_are_rounded_outward_and_keep_their_digits(ax):
    limits = lf.plots.Limits(1e8 + np.array([0.12399]), 1e8 + np.array([0.45601]), "band")
    lf.plots.values(ax, ["a"], 1e8 + np.array([0.3]), limits)
    assert ax.texts[0].get_text() == "100000000.3\n(100000000.123 to 100000000.457)"


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=40, tz="UTC"),
        pd.period_range("2020", periods=40, freq="M"),
        pd.DatetimeIndex([*pd.date_range("2020", periods=39), None]),
        pd.MultiIndex.from_product([["a", "b"], range(20)]),
        pd.Index([1.5, "b"] * 20),
    ],
    ids=["dates", "periods", "missing date", "levels", "mixed"],
)
def test_any_index_labels_a_curve(index, ax):
    value = np.arange(40.0)
    lf.Estimate(value=value, names=tuple(index), guarantee=NONE).plot(ax)
    np.testing.assert_array_equal(line(ax, "estimate")[1], value)
    assert any("2020" in text or "b" in text for text in printed(ax))


def test_the_path_shows_each_level_with_its_bound(ax):
    path = ConformityMinimax(NORMAL, PLANE.grid(21), HALF).path(Y, ratio=[0.9, 0.1])
    levels, lower, upper = band(path.plot(ax, parameter="mu"), "±")
    tables = [result.parameters for result in (path[1], path[0])]
    assert list(levels) == [0.1, 0.9]
    np.testing.assert_allclose((lower + upper) / 2, [table.estimate[1] for table in tables])
    np.testing.assert_allclose((upper - lower) / 2, [table.worst_error[1] for table in tables])
    np.testing.assert_allclose(line(path.plot_risk(ax), "certified")[1], path.risk[::-1])


@pytest.mark.parametrize(
    "where",
    [LINE, lf.Box(mu=(-1e6, 1e6)), LINE.grid(201), lf.FiniteSet(mu=np.linspace(3, -1, 60))],
    ids=repr,
)
def test_the_prior_stands_over_the_likelihood(where, ax):
    estimator = ConformityMinimax(MEAN, where, HALF)
    prior = (result := estimator.estimate(Y)).least_favorable
    assert plot_prior(estimator, Y, ax, result=result) is ax
    mu, height = line(ax, "likelihood")
    expected = stats.norm.pdf(mu, Y.mean(), 2 / len(Y) ** 0.5)
    np.testing.assert_allclose(height, expected / expected.max(), atol=1e-9)
    assert (height > 0.5).sum() > 10
    assert max(height[0], height[-1]) < 0.01
    for label, weights in ("least", np.exp(prior.log_prior)), ("its", prior.posterior):
        atoms, shown = line(ax, label)
        assert shown.sum() == pytest.approx(1)
        assert shown @ atoms == pytest.approx(weights @ prior.nodes[:, 0], abs=0.02)


def test_other_parameters_are_profiled_out(ax):
    plot_prior(ConformityMinimax(NORMAL, PLANE), Y, ax, parameters="mu")
    mu, height = line(ax, "profile likelihood")
    np.testing.assert_allclose(height, (1 + (mu - Y.mean()) ** 2 / Y.var()) ** -10, atol=0.01)


def test_a_narrow_ridge_among_three_parameters_is_shown_whole():
    x = np.linspace(4, 6, 20)
    model = NonlinearRegression(lambda x, a, b: a + b * x, x, noise_std="s")
    box = lf.Box(s=(0.1, 50, "log"), b=(-500, 500), a=(-900, 900))
    slope, intercept = np.polyfit(x, Y, 1)
    best = [[np.std(Y - intercept - slope * x), slope, intercept]]
    (a, b), heights, _ = surface(model, Y, box, [2, 1], np.array(best))
    squares = np.square(Y - a[:, None, None] - b[:, None] * x).mean(axis=-1)
    expected = -10 * np.log(2 * np.pi * np.e * squares)
    high = expected > expected.max() - 6
    np.testing.assert_allclose(heights[high], expected[high], atol=0.03)
    assert high.sum() > 50
    assert high.sum() == high[1:-1, 1:-1].sum()


@pytest.mark.parametrize(
    "where",
    [PLANE, PLANE.grid(21), lf.FiniteSet(PLANE.sample(200, 0), PLANE.parameters)],
    ids=repr,
)
def test_two_parameters_follow_the_order_asked_for(where, ax):
    estimator = ConformityMinimax(NORMAL, where, HALF)
    result = estimator.estimate(Y)
    plot_prior(estimator, Y, ax, result=result, parameters=["mu", "sigma"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mu", "sigma")
    np.testing.assert_allclose(line(ax, "estimate").ravel(), result.value[::-1])
    rings = ax.collections[-1]
    center = np.average(rings.get_offsets(), axis=0, weights=rings.get_sizes() - 8)
    np.testing.assert_allclose(center, result.value[::-1], atol=0.03)


@pytest.mark.parametrize(
    ("index", "label", "reach"),
    [
        (HALF, "95% Kolmogorov", 0.29408),  # the tabulated critical values for 20 observations
        (EDF(confidence=0.99), "99% Kolmogorov", 0.35241),
        (EDF(distance=0.2), "band of distance", 0.2),
    ],
)
def test_the_edf_has_the_band_of_its_index(index, label, reach, ax):
    plot_edf(ConformityMinimax(MEAN, LINE.grid(101), index), np.append(Y, np.nan), ax)
    x, steps = line(ax, "EDF")
    np.testing.assert_allclose(steps[2:-1:2], stats.ecdf(Y).cdf.evaluate(x[2:-1:2]))
    assert band(ax, label)[2][0] == pytest.approx(reach, abs=1e-5)


@pytest.mark.parametrize("pointwise", [True, False])
def test_a_ratio_sets_the_edf_band_between_the_extreme_distances(pointwise, ax):
    grid = LINE.grid(41)
    distances = [stats.kstest(Y, stats.norm(mu, 2).cdf).statistic for mu in grid.nodes[:, 0]]
    ratio = 0.5 if pointwise else 0
    plot_edf(ConformityMinimax(MEAN, grid, EDF(ratio=ratio, pointwise=pointwise)), Y, ax)
    expected = max(distances) - ratio * np.ptp(distances)
    assert band(ax, "band at ratio")[2][0] == pytest.approx(expected)


def test_a_regression_shows_the_edf_of_its_residuals(ax):
    model = NonlinearRegression(lambda x, b: b + 0 * x, np.arange(20.0), noise_std=2.0)
    plot_edf(ConformityMinimax(model, lf.Box(b=(-3, 5))), Y, ax)
    expected = stats.norm.cdf(np.sort(Y), Y.mean(), 2)
    np.testing.assert_allclose(line(ax, "EDF")[0][1:-1:2], expected, atol=1e-5)


def test_raw_and_shrunk_values(ax):
    assert plot_shrinkage(SHRINKAGE, [0, 3, 0, 0], ax) is ax
    np.testing.assert_allclose(line(ax, "raw")[0], [0, 3, 0, 0])
    np.testing.assert_allclose(line(ax, "shrunk")[0], [0, 2.4, 0, 0])
    raw, shrunk = line(plot_shrinkage(SHRINKAGE, np.tile([0, 3, 0, 0], (9000, 1)), ax), "20,000 of")
    np.testing.assert_allclose(shrunk, 0.8 * raw)
    radii, falls = line(plot_improvement(SHRINKAGE, ax), "guaranteed")
    assert np.interp(3, radii, falls) == pytest.approx(0.36)


def test_the_region_agrees_with_the_verdicts(ax):
    assert ROBUST.solve().plot_saddle_region(ax, signal_radii=[4, 1.5, 2]) is ax
    region = drawn(ax, "a saddle point exists").get_paths()[0]
    for radius, critical in line(ax, "critical").T:
        for factor in 0.9, 1.1:
            balls = WassersteinBall(1, radius), WassersteinBall(1, factor * critical)
            exists = WassersteinMinimax(lf.LinearModel(1), *balls).solve().saddle_point
            assert (
                exists == (factor < 1) == region.contains_point((radius - 1e-6, factor * critical))
            )


def test_the_region_of_white_signal_and_noise_is_a_hyperbola(ax):
    # Each of d coordinates gets the radii over √d, and is critical where their product is 1.
    ball = WassersteinBall(np.eye(2), 0)
    WassersteinMinimax(lf.LinearModel(np.eye(2)), ball, ball).solve().plot_saddle_region(ax)
    radii, critical = line(ax, "critical")
    np.testing.assert_allclose((radii * critical)[8:], 2, rtol=1e-2)


def test_bounds_and_estimate_against_the_radius(ax):
    path = ROBUST.path(noise_radii=[2, 0])
    np.testing.assert_allclose(line(path.plot(ax), "best affine")[:, 1], [2, 5], rtol=1e-5)
    np.testing.assert_allclose(line(ax, "maximin")[:, 1], [2, 4.5], rtol=1e-5)
    # Without doubt about the noise, the signal's worst variance is 9.
    np.testing.assert_allclose(line(path.plot(ax, y=10), "estimate")[1], [9, 5], rtol=1e-2)
    assert ax.get_xlabel() == "noise radius"


LABELS = ["$1 to $5", r"$\frac$", r"a\$b", "_hidden", "<b>&", "50%"]


@pytest.mark.parametrize("parse_math", [True, False])
def test_users_labels_stay_plain_text(parse_math):
    with mpl.rc_context({"text.parse_math": parse_math}):
        for value in np.ones(6), np.ones((3, 6)):
            result = lf.Estimate(value=value, names=LABELS, guarantee=NONE)
            panel = lf.plots.titled("$x$ and $y$", result.plot)
            (ax,) = lf.plots.figure([panel], Figure().add_subplot())
            assert printed(ax) >= {*LABELS, "$x$ and $y$"}


TABLE = lf.Estimate(value=np.ones((3, 2)), names=("left", "right"), guarantee=NONE)
ON_LINE = ConformityMinimax(MEAN, LINE.grid(11), HALF)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda ax: TABLE.plot(ax.figure), "ax must be"),
        (lambda ax: TABLE.plot(ax, column="rigth"), "Did you mean 'right'"),
        (lambda ax: TABLE.plot(ax, series=1), "series must be below 1"),
        (lambda ax: plot_prior(ON_LINE, Y, ax, parameters="m"), "Did you mean 'mu'"),
        (lambda ax: plot_prior(ON_LINE, Y, ax, parameters=["mu"] * 2), "two different"),
        (lambda ax: plot_prior(ON_LINE.estimate(Y), Y, ax), "estimator must be"),
        (lambda ax: plot_edf(ON_LINE, Y, ax, result=TABLE), "result must be"),
        (lambda ax: ON_LINE.path(Y, ratio=[0.5]).plot(ax, parameter="s"), "Unknown parameter"),
        (lambda ax: ROBUST.solve().plot_saddle_region(ax, signal_radii=[0]), "signal_radii"),
        (lambda ax: ROBUST.path([1, 2]).plot(ax, y=[1, 2]), "one vector"),
        (lambda ax: lf.Report(text="", results={"a": TABLE}).plot([ax, ax]), "each of the 1"),
        (lambda ax: lf.Report(text="", results={"a": "words"}).plot(), "nothing to plot"),
    ],
)
def test_bad_arguments_are_refused_by_name(draw, words, ax):
    with pytest.raises(lf.InputError, match=words):
        draw(ax)


@pytest.mark.parametrize(
    "name", ["nile", "kalman", "multiplicative", "saddle", "shrinkage", "tracking"]
)
def test_every_demo_is_drawn(name, tmp_path, capsys):
    assert main(["demo", name, "--json", "--plot", str(tmp_path / "demo.svg")]) == 0
    assert (tmp_path / "demo.svg").read_text(encoding="utf-8").count('id="legend_') >= 2
    assert lf.from_json(capsys.readouterr().out).panels()


def test_a_report_with_its_own_plots_pickles_and_compares():
    report = lf.Report(text="", results={})
    copy = pickle.loads(pickle.dumps(report.drawn_as(lf.plots.titled("t", TABLE.plot))))
    assert copy == report
    assert (len(copy.panels()), len(report.panels())) == (1, 0)


def test_a_third_partys_demo_is_drawn_with_no_code_of_its_own(tmp_path, monkeypatch):
    results = {"$a$": TABLE, "runs": {"errors": [1, 2], "n": 3}, "note": "words", "both": (Y, None)}
    report = lf.Report(text="Mine.", results=results)

    class Plugin:
        @staticmethod
        @lf.hookimpl
        def leastfav_register(registry):
            registry.add_demo("mine", lambda: report)

    (registry := toolkit.Registry()).register("theirs", Plugin)
    monkeypatch.setattr(demo, "default_registry", lambda: registry)
    assert main(["demo", "mine", "--plot", str(tmp_path / "mine.PDF")]) == 0
    assert (tmp_path / "mine.PDF").read_bytes().startswith(b"%PDF")
    axes = report.plot(Figure().subplots(2, 2))
    assert printed(axes[0]) >= {"$a$", "left", "runs: errors", "runs: n", "both: 0"}


@pytest.mark.parametrize("name", ["decay", "nile", "sensors"])
def test_a_problem_file_is_drawn(name, tmp_path):
    assert main(["run", str(PROBLEMS / f"{name}.toml"), "--plot", str(tmp_path / "a.svg")]) == 0
    assert (tmp_path / "a.svg").read_text(encoding="utf-8").count('id="legend_') >= 2


@pytest.mark.parametrize("points", [101, 5])
def test_a_state_gets_a_band_on_any_grid(points, ax):
    model = StateSpace(transition=1.0, process_std=1.0, noise_std="s")
    estimator = ConformityMinimax(model, lf.Box(s=(0.5, 6)).grid(points), HALF, target="state")
    result = estimator.estimate(Y)
    result.panels(estimator, Y)[0](ax)
    np.testing.assert_array_equal(line(ax, "estimate")[1], result.value)
    assert "95% band" in ax.get_legend_handles_labels()[1]


def test_the_command_needs_no_display_and_loads_matplotlib_only_to_draw(tmp_path):
    script = (
        "import sys; from leastfav.cli import main\n"
        "main(sys.argv[1:3]); assert 'matplotlib' not in sys.modules\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    environment = {key: item for key, item in os.environ.items() if "DISPLAY" not in key}
    arguments = "run", PROBLEMS / "plots.toml", "--plot", tmp_path / "a.png"
    subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=environment | {"MPLBACKEND": "tkagg"},
        check=True,
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", [["demo", "nile"], ["run", str(PROBLEMS / "nile.toml")]])
@pytest.mark.parametrize(
    ("file", "words", "code"),
    [
        ("a.docx", "must end in one of .png", 2),
        ("a", "must end in one of .png", 2),
        ("", "it is a folder", 2),
        ("absent/a.png", "no folder 'absent'", 2),
        ("x" * 300 + ".png", "cannot be written", 2),
        ("a.png", 'pip install ".[plot]"', 5),
    ],
    ids=["format", "no ending", "empty", "no folder", "too long", "no extra"],
)
def test_a_plot_that_cannot_be_made_is_refused_first(
    command, file, words, code, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main([*command, "--plot", file]) == code
    output = capsys.readouterr()
    assert words in output.err
    assert (output.out, list(tmp_path.iterdir())) == ("", [])
